"""The form of a train-test split, and the split by user for feedback without timestamps."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..models.feedback.timestamps import compute_occurrence_index
from ..models.numeric.arrays import BoolArray, Float32Array
from ..models.state.edge_table import EdgeColumns
from ..stream.events.batch import EventBatch
from .feedback_log import FeedbackLog, encode_pairs

MAX_FOLD_COUNT = 5
FEW_SHOT_RATING_COUNT = 3
"""In a split by user, the number of training ratings of a cold test user who has any."""
TEST_FRACTION = 0.2
"""Of all feedback in a split by time, or of a warm test user's ratings in a split by user."""
MAX_TEST_USERS = 5000
"""Per fold, for each of: no training ratings, a few, warm. More users cost time and hardly narrow the intervals."""


class HeldOutUser(NamedTuple):
    """A user's test ratings, explicit or implied, in random order."""

    user_id: str
    item_ids: list[str]
    values: Float32Array
    is_target: BoolArray  # whether the item counts as a hit, provided that it is available

    @classmethod
    def from_ratings(cls, log: FeedbackLog, ratings: EdgeColumns, is_target: BoolArray) -> Self:
        """`ratings` are rows of `log.ratings` with the same user."""
        item_ids = [str(log.store.items.ids[item]) for item in ratings.target.tolist()]
        return cls(str(log.store.users.ids[ratings.source[0]]), item_ids, ratings.value, is_target)


class Split(NamedTuple):
    """One step of a fold. The events add to those of the fold's earlier steps."""

    training_events: EventBatch
    test_users: list[HeldOutUser]
    revealed_events: EventBatch  # the test users' latest events, which follow any training run


class UserSplitter:
    """Splits `log` by user, in `fold_count` folds. The training set never depends on a rating's value.

    Args:
        log: All events.
        cold_ratings: The maximum rating count of a cold user.
        seed: The random seed of the folds and samples.
    """

    def __init__(self, log: FeedbackLog, cold_ratings: int, seed: int = 0) -> None:
        self._log, self._cold_ratings, self._seed = log, cold_ratings, seed
        random_order = np.random.default_rng(seed).permutation(len(log.ratings.ts))
        self._ratings = log.ratings.take(random_order[np.argsort(log.ratings.source[random_order], kind="stable")])
        self.fold_count = min(MAX_FOLD_COUNT, math.ceil(MAX_TEST_USERS * MAX_FOLD_COUNT / len(log.store.users)))

    def iter_splits(self) -> Iterator[Split]:
        """Yield the only step of each fold."""
        return map(self._split_fold, range(self.fold_count))

    def _split_fold(self, fold: int) -> Split:
        """20% of the users keep no training ratings, 10% keep a few, and 20% keep most of theirs and remain warm."""
        log, ratings = self._log, self._ratings
        rating_counts = np.bincount(ratings.source, minlength=len(log.store.users))
        deciles = (np.random.default_rng(self._seed + 1).permutation(len(rating_counts)) + 2 * fold) % 10
        warm_counts = np.maximum(np.ceil(rating_counts * (1 - TEST_FRACTION)).astype(int), self._cold_ratings + 1)
        few_shot_count = min(FEW_SHOT_RATING_COUNT, self._cold_ratings)
        training_counts = np.select(
            [deciles < 2, deciles == 2, deciles >= 8], [0, few_shot_count, warm_counts], rating_counts
        )
        is_test = compute_occurrence_index(ratings.source) >= training_counts[ratings.source]
        # Every event of a test pair is removed, since an earlier rating of the same item would leak the test rating.
        test_keys = encode_pairs(ratings.source[is_test], ratings.target[is_test])
        feedback = log.select_events(~np.isin(log.events.pair_keys, test_keys))
        training_events = replace(log.batch, ratings=feedback.ratings, interactions=feedback.interactions)
        return Split(training_events, self._sample_test_users(is_test, training_counts), EventBatch())

    def _sample_test_users(self, is_test: BoolArray, training_counts: NDArray[np.int64]) -> list[HeldOutUser]:
        test_ratings, test_users = self._ratings.take(is_test), []
        users, starts, sizes = np.unique(test_ratings.source, return_index=True, return_counts=True)
        segments = np.digitize(training_counts[users], [0, self._cold_ratings], right=True)
        for segment in range(3):
            sample = np.random.default_rng(self._seed).permutation(np.flatnonzero(segments == segment))[:MAX_TEST_USERS]
            for index in sample:
                ratings = test_ratings.take(slice(starts[index], starts[index] + sizes[index]))
                is_like = ratings.value >= np.float64(self._log.positive_threshold)
                test_users.append(HeldOutUser.from_ratings(self._log, ratings, is_like))
        return test_users

"""Scores the lists of one trained recommender against a test set."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..models.numeric.arrays import NO_INDICES, BoolArray, IndexArray, ensure_capacity
from ..models.recommenders.base import Recommender
from ..models.state.vocabulary import Vocabulary
from .metrics import RATED_ITEMS_CUTOFFS, MetricArray, compute_ndcg, compute_rated_items_ndcg, compute_recall
from .splits import HeldOutUser


class UserMetrics(NamedTuple):
    """One row per test user. Users and items are indices of the `RankingEvaluator`'s vocabularies."""

    users: IndexArray
    training_rating_counts: IndexArray
    has_links: BoolArray
    ndcg: MetricArray
    recall: MetricArray
    rated_items_ndcg: MetricArray  # (users, cutoffs)
    lists: IndexArray  # (users, k), padded with -1

    def take(self, is_selected: BoolArray) -> UserMetrics:
        return UserMetrics._make(column[is_selected] for column in self)


class RankingEvaluator:
    """Computes `UserMetrics` for one model, at any number of steps.

    Args:
        users: Gives the user indices of the results. Evaluators share it, since indices differ between models.
        items: The same for items. It receives every item that is available at some step.
        scores_rated_items: Whether to compute rated-items nDCG, which needs explicit ratings.
    """

    def __init__(self, users: Vocabulary, items: Vocabulary, *, scores_rated_items: bool) -> None:
        self._users, self._items, self._scores_rated_items = users, items, scores_rated_items
        self._item_indices: IndexArray = NO_INDICES  # by the model's item: its index in `items`, or -1

    def evaluate_users(self, recommender: Recommender, test_users: list[HeldOutUser]) -> UserMetrics:
        """Score the lists of `test_users`. An item is relevant if it is an available target."""
        model, store = recommender.model, recommender.model.store
        user_ids = [test_user.user_id for test_user in test_users]
        users = store.users.find_indices(user_ids)
        lists = recommender.recommend(users).items
        is_hit, relevant_counts = np.zeros(lists.shape, np.bool_), np.zeros(len(test_users), np.int64)
        rated_items_ndcg = np.full((len(test_users), len(RATED_ITEMS_CUTOFFS)), np.nan)
        is_available = np.append(model.item_statistics.is_available[: len(store.items)], False)  # -1 is an unknown item
        test_items = store.items.find_indices([item_id for test_user in test_users for item_id in test_user.item_ids])
        stop = 0
        for row, test_user in enumerate(test_users):
            start, stop = stop, stop + len(test_user.item_ids)
            items = test_items[start:stop]
            relevant_items = items[is_available[items] & test_user.is_target]
            is_hit[row], relevant_counts[row] = (lists[row, :, None] == relevant_items).any(axis=1), len(relevant_items)
            if self._scores_rated_items and len(items) >= min(RATED_ITEMS_CUTOFFS):
                gains = test_user.values - np.float32(min(model.scale[0], 0))
                rated_items_ndcg[row] = compute_rated_items_ndcg(
                    gains[_argsort_items(recommender, int(users[row]), items)]
                )

        self._item_indices = item_indices = ensure_capacity(self._item_indices, len(is_available), -1)
        new_items = np.flatnonzero(is_available & (item_indices[: len(is_available)] < 0))
        item_indices[new_items] = self._items.intern([str(store.items.ids[item]) for item in new_items.tolist()])
        rating_counts, followee_counts, follower_counts = (
            np.append(adjacency.degrees, 0)[users]
            for adjacency in (store.ratings.by_source, store.links.by_source, store.links.by_target)
        )
        return UserMetrics(
            self._users.intern(user_ids),
            rating_counts,
            followee_counts + follower_counts > 0,
            compute_ndcg(is_hit, relevant_counts),
            compute_recall(is_hit, relevant_counts),
            rated_items_ndcg,
            item_indices[lists],
        )


def _argsort_items(recommender: Recommender, user: int, items: IndexArray) -> NDArray[np.intp]:
    """Return the indices that sort `items` by descending score, then by rating count. Unknown items come last."""
    is_known = items >= 0
    scores, rating_counts = np.full(len(items), -np.inf), np.zeros(len(items))
    scores[is_known] = recommender.score_items(user, items[is_known])
    rating_counts[is_known] = recommender.model.item_statistics.rating_counts[items[is_known]]
    return np.lexsort((-rating_counts, -scores))

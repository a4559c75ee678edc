"""Matrix factorization without biases or regularization, trained by SGD: r′ = p_u·q_i.

With e = r − r′, each step sets p ← p + 2αe·q and q ← q + 2αe·p.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..factorization.error_monitor import RunningError
from ..factorization.negative_sampling import is_implied, is_valid_negative, sample_row
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray, StateDict, ensure_capacity, sort_unique
from ..numeric.dot_product import compute_dot_product
from ..numeric.hashing import hash_to_uniform
from ..numeric.index_mapping import IndexMapping
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import VECTOR_WIDTH, load_vector, prefetch, store_vector
from ..numeric.top_k import TopKCache
from ..ranking.ranked_lists import RankedLists, insert_item, qualifies_for_top_k
from ..ranking.reasons import Reason
from ..ranking.shrinkage import apply_support_shrinkage
from ..retrieval.eligibility import EligibilityFilter, is_eligible
from ..state.adjacency import Adjacency
from ..state.store import ChangeSet
from .base import Recommender

LEARNING_RATE = 0.01
"""α, for ratings normalized to a maximum magnitude of 5. The paper's 0.0002 needs thousands of epochs."""
# Each new rating is followed by min(_MIN_REPLAY_COUNT + _REPLAY_BUDGET // row count, MAX_REPLAY_COUNT) replays.
_MIN_REPLAY_COUNT, _REPLAY_BUDGET, MAX_REPLAY_COUNT = 8, 400_000, 64
USER_REFIT_STEP_COUNT = 32
"""Replay reaches a new user too late, so after each batch a user with fewer ratings takes this many steps on them."""
_CANDIDATE_COUNT, _CANDIDATE_COUNT_WITHOUT_SHRINKAGE = 1024, 16384
"""The number of most rated items that are scored, in addition to `top_k`."""
_SUPPORT_FLOOR_RANK = 10
"""The support floor is the rating count of the item at this popularity rank."""
_PREFETCH_DISTANCE = 16
_REPLAY_END, _REPLAY_CURSOR = range(2)


class _MFWeights(NamedTuple):
    """The factor rows are padded with zeros to a multiple of `VECTOR_WIDTH`."""

    user_factors: Float32Array
    item_factors: Float32Array
    replay_state: NDArray[np.int64]  # (2,): the end of the rating rows that replay cycles through, and its position


class _TrainingData(NamedTuple):
    """The columns of the rating table, and how to interpret its values."""

    users: IndexArray
    items: IndexArray
    values: Float32Array
    implied_values: Float32Array  # a rating with one of these values is followed by a sampled negative
    min_rating: float
    inverse_unit: float


class MFRecommender(Recommender):
    """The strategy `mf`. `prequential_error` covers the ratings that this instance has learned."""

    def __init__(self, model: Model, state: StateDict | None = None) -> None:
        super().__init__(model)
        settings = model.settings
        self._rating_unit = max(abs(model.scale[0]), abs(model.scale[1]), 1e-30) / 5
        self._scale_midpoint = sum(model.scale) / 2 / self._rating_unit
        self._initial_user_factor = math.sqrt(max(abs(self._scale_midpoint), 1) / settings.factors)
        candidate_count = _CANDIDATE_COUNT if settings.support_floor else _CANDIDATE_COUNT_WITHOUT_SHRINKAGE
        self._candidates = TopKCache(settings.top_k + candidate_count)
        self.prequential_error = RunningError()
        if state:
            self._weights = _MFWeights(state["user"].copy(), state["item"].copy(), state["progress"].copy())
        else:
            no_factors = np.zeros((0, math.ceil(settings.factors / VECTOR_WIDTH) * VECTOR_WIDTH), np.float32)
            self._weights = _MFWeights(no_factors, no_factors, np.zeros(2, np.int64))
            self._learn_rows(np.arange(len(model.store.ratings.columns.value), dtype=np.int32))

    def apply_changes(self, change_set: ChangeSet) -> None:
        changes = change_set.ratings
        self._candidates.invalidate_items(changes.target)
        self._candidates.invalidate_items(change_set.updated_items)
        self._learn_rows(sort_unique(changes.row[changes.new != changes.old]))
        self._weights.user_factors[change_set.erased_users, : self.model.settings.factors] = self._initial_user_factor

    def rank(self, lists: RankedLists) -> None:
        model = self.model
        items = self._candidates.get_top_items(model.item_statistics.get_popularity, len(model.store.items))
        if len(items):
            rating_counts = model.item_statistics.rating_counts[items]
            support_floor = float(rating_counts[:_SUPPORT_FLOOR_RANK][-1]) * model.settings.support_floor
            _rank_items(
                self._weights,
                self._rating_unit,
                model.store.ratings.by_source,
                model.eligibility,
                items,
                rating_counts,
                float(model.scale[0]),
                support_floor,
                lists,
            )

    def score_items(self, user: int, items: IndexArray) -> Float32Array:
        """Return r′ for each of `items`, without shrinkage. An unknown `user` has the initial factors."""
        user_factors, item_factors, _ = self._weights
        p = user_factors[user] if user >= 0 else np.full(user_factors.shape[1], self._initial_user_factor, np.float32)
        scores: Float32Array = item_factors[items] @ p * np.float32(self._rating_unit)
        return scores

    def get_state(self) -> StateDict:
        weights, store = self._weights, self.model.store
        return {
            "user": weights.user_factors[: len(store.users)].copy(),
            "item": weights.item_factors[: len(store.items)].copy(),
            "progress": weights.replay_state.copy(),
        }

    def reindex_state(self, state: StateDict, users: IndexMapping, items: IndexMapping) -> StateDict:
        return state | {"user": users.take_rows(state["user"]), "item": items.take_rows(state["item"])}

    def _initialize_new_rows(self) -> None:
        """Give all new users equal factors, and new items random ones around the value that predicts the midpoint."""
        previous, store, settings = self._weights, self.model.store, self.model.settings
        user_factors = ensure_capacity(previous.user_factors, len(store.users))
        item_factors = ensure_capacity(previous.item_factors, len(store.items))
        user_factors[len(previous.user_factors) :, : settings.factors] = self._initial_user_factor
        if item_factors is not previous.item_factors:
            center = self._scale_midpoint / (self._initial_user_factor * settings.factors)
            radius, first_item = self._initial_user_factor / 2, len(previous.item_factors)
            _initialize_item_factors(item_factors, first_item, settings.factors, center, radius, settings.seed)
        self._weights = _MFWeights(user_factors, item_factors, previous.replay_state)

    def _learn_rows(self, rows: IndexArray) -> None:
        self._initialize_new_rows()
        store, min_rating = self.model.store, float(self.model.scale[0])
        ratings, predictions = store.ratings.columns, np.empty(len(rows), np.float32)
        data = _TrainingData(
            ratings.source,
            ratings.target,
            ratings.value,
            store.feedback.implied_values,
            min_rating,
            1 / self._rating_unit,
        )
        _learn_with_replay(self._weights, data, rows, predictions)
        _refit_users(self._weights, data, sort_unique(ratings.source[rows]), store.ratings.by_source)
        predictions = (predictions * np.float32(self._rating_unit)).clip(*self.model.scale)
        self.prequential_error.add_predictions(ratings.value[rows], predictions)


@kernel
def _initialize_item_factors(
    item_factors: Float32Array, first_item: int, rank: int, center: float, radius: float, seed: int
) -> None:
    for item in range(first_item, len(item_factors)):
        for factor in range(rank):
            item_factors[item, factor] = center + radius * hash_to_uniform(seed, item * rank + factor)


@inline_kernel
def _predict_rating(weights: _MFWeights, user: int, item: int) -> float:
    return compute_dot_product(weights.user_factors[user], weights.item_factors[item], 0, weights.user_factors.shape[1])


@inline_kernel
def _apply_gradient_step(weights: _MFWeights, user: int, item: int, rating: float) -> None:
    """Learn `rating` unless it is NaN. The step is limited where large factors would make it overshoot and diverge."""
    if not math.isnan(rating):
        p, q = weights.user_factors[user], weights.item_factors[item]
        squared_norm = compute_dot_product(p, p, 0, len(p)) + compute_dot_product(q, q, 0, len(p))
        step = (rating - _predict_rating(weights, user, item)) * min(2 * LEARNING_RATE, 1 / squared_norm)
        for offset in range(0, len(p), VECTOR_WIDTH):
            p_values, q_values = load_vector(p, offset), load_vector(q, offset)
            store_vector(p, offset, p_values + q_values * step)
            store_vector(q, offset, q_values + p_values * step)


@inline_kernel
def _learn_rating(
    weights: _MFWeights, data: _TrainingData, user: int, item: int, rating: float, sampled_row: int
) -> None:
    """Learn `rating` and, if it is implied, the negative in `sampled_row`."""
    _apply_gradient_step(weights, user, item, rating * data.inverse_unit)
    if is_implied(data.implied_values, rating) and is_valid_negative(data.items, data.values, item, sampled_row):
        _apply_gradient_step(weights, user, data.items[sampled_row], data.min_rating * data.inverse_unit)


@kernel
def _learn_with_replay(weights: _MFWeights, data: _TrainingData, rows: IndexArray, predictions: Float32Array) -> None:
    """Learn the ascending `rows` of the rating table, and write the prediction before each one to `predictions`."""
    users, items, values = data.users, data.items, data.values
    replay_end, cursor = min(weights.replay_state[_REPLAY_END], len(values)), weights.replay_state[_REPLAY_CURSOR]
    for index, row in enumerate(rows):
        if row < replay_end:  # an updated rating, whose new value may be replayed before it is learned
            predictions[index] = _predict_rating(weights, users[row], items[row])
    for index, row in enumerate(rows):
        if row >= replay_end:
            replay_end = row + 1
            predictions[index] = _predict_rating(weights, users[row], items[row])
        sampled_row = sample_row(replay_end, cursor, row)
        _learn_rating(weights, data, users[row], items[row], values[row], sampled_row)
        replay_count = min(_MIN_REPLAY_COUNT + _REPLAY_BUDGET // replay_end, MAX_REPLAY_COUNT)
        is_paired = is_implied(data.implied_values, values[row])
        for _ in range(replay_count // 2 if is_paired else replay_count):  # a pair takes two steps
            cursor = cursor + 1 if cursor + 1 < replay_end else 0
            prefetch_row = min(cursor + _PREFETCH_DISTANCE, replay_end - 1)
            prefetch(weights.user_factors, users[prefetch_row])
            prefetch(weights.item_factors, items[prefetch_row])
            sampled_row = sampled_row + 1 if sampled_row + 1 < replay_end else 0
            _learn_rating(weights, data, users[cursor], items[cursor], values[cursor], sampled_row)
    weights.replay_state[_REPLAY_END], weights.replay_state[_REPLAY_CURSOR] = replay_end, cursor


@kernel
def _refit_users(weights: _MFWeights, data: _TrainingData, users: IndexArray, ratings_by_user: Adjacency) -> None:
    for user in users:
        span = ratings_by_user.spans[user]
        for step in range(USER_REFIT_STEP_COUNT if 0 < span.size < USER_REFIT_STEP_COUNT else 0):
            rating = ratings_by_user.entries[span.start + step % span.size]
            sampled_row = sample_row(len(data.values), user, span.size * USER_REFIT_STEP_COUNT + step)
            _learn_rating(weights, data, user, rating.neighbor, rating.value, sampled_row)


@kernel
def _rank_items(
    weights: _MFWeights,
    rating_unit: float,
    ratings_by_user: Adjacency,
    eligibility: EligibilityFilter,
    items: IndexArray,
    rating_counts: IndexArray,
    min_rating: float,
    support_floor: float,
    lists: RankedLists,
) -> None:
    for row in range(len(lists.users)):
        user = np.int64(lists.users[row])
        if user < 0 or not ratings_by_user.spans[user].size:
            continue
        for index in range(len(items)):
            item, support = np.int64(items[index]), np.float64(rating_counts[index])
            prediction = rating_unit * _predict_rating(weights, user, item)
            score = np.float32(apply_support_shrinkage(prediction, min_rating, support, support_floor))
            if qualifies_for_top_k(lists, row, item, score) and is_eligible(eligibility, user, item):
                insert_item(lists, row, item, score, Reason.PREDICTED.value)

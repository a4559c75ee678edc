"""Biased matrix factorization, learned online: r′(u, i) = μ + b_u + b_i + p_u·q_i."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..numeric.arrays import Float32Array, IndexArray, StateDict, ensure_capacity, reserve_capacity
from ..numeric.dot_product import compute_dot_product
from ..numeric.jit import inline_kernel
from .negative_sampling import NO_IMPLIED_VALUES
from .training_loop import learn_rows
from .weights import GLOBAL_BIAS, RATING_STDDEV, Weights, initialize_weights

DEFAULT_RANK = 15
"""With the bias, a row of this rank fills one cache line."""

_CHECKPOINT_KEYS = ("user", "item", "user_notes", "item_notes", "gains", "shared")
"""The stored name of each field of `Weights`."""
_MAX_STDDEV_GROWTH = 100
"""If the ratings' standard deviation grows by more than this factor, earlier and later weights are incompatible."""
_MIN_ZERO_COPY_USER_COUNT = 100_000
"""From this many users on, their rows are stored without a copy, provided that such growth is no longer possible."""


class FactorMatrices(NamedTuple):
    """The inputs of `predict_rating`."""

    mean: float  # μ
    user: Float32Array  # (users, rank + 1): p_u, then b_u
    item: Float32Array  # (items, rank + 1): q_i, then b_i


@inline_kernel
def predict_rating(factors: FactorMatrices, user: int, item: int) -> float:
    """Return r′(user, item), not clipped to the scale. An index that is out of range counts as a row of zeros."""
    rank = factors.user.shape[1] - 1
    has_user, has_item = 0 <= user < len(factors.user), 0 <= item < len(factors.item)
    deviation = np.float32(0)
    if has_user and has_item:
        deviation += compute_dot_product(factors.user[user], factors.item[item], 0, rank)
    if has_user:
        deviation += factors.user[user, rank]
    if has_item:
        deviation += factors.item[item, rank]
    return factors.mean + float(deviation)


class OnlineFactorModel:
    """The current factors. The model stores no ratings: `learn_rows` and `fit` receive the rating table.

    Args:
        scale: The lowest and the highest rating.
        rank: The number of latent factors.
        seed: The random seed of the initial item factors.
    """

    def __init__(self, scale: tuple[float, float], rank: int = DEFAULT_RANK, seed: int = 0) -> None:
        self.scale, self.rank, self.seed = scale, rank, seed
        self.weights = initialize_weights(scale, rank, seed, 0, 0)

    @property
    def current(self) -> FactorMatrices:
        """A view of the factors, including spare rows of zeros. Any change to the model invalidates it."""
        weights = self.weights
        return FactorMatrices(weights.global_state.item(GLOBAL_BIAS), weights.user_factors, weights.item_factors)

    def reserve(self, user_count: int, item_count: int) -> None:
        """Ensure that there are rows for `user_count` users and `item_count` items."""
        weights = self.weights
        user_capacity = min(len(weights.user_factors), len(weights.user_state))
        if user_count > user_capacity or item_count > len(weights.item_factors):
            self.weights = weights._replace(
                user_factors=reserve_capacity(weights.user_factors, user_count),
                item_factors=ensure_capacity(weights.item_factors, item_count),
                user_state=reserve_capacity(weights.user_state, user_count),
                item_state=ensure_capacity(weights.item_state, item_count),
            )

    def learn_rows(
        self,
        rows: IndexArray,
        users: IndexArray,
        items: IndexArray,
        values: Float32Array,
        implied_values: Float32Array = NO_IMPLIED_VALUES,
    ) -> Float32Array:
        """Predict and then learn each of `rows`, followed by a replay of a few rows that were learned earlier.

        Args:
            rows: The rows of the rating table that were just updated or added. Added rows are in ascending order.
            users: The user column of the whole table, in order of arrival.
            items: The item column.
            values: The rating column, with NaN for a retracted rating.
            implied_values: A rating with one of these values is learned together with a sampled negative.

        Returns:
            The prediction for each of `rows`, clipped to the scale, or NaN for a retracted rating.
        """
        predictions = np.empty(len(rows), np.float32)
        pending_counts = np.zeros(1 << min((4 * len(rows)).bit_length(), 16), np.int32)
        learn_rows(self.weights, rows, users, items, values, implied_values, pending_counts, predictions)
        return predictions

    def fit(
        self,
        users: IndexArray,
        items: IndexArray,
        values: Float32Array,
        implied_values: Float32Array = NO_IMPLIED_VALUES,
    ) -> None:
        """Reset the weights and learn the whole rating table, whose columns are as for `learn_rows`."""
        capacities = len(self.weights.user_factors), len(self.weights.item_factors)
        self.weights = initialize_weights(self.scale, self.rank, self.seed, *capacities)
        self.reserve(int(users.max(initial=-1)) + 1, int(items.max(initial=-1)) + 1)
        self.learn_rows(np.arange(len(values), dtype=np.int32), users, items, values, implied_values)

    def erase_users(self, users: IndexArray) -> None:
        """Reset the rows of `users` to zero. The caller retracts their ratings."""
        self.weights.user_factors[users] = 0
        self.weights.user_state[users] = 0

    def create_snapshot(self, user_count: int, item_count: int) -> FactorMatrices:
        """Return a copy of the factors with exactly `user_count` and `item_count` rows."""
        self.reserve(user_count, item_count)
        mean, user_factors, item_factors = self.current
        return FactorMatrices(mean, user_factors[:user_count].copy(), item_factors[:item_count].copy())

    def prepare_state(self, user_count: int, item_count: int) -> Callable[[], StateDict]:
        """Return a function that returns the arrays for a checkpoint. It runs on any thread.

        The user rows are large, so the function reads them only when it runs. They may then include a few later
        ratings than the other arrays, and a restart learns those ratings again.
        """
        weights = self.weights
        item_arrays = weights.item_factors[:item_count].copy(), weights.item_state[:item_count].copy()
        bias_model, global_state = weights.bias_model.copy(), weights.global_state.copy()
        max_stddev = _MAX_STDDEV_GROWTH * global_state[RATING_STDDEV]

        def get_state() -> StateDict:
            user_arrays = [self.weights.user_factors[:user_count], self.weights.user_state[:user_count]]
            if user_count < _MIN_ZERO_COPY_USER_COUNT or max_stddev < self.scale[1] - self.scale[0]:
                user_arrays = [array.copy() for array in user_arrays]
                # This happens when the first low rating follows only equal ones. In the old unit the new rows would
                # overflow, and in the new unit the old rows were almost zero.
                if self.weights.global_state[RATING_STDDEV] > max_stddev:
                    user_arrays = [np.zeros_like(array) for array in user_arrays]
            stored = Weights(user_arrays[0], item_arrays[0], user_arrays[1], item_arrays[1], bias_model, global_state)
            return dict(zip(_CHECKPOINT_KEYS, stored, strict=True))

        return get_state

    def load_state(self, state: StateDict) -> None:
        """Resume from a result of `prepare_state` with the same scale and rank. Its arrays may not be copied."""
        self.weights = Weights(*(np.require(state[key], None, ["C", "W", "O"]) for key in _CHECKPOINT_KEYS))
        # Otherwise the first new user would stall the processing loop for this copy.
        self.reserve(len(self.weights.user_factors) + 1, 0)

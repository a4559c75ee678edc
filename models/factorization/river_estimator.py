"""The service's factor model as a river estimator."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river.reco.base import Ranker

from ...stream.setting_types import MAX_RATING
from ..numeric.arrays import Float32Array, IndexArray, ensure_capacity
from ..numeric.jit import kernel
from .online_model import DEFAULT_RANK, FactorMatrices, OnlineFactorModel, predict_rating
from .training_loop import learn_rows
from .weights import GLOBAL_BIAS, SCALE_HIGH, SCALE_LOW, Weights


class BiasedMF(Ranker):
    """Biased matrix factorization with Kalman updates and replay: r′(u, i) = μ + b_u + b_i + p_u·q_i.

    There is no learning rate: each weight's step size follows from its variance. Each new rating is followed by a
    replay of a few earlier ones, so the model stores the latest rating of every user-item pair.

    Parameters
    ----------
    scale
        The lowest and the highest rating. Predictions are clipped to it.
    n_factors
        The length of p and q.
    seed
        The random seed of the initial item factors. None means 0, so results are always reproducible.

    Examples
    --------
    >>> model = BiasedMF(scale=(1, 5))
    >>> for user in ("zoe", "fred", "mary"):
    ...     model.learn_one(user, "algebra", 5)
    ...     model.learn_one(user, "sonnets", 2)
    >>> model.rank("paul", {"algebra", "sonnets"})
    ['algebra', 'sonnets']

    """

    def __init__(
        self, scale: tuple[float, float] = (1, 5), n_factors: int = DEFAULT_RANK, seed: int | None = None
    ) -> None:
        super().__init__(seed=seed)
        if not -MAX_RATING <= scale[0] < scale[1] <= MAX_RATING:
            raise ValueError(f"scale must be (low, high) with low < high and both within ±{MAX_RATING:g}, got {scale}")
        if n_factors < 1:
            raise ValueError(f"n_factors must be at least 1, got {n_factors}")
        self.scale = scale
        self.n_factors = n_factors
        self._factors = OnlineFactorModel(scale, n_factors, seed or 0)
        self._user_indices: dict[Hashable, int] = {}
        self._item_indices: dict[Hashable, int] = {}
        self._rows_by_pair: dict[int, int] = {}
        self._pairs: IndexArray = np.zeros((2, 1), np.int32)  # the user and item columns of the rating table
        self._values: Float32Array = np.zeros(1, np.float32)
        self._scratch = np.zeros(2, np.int32), np.zeros(1, np.float32)

    def learn_one(self, user: Hashable, item: Hashable, y: float, x: Any = None) -> None:
        """Learn the rating `y`, clipped to the scale. It replaces any earlier rating of `item` by `user`.

        Raises
        ------
        ValueError
            If `y` is NaN.

        """
        rating = float(y)
        if math.isnan(rating):
            raise ValueError(f"the rating of item {item!r} by user {user!r} is NaN")
        user_index = self._user_indices.setdefault(user, len(self._user_indices))
        item_index = self._item_indices.setdefault(item, len(self._item_indices))
        row = self._rows_by_pair.setdefault(user_index << 32 | item_index, len(self._rows_by_pair))
        self._factors.reserve(user_index + 1, item_index + 1)
        if row == len(self._values):
            self._values = ensure_capacity(self._values, row + 1)
            self._pairs = np.ascontiguousarray(ensure_capacity(self._pairs.T, row + 1).T)
        weight_arrays = tuple(self._factors.weights)
        _learn_one(weight_arrays, self._pairs, self._values, *self._scratch, row, user_index, item_index, rating)

    def predict_one(self, user: Hashable, item: Hashable, x: Any = None) -> float:
        """Return the predicted rating. An unknown `user` or `item` has zero factors, and is not stored."""
        weights = self._factors.weights
        user_index, item_index = self._user_indices.get(user, -1), self._item_indices.get(item, -1)
        return _predict_one(weights.global_state, weights.user_factors, weights.item_factors, user_index, item_index)


# These kernels take plain tuples and arrays, on which numba dispatches much faster than on named tuples.
@kernel
def _learn_one(
    weight_arrays: Any,
    pairs: IndexArray,
    values: Float32Array,
    scratch: IndexArray,
    predictions: Float32Array,
    row: int,
    user: int,
    item: int,
    rating: float,
) -> None:
    weights = Weights(*weight_arrays)
    scratch[0], pairs[0, row], pairs[1, row] = row, user, item
    values[row] = min(max(rating, weights.global_state[SCALE_LOW]), weights.global_state[SCALE_HIGH])
    learn_rows(weights, scratch[:1], pairs[0], pairs[1], values, values[:0], scratch[1:], predictions)


@kernel
def _predict_one(
    global_state: NDArray[np.float64], user_factors: Float32Array, item_factors: Float32Array, user: int, item: int
) -> float:
    prediction = predict_rating(FactorMatrices(global_state[GLOBAL_BIAS], user_factors, item_factors), user, item)
    return float(min(max(prediction, global_state[SCALE_LOW]), global_state[SCALE_HIGH]))

"""diff(t), the total absolute error Σ |r - r′| of the stored ratings, with r′ from the factors of the last rebuild."""

import numpy as np

from ..factorization.online_model import FactorMatrices, predict_rating
from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.jit import kernel
from ..numeric.simd import prefetch
from ..settings import ModelSettings
from ..state.edge_table import EdgeChanges, EdgeColumns

_MIN_INCREASE = 5
"""In widths of the rating scale. It is the error of about 20 ratings, so a new model is not rebuilt on every event."""
_PREFETCH_DISTANCE = 16


class DriftTracker:
    """Maintains diff(t) for fixed `factors`, starting from the stored `ratings`."""

    def __init__(self, factors: FactorMatrices, ratings: EdgeColumns) -> None:
        self.factors = factors
        self.diff = self._get_total_error(ratings)
        self.diff_at_rebuild = self.diff

    def apply_changes(self, changes: EdgeChanges) -> None:
        """Update diff(t) for the rating `changes`."""
        self.diff += _sum_absolute_errors(self.factors, changes.source, changes.target, changes.new)
        removed_error = _sum_absolute_errors(self.factors, changes.source, changes.target, changes.old)
        self.diff = max(0.0, self.diff - removed_error)

    def erase_users(self, users: IndexArray, remaining_ratings: EdgeColumns) -> None:
        """Reset the factors of `users` to zero. `remaining_ratings` are their ratings from after the erasure."""
        self.diff -= self._get_total_error(remaining_ratings)
        self.factors.user[users[users < len(self.factors.user)]] = 0
        self.diff += self._get_total_error(remaining_ratings)

    def get_threshold(self, settings: ModelSettings, scale: tuple[float, float]) -> float:
        """Return the diff(t) at which a rebuild is due. By default it is relative, so rebuilds grow logarithmically."""
        default_increase = max(settings.rebuild_growth * self.diff_at_rebuild, _MIN_INCREASE * (scale[1] - scale[0]))
        return self.diff_at_rebuild + (settings.rebuild_rise or default_increase)

    def _get_total_error(self, ratings: EdgeColumns) -> float:
        return _sum_absolute_errors(self.factors, ratings.source, ratings.target, ratings.value)


@kernel
def _sum_absolute_errors(factors: FactorMatrices, users: IndexArray, items: IndexArray, values: Float32Array) -> float:
    total_error = 0.0
    for index in range(len(values)):
        prefetch_index = min(index + _PREFETCH_DISTANCE, len(values) - 1)
        prefetch(factors.user, np.int64(users[prefetch_index]))
        prefetch(factors.item, np.int64(items[prefetch_index]))
        if not np.isnan(values[index]):
            total_error += abs(np.float64(values[index]) - predict_rating(factors, users[index], items[index]))
    return total_error

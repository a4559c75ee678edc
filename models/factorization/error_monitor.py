"""The running prediction error, and a detector for its increase."""

import math
import sys
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array

if TYPE_CHECKING:
    from river.drift import ADWIN

_BLOCK_SIZE = 32
"""ADWIN receives one mean absolute error per block of this many ratings."""
_ERROR_SCALE = 20.0
"""ADWIN's bound assumes values with a range of about 1. A block's mean, as a fraction of the scale, varies less."""
_MIN_ERROR_RATIO = 1.15
"""The smallest increase that is reported. On a long stream ADWIN detects changes too small to justify a rebuild."""
_ADWIN_CLOCK = 4


class RunningError:
    """The RMSE and MAE of all predictions so far. Both are 0 before the first one."""

    def __init__(self) -> None:
        self._count = self._absolute_sum = self._squared_sum = 0.0

    @property
    def rmse(self) -> float:
        return math.sqrt(self._squared_sum / max(self._count, 1))

    @property
    def mae(self) -> float:
        return self._absolute_sum / max(self._count, 1)

    def add_predictions(self, ratings: Float32Array, predictions: Float32Array) -> NDArray[np.float64]:
        """Add the errors of `predictions`, skipping NaN, and return their absolute values."""
        errors: NDArray[np.float64] = np.abs(ratings - predictions, dtype=np.float64)
        errors = errors[np.isfinite(errors)]
        self._count += len(errors)
        self._absolute_sum += float(errors.sum())
        self._squared_sum += float(np.square(errors).sum())
        return errors

    def get_state(self) -> dict[str, list[float]]:
        """Return the sums as JSON data, for a checkpoint."""
        return {"totals": [self._count, self._absolute_sum, self._squared_sum]}

    def load_state(self, state: dict[str, list[float]]) -> None:
        """Replace the sums with the result of `get_state`."""
        self._count, self._absolute_sum, self._squared_sum = state["totals"]


class ErrorMonitor(RunningError):
    """Detects an increase of the prequential error with river's ADWIN. `scale` is the lowest and the highest rating.

    ADWIN's window has no stable serialized form, so it is not part of the state and starts empty after a restart.
    """

    def __init__(self, scale: tuple[float, float]) -> None:
        super().__init__()
        self._scale_width = scale[1] - scale[0]
        self._adwin = _create_adwin()
        self._pending_errors = np.zeros(0)  # the incomplete block

    def update(self, ratings: Float32Array, predictions: Float32Array) -> bool:
        """Add the errors of `predictions`, skipping NaN. Return whether the error increased within this batch."""
        errors = np.concatenate([self._pending_errors, self.add_predictions(ratings, predictions)])
        blocks_end = len(errors) - len(errors) % _BLOCK_SIZE
        self._pending_errors = errors[blocks_end:]
        block_sums = errors[:blocks_end].reshape(-1, _BLOCK_SIZE).sum(axis=1)
        block_errors = block_sums / self._scale_width * (_ERROR_SCALE / _BLOCK_SIZE)
        has_increased, width, total = False, self._adwin.width, self._adwin.total
        for block_error in block_errors.tolist():
            self._adwin.update(block_error)
            width, total = width + 1, total + block_error
            if self._adwin.width < width:  # on a change, ADWIN drops the values before it
                has_increased |= self._handle_change(width, total)
                width, total = self._adwin.width, self._adwin.total
        return has_increased

    def _handle_change(self, previous_width: float, previous_total: float) -> bool:
        """Return whether the error increased, given the window's width and total before it shrank."""
        dropped_mean = (previous_total - self._adwin.total) / (previous_width - self._adwin.width)
        has_increased = self._adwin.estimation > _MIN_ERROR_RATIO * dropped_mean
        if has_increased:
            self._adwin = _create_adwin()  # so that one increase is reported once
        return has_increased


def _create_adwin() -> ADWIN:
    return _load_adwin_class()(clock=_ADWIN_CLOCK)


@cache
def _load_adwin_class() -> type[ADWIN]:
    """Import ADWIN with river's own imports made lazy: eagerly, its package loads `scipy.stats`, which takes 1 s."""
    previous_mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: str(importer).partition(".")[0] == "river")
    sys.set_lazy_imports("all")
    try:
        from river.drift import ADWIN
    finally:
        sys.set_lazy_imports(previous_mode)
        sys.set_lazy_imports_filter(previous_filter)

    class SlidingADWIN(ADWIN):
        """Keeps its window after a change, as the baseline for the next. river clears it if `drift_detected` is set."""

        drift_detected = False

    return SlidingADWIN

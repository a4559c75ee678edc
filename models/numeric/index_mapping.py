"""Renumbers users or items after some of them were removed."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .arrays import BoolArray, IndexArray


class IndexMapping(NamedTuple):
    """The retained indices keep their order.

    Attributes:
        old_indices: By new index, in ascending order.
        new_indices: By old index, with -1 for a removed one.
    """

    old_indices: IndexArray
    new_indices: IndexArray

    @classmethod
    def from_mask(cls, is_retained: BoolArray) -> Self:
        new_indices = np.where(is_retained, np.cumsum(is_retained, dtype=np.int32) - np.int32(1), np.int32(-1))
        return cls(np.flatnonzero(is_retained).astype(np.int32), new_indices)

    def take_rows[T: np.generic](self, array: NDArray[T]) -> NDArray[T]:
        """Return the retained rows of `array`. It may lack the rows of the last old indices, and so will the result."""
        return array[self.old_indices[: np.searchsorted(self.old_indices, len(array))]]


def move_rows[T: np.generic](source: NDArray[T], new_indices: IndexArray, destination: NDArray[T]) -> None:
    """Copy each row of `source` to its index in `destination`. A row without one, or with -1, is skipped."""
    rows = np.flatnonzero(new_indices[: len(source)] >= 0)
    destination[new_indices[rows]] = source.take(rows, axis=0)

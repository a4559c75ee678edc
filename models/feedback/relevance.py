"""Converts ratings on any scale to relevance and preference."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array
from ..numeric.jit import inline_kernel

_ZERO_RELEVANCE_FRACTION, _FULL_RELEVANCE_FRACTION = 0.35, 0.8
"""Relevance rises linearly from 0 to 1 between these fractions of the scale."""
_DISLIKE_FRACTION = 0.41
"""A rating below this fraction of the scale is a dislike: 2 of 5 or 4 of 10, but not 2.5 on 0.5 to 5."""
POSITIVE_FRACTION = 0.7
"""A rating at or above this fraction of the scale is a like: 4 on 1 to 5, 7 on 0 to 10."""

DCG_CUTOFF = 10
"""The list length for which training optimizes."""


def compute_dcg_discounts(k: int) -> NDArray[np.float64]:
    """Return the DCG discount of each position in a list of `k` items."""
    return 1 / np.log2(np.arange(2, k + 2))


DCG_DISCOUNTS = compute_dcg_discounts(DCG_CUTOFF)


def get_positive_threshold(scale: tuple[float, float]) -> float:
    """Return the lowest rating on `scale` that counts as a like."""
    return scale[0] + (POSITIVE_FRACTION - 1e-6) * (scale[1] - scale[0])


def compute_ideal_dcg(relevance_sums: NDArray[Any]) -> NDArray[np.float64]:
    """Return the DCG of a perfect list, for users whose relevant items add up to `relevance_sums`."""
    return np.interp(relevance_sums, np.arange(1, DCG_CUTOFF + 1), DCG_DISCOUNTS.cumsum())


class RelevanceTransform(NamedTuple):
    """relevance = clip(rating · slope + offset, 0, 1)"""

    slope: np.float32
    offset: np.float32

    @classmethod
    def from_scale(cls, scale: tuple[float, float]) -> RelevanceTransform:
        min_rating, width = scale[0], scale[1] - scale[0]
        slope = 1 / (width * (_FULL_RELEVANCE_FRACTION - _ZERO_RELEVANCE_FRACTION))
        return cls(np.float32(slope), np.float32(-(min_rating + _ZERO_RELEVANCE_FRACTION * width) * slope))

    def to_linear_relevance(self, ratings: Float32Array) -> Float32Array:
        """Return values from 0 to 1. A medium rating counts, because choosing the item is evidence of preference."""
        return np.clip(ratings * self.slope + self.offset, 0, 1)

    def to_squared_relevance(self, ratings: Float32Array) -> Float32Array:
        """Return values from 0 to 1 that are small for medium ratings."""
        return self.to_linear_relevance(ratings) ** 2


@inline_kernel
def compute_relevance(transform: RelevanceTransform, rating: float) -> float:
    """`RelevanceTransform.to_linear_relevance` for one `rating`, in a kernel."""
    return max(min(rating * transform.slope + transform.offset, np.float32(1)), np.float32(0))


@inline_kernel
def compute_signed_preference(transform: RelevanceTransform, rating: float) -> float:
    """Return -1 to about -0.2 for a dislike, and over 0.5 to 1 for any other `rating`.

    Choosing an item is strong evidence of preference, unless the user then rates it low.
    """
    ramp_width = _FULL_RELEVANCE_FRACTION - _ZERO_RELEVANCE_FRACTION
    fraction = _ZERO_RELEVANCE_FRACTION + (rating * transform.slope + transform.offset) * ramp_width
    is_dislike = fraction < _DISLIKE_FRACTION
    return np.float32(2 * fraction - 1 if is_dislike else (1 + compute_relevance(transform, rating)) / 2)

"""Confidence sequences for ratios of sums over independent units.

A confidence sequence covers the true value at all times at once, so it may be read continuously. This one is the
normal mixture boundary, which inverts the mixture sequential probability ratio test (mSPRT).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
MIN_UNIT_COUNT = 20
"""With fewer nonempty units, the estimated variance is unreliable."""
_MIXTURE_VARIANCE = 0.05**2
"""The boundary is tightest for differences of about 0.05, and within 4.5 standard errors down to 0.0005."""
_PSEUDO_COUNT = 4
"""Added to the variance of the numerator, so that a sample without a success does not appear exact."""


class Estimate(NamedTuple):
    value: float
    variance: float

    def subtract(self, other: Estimate) -> Estimate:
        """Return the difference from `other`, which must be from other units."""
        return Estimate(self.value - other.value, self.variance + other.variance)

    def compute_interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        """Return the bounds that exclude the true value at any time with a probability of at most about `alpha`."""
        total_variance = self.variance + _MIXTURE_VARIANCE
        log_ratio = math.log(total_variance / self.variance / alpha**2)
        radius = math.sqrt(self.variance * total_variance / _MIXTURE_VARIANCE * log_ratio)
        return self.value - radius, self.value + radius


def estimate_ratios(numerators: NDArray[np.float64], denominators: NDArray[np.float64]) -> list[Estimate | None]:
    """Return each variant's ratio of sums and its delta-method variance, or None below `MIN_UNIT_COUNT` units.

    A few users have most of the hits. A small variant that lacks them underestimates its variance along with its
    ratio, so its variance is raised to what the pooled variants imply for its size.

    Args:
        numerators: Shape (variants, units).
        denominators: Shape (variants, units).
    """
    unit_counts, totals = np.count_nonzero(denominators, axis=1), np.maximum(denominators.sum(axis=1), 1)
    ratios = numerators.sum(axis=1) / totals
    residuals = numerators - ratios[:, None] * denominators
    sum_variances = np.square(residuals).sum(axis=1) * unit_counts / np.maximum(unit_counts - 1, 1)
    sum_variances = np.maximum(sum_variances, sum_variances.sum() * totals / totals.sum())
    estimates = map(Estimate, ratios.tolist(), ((sum_variances + _PSEUDO_COUNT) / totals**2).tolist(), strict=True)
    return [each if count >= MIN_UNIT_COUNT else None for each, count in zip(estimates, unit_counts, strict=True)]

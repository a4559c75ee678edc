"""Shrinkage by support (`--support-floor`), which keeps an item with a few high ratings from leading every list."""

from ..numeric.jit import kernel


@kernel
def apply_support_shrinkage(prediction: float, min_rating: float, support: float, half_support: float) -> float:
    """Shrink `prediction` toward `min_rating`, by half where `support == half_support`. 0 disables shrinkage."""
    if half_support <= 0:
        return prediction
    return min_rating + max(prediction - min_rating, 0.0) * support / (support + half_support)

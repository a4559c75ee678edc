"""Forecasts an item's share of the next likes from its decayed counts.

forecast = (a weighted mean of its shares of each window's likes) · recency^a · positive-rate lift^b · momentum^c

A parameter vector holds the `MIXTURE_SIZE` weights, and then a, b and c.
"""

import numpy as np

from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.jit import inline_kernel, kernel
from .decayed_counts import (
    LIKES,
    LONG_TERM_DIVISOR,
    LONG_TERM_LIKES,
    MEDIUM_TERM_LIKES,
    RATINGS,
    RECENT_LIKES,
    SHORT_TERM_LIKES,
    WINDOW_COUNT,
)

MIXTURE_SIZE = 2 * WINDOW_COUNT
_MIN_AGE = 0.01
"""Added to the mean age of an item's likes, as a fraction of the stream length."""
_PRIOR_RATINGS = 3
"""The positive rate is smoothed with this many ratings at the global rate."""
_SMOOTHING_LIKES = 2
"""Added to both terms of a rate ratio, so that one or two likes change it little."""
_MIN_RISING_RATIO = 1.25


@inline_kernel
def compute_positive_rate_lift(counts: Float32Array, totals: Float32Array) -> float:
    """Return the item's likes per rating, divided by the global rate."""
    global_rate = (totals[LIKES] + 1e-6) / (totals[RATINGS] + 1e-6)
    return np.float32((counts[LIKES] / global_rate + _PRIOR_RATINGS) / (counts[RATINGS] + _PRIOR_RATINGS))


@inline_kernel
def compute_rate_ratio(counts: Float32Array, totals: Float32Array, short_column: int, long_column: int) -> float:
    """Return the item's likes in `short_column`, divided by those expected from its share of `long_column`."""
    expected = counts[long_column] * totals[short_column] / (totals[long_column] + np.float32(1e-3))
    return np.float32((counts[short_column] + _SMOOTHING_LIKES) / (expected + _SMOOTHING_LIKES))


@inline_kernel
def is_rising(counts: Float32Array, totals: Float32Array) -> bool:
    """Return whether the item has several recent likes, and its share of them is well above its share of all likes."""
    return counts[RECENT_LIKES] > 1 and compute_rate_ratio(counts, totals, RECENT_LIKES, LIKES) > _MIN_RISING_RATIO


@inline_kernel
def _compute_log_factors(counts: Float32Array, totals: Float32Array) -> tuple[float, float, float]:
    """Return the logarithms of recency, positive-rate lift and momentum. The long-term decay gives the likes' age."""
    decay = (counts[LONG_TERM_LIKES] + np.float32(1e-6)) / (counts[LIKES] + np.float32(1e-6))
    half_life_count = -np.log2(min(max(decay, np.float32(0.25)), np.float32(1)))
    return (
        -np.log(np.float32(_MIN_AGE) + half_life_count / np.float32(LONG_TERM_DIVISOR)),
        np.log(compute_positive_rate_lift(counts, totals)),
        np.log(compute_rate_ratio(counts, totals, SHORT_TERM_LIKES, MEDIUM_TERM_LIKES)),
    )


@inline_kernel
def _combine_factors(
    counts: Float32Array, totals: Float32Array, log_factors: tuple[float, float, float], parameters: Float32Array
) -> float:
    share = np.float32(0)
    for column in range(MIXTURE_SIZE):
        share += parameters[column] * counts[column] / (totals[column] + np.float32(1))
    return share * np.exp(
        parameters[MIXTURE_SIZE] * log_factors[0]
        + parameters[MIXTURE_SIZE + 1] * log_factors[1]
        + parameters[MIXTURE_SIZE + 2] * log_factors[2]
    )


@inline_kernel
def forecast_popularity(counts: Float32Array, totals: Float32Array, parameters: Float32Array) -> float:
    """Return the forecast for one item's `counts` and one vector of `parameters`."""
    return _combine_factors(counts, totals, _compute_log_factors(counts, totals), parameters)


def compute_forecasts(
    counts: Float32Array, totals: Float32Array, items: IndexArray, parameters: Float32Array
) -> Float32Array:
    """Return the forecast of each of `items` for each row of `parameters`, with the shape (parameter rows, items)."""
    forecasts = np.empty((len(parameters), len(items)), np.float32)
    _write_forecasts(counts, totals, items, parameters, forecasts)
    return forecasts


@kernel
def _write_forecasts(
    counts: Float32Array, totals: Float32Array, items: IndexArray, parameters: Float32Array, forecasts: Float32Array
) -> None:
    for column in range(len(items)):
        item_counts = counts[items[column]]
        log_factors = _compute_log_factors(item_counts, totals)
        for row in range(len(parameters)):
            forecasts[row, column] = _combine_factors(item_counts, totals, log_factors, parameters[row])

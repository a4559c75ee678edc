"""Features of the item alone: its popularity forecast or, where there is none, its like counts."""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import prefetch
from ..popularity.decayed_counts import BURST_LIKES, EARLY_LIKES, LIKES
from ..popularity.forecast import compute_positive_rate_lift, forecast_popularity, is_rising
from ..popularity.forecast_tuning import COLD_PARAMETERS, WARM_PARAMETERS
from ..popularity.popularity_model import PopularityModel
from ..ranking.reasons import Reason
from .extractor import FeatureBatch, FeatureExtractor
from .feature import Feature, Input, Prior
from .segments import SEGMENT_IS_WARM

_SMOOTHING_LIKES = 0.5
_BURST_NOISE_LIKES = 4
"""A burst is the number of recent likes in excess of twice the expected number plus this."""
_FORECAST_FLOOR = 0.01
"""Added to a forecast, as a fraction of the highest one, so that personal features can lift an item with few likes."""
_FORECAST_CACHE_SIZE = 1024
_ITEM_LEVEL_PRECISION = 20
"""For a weight that a few items determine. Every user sees those items, so the evidence looks stronger than it is."""


class _PopularityContext(NamedTuple):
    counts: Float32Array
    totals: Float32Array
    forecast_parameters: Float32Array
    max_likes: float
    max_forecasts: Float32Array  # for each row of `forecast_parameters`
    # A direct-mapped cache for each of those rows, because the lists of a batch share most of their candidates
    cached_items: IndexArray
    cached_ratios: Float32Array


class PopularityFeatures(FeatureExtractor):
    """Each value is the logarithm of a ratio. Forecasts and likes are relative to a quarter of the highest."""

    required_components = (PopularityModel,)
    features = (
        Feature("forecast", "outlook", Reason.TRENDING, Prior(0.9, 0.9, 0.9), Input.FORECAST),
        # The lower bound lets a sudden hit enter lists even if the training data had none.
        Feature("burst", "burst", Reason.TRENDING, Prior(0.5, 0.5, 0.5), Input.TIMESTAMPS, lower_bound=0.15),
        Feature("likes", "likes", Reason.POPULAR, Prior(0.4, 0.4, 0.4), Input.NO_FORECAST),
        Feature("early_likes", "early likes", Reason.POPULAR, Prior(0.3, 0.2, 0.05), Input.NO_FORECAST),
        Feature("squared_early_likes", "hits", Reason.POPULAR, Prior(0.1, 0.1, 0.05), Input.NO_FORECAST),
        Feature(
            "positive_rate",
            "like share",
            Reason.POPULAR,
            Prior(0.2, 0.2, 0.2),
            Input.NO_FORECAST,
            lower_bound=-np.inf,
            prior_precision=_ITEM_LEVEL_PRECISION,
        ),
    )

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        popularity = self.components[PopularityModel]
        cache_shape = len(popularity.forecast_parameters), _FORECAST_CACHE_SIZE
        context = _PopularityContext(
            popularity.counter.counts,
            popularity.counter.totals,
            popularity.forecast_parameters,
            popularity.max_likes,
            popularity.max_forecasts,
            np.full(cache_shape, -1, np.int32),
            np.empty(cache_shape, np.float32),
        )
        values.fill(1)
        is_warm, is_trending = SEGMENT_IS_WARM[batch.segments], batch.is_supported[Reason.TRENDING]
        _compute_ratios(context, batch.candidates.items, is_warm, values, is_trending)
        np.log(values, out=values)

    def get_available_inputs(self) -> Input:
        popularity = self.components[PopularityModel]
        inputs = Input.FORECAST if len(popularity.forecast_parameters) else Input.NO_FORECAST
        return inputs | Input.TIMESTAMPS if popularity.counter.clock else inputs


@inline_kernel
def _get_forecast_ratio(context: _PopularityContext, parameter_row: int, item: int) -> float:
    slot = item % _FORECAST_CACHE_SIZE
    if context.cached_items[parameter_row, slot] != item:
        forecast = forecast_popularity(context.counts[item], context.totals, context.forecast_parameters[parameter_row])
        relative_forecast = forecast / (context.max_forecasts[parameter_row] + 1e-12)
        context.cached_items[parameter_row, slot] = item
        context.cached_ratios[parameter_row, slot] = 4 * (relative_forecast + _FORECAST_FLOOR)
    return context.cached_ratios[parameter_row, slot]


@kernel
def _compute_ratios(
    context: _PopularityContext, items: IndexArray, is_warm: BoolArray, values: Float32Array, is_trending: BoolArray
) -> None:
    forecasts, bursts, likes, early_likes, squared_early_likes, positive_rates = values
    totals, smoothing = context.totals, np.float32(_SMOOTHING_LIKES)
    like_scale = 4 / (context.max_likes + smoothing)
    early_like_scale = totals[LIKES] / (totals[EARLY_LIKES] + 1e-3)
    burst_fraction = totals[BURST_LIKES] / (totals[LIKES] + smoothing)
    for row in range(len(items)):
        parameter_row = WARM_PARAMETERS if is_warm[row] else COLD_PARAMETERS
        for item in items[row]:
            prefetch(context.counts, np.int64(item))
        for column in range(items.shape[1]):
            if items[row, column] < 0:
                continue
            counts = context.counts[items[row, column]]
            burst = max(counts[BURST_LIKES] - 2 * burst_fraction * counts[LIKES] - _BURST_NOISE_LIKES, 0)
            bursts[row, column] = 1 + burst
            is_trending[row, column] |= burst > 0 or is_rising(counts, totals)
            if len(context.forecast_parameters):
                forecasts[row, column] = _get_forecast_ratio(context, parameter_row, items[row, column])
            else:
                early_ratio = (counts[EARLY_LIKES] * early_like_scale + smoothing) * like_scale
                likes[row, column] = (counts[LIKES] + smoothing) * like_scale
                early_likes[row, column] = early_ratio
                squared_early_likes[row, column] = (1 + early_ratio) ** 2 / 4
                positive_rates[row, column] = compute_positive_rate_lift(counts, totals)

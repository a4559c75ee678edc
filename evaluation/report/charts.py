"""The axes and coordinates of the charts that the HTML template draws."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ...consumers.monitoring.drift_history import DriftSample
from ..prequential import PrequentialResult

_MAX_INTERVAL_COUNT = 6


class Axis(NamedTuple):
    """A linear axis from zero to a round number."""

    ticks: list[float]

    @classmethod
    def from_maximum(cls, maximum: float) -> Axis:
        """Return an axis that includes `maximum`, with a tick interval of 1, 2 or 5 times a power of ten."""
        maximum = maximum or 1
        unit = 10.0 ** math.floor(math.log10(maximum / _MAX_INTERVAL_COUNT))
        intervals = (unit * multiple for multiple in (1, 2, 5, 10))
        interval = next(interval for interval in intervals if interval * _MAX_INTERVAL_COUNT >= maximum * (1 - 1e-9))
        return cls([interval * index for index in range(math.ceil(maximum / interval - 1e-9) + 1)])

    def to_percent(self, value: float) -> float:
        """Return the position of `value` as a percentage of the axis length."""
        return round(100 * value / self.ticks[-1], 2)


class DriftChart(NamedTuple):
    """diff(t) and its threshold, by event count."""

    x_axis: Axis
    y_axis: Axis
    samples: list[DriftSample]

    @classmethod
    def from_result(cls, result: PrequentialResult) -> DriftChart:
        """Return the chart of `result`, with two more samples per rebuild for the drop of diff(t)."""
        recorded_samples, samples = result.drift_samples, list(result.drift_samples)
        event_counts = [sample.events for sample in recorded_samples]
        next_indices = np.searchsorted(event_counts, [rebuild.events for rebuild in result.rebuilds], "right")
        for rebuild, next_index in zip(result.rebuilds, next_indices.tolist(), strict=True):
            next_threshold = recorded_samples[min(next_index, len(recorded_samples) - 1)].threshold
            samples.append(DriftSample(rebuild.events, rebuild.diff_before, rebuild.threshold))
            samples.append(DriftSample(rebuild.events, rebuild.diff_after, next_threshold))
        samples.sort(key=lambda sample: sample.events)
        max_value = max(max(sample.diff, sample.threshold) for sample in samples)
        return cls(Axis.from_maximum(samples[-1].events), Axis.from_maximum(max_value), samples)

    def format_polyline(self, series: Literal["diff", "threshold"]) -> str:
        """Return the SVG points of `series` in a 100 × 100 view box."""
        return " ".join(
            f"{self.x_axis.to_percent(sample.events)},{100 - self.y_axis.to_percent(getattr(sample, series)):.2f}"
            for sample in self.samples
        )


def format_si(number: float) -> str:
    """Return `number` with three significant digits and an SI suffix, such as 35.5k."""
    for factor, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= factor:
            return f"{number / factor:.3g}{suffix}"
    return f"{number:.3g}"

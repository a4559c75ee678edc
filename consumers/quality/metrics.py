"""The quality figures as Prometheus metrics. Every replica reports those of the whole service."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ..monitoring.status import Status

type _Counters = dict[str, str]
"""The help text by status field. The field also ends the metric's name."""

_RANKING_COUNTERS: _Counters = {
    "events": "Likes that were scored against the list that the user had been given",
    "hits": "Scored likes whose item was in that list",
    "dcg": "The sum of the scored likes' nDCG",
    "trending_hits": "Scored likes whose item was in the trending list",
    "trending_dcg": "The sum of the scored likes' nDCG in the trending list",
}
_IMPRESSION_COUNTERS: _Counters = {
    "impressions": "Distinct (user, item) pairs with an impression",
    "clicks": "Pairs whose impression was followed by a positive interaction",
    "conversions": "Pairs whose impression was followed by a purchase",
}


def collect_quality_metrics(status: Status) -> Iterator[Metric]:
    if not (quality := status.quality):
        return
    yield from _collect_counters("thawrec_quality", _RANKING_COUNTERS, "segment", quality["segments"])
    totals: Mapping[str, Any] = quality
    for name, help_text in _IMPRESSION_COUNTERS.items():
        yield CounterMetricFamily(f"thawrec_quality_{name}", help_text, totals[name])
    if (coverage := quality["coverage"]) is not None:
        yield GaugeMetricFamily("thawrec_quality_coverage_ratio", "Available items that are in a user's list", coverage)
    if (rate := quality["fallback_rate"]) is not None:
        yield GaugeMetricFamily("thawrec_quality_fallback_ratio", "Scored likes whose user had the default list", rate)
    if status.experiment:
        yield from _collect_counters(
            "thawrec_variant", _RANKING_COUNTERS | _IMPRESSION_COUNTERS, "variant", status.variants
        )
        yield from _collect_comparison(status, status.experiment["winner"])


def _collect_counters(
    prefix: str, counters: _Counters, label: str, figures_by_label: Mapping[str, Mapping[str, Any]]
) -> Iterator[Metric]:
    for name, help_text in counters.items():
        family = CounterMetricFamily(f"{prefix}_{name}", help_text, labels=[label])
        for label_value, figures in figures_by_label.items():
            family.add_metric([label_value], figures[name])
        yield family


def _collect_comparison(status: Status, winner: str | None) -> Iterator[Metric]:
    users = GaugeMetricFamily("thawrec_variant_users", "Known users", labels=["variant"])
    is_winner = GaugeMetricFamily("thawrec_variant_winner", "Whether it has the best hit rate", labels=["variant"])
    labels = ["variant", "figure", "bound"]
    intervals = GaugeMetricFamily("thawrec_variant_interval", "The 95% confidence sequence", labels=labels)
    differences = GaugeMetricFamily("thawrec_variant_difference", "The same, for variant minus control", labels=labels)
    for name, variant in status.variants.items():
        users.add_metric([name], variant["users"])
        is_winner.add_metric([name], name == winner)
        difference_intervals = {figure: each["interval"] for figure, each in variant["differences"].items()}
        for family, interval_by_figure in (intervals, variant["intervals"]), (differences, difference_intervals):
            for figure, (lower_bound, upper_bound) in interval_by_figure.items():
                family.add_metric([name, figure, "lower"], lower_bound)
                family.add_metric([name, figure, "upper"], upper_bound)
    yield from (users, is_winner, intervals, differences)

"""Prints the live quality and the experiment of a status."""

from collections.abc import Mapping
from typing import Any

from ...consumers.monitoring.status import Status
from ...consumers.quality.schema import ExperimentStatus, QualityStatus, VariantStatus
from .console import print_line, print_table
from .formatting import format_age

_FIGURE_LABELS = {
    "hit_rate": "hit rate",
    "ndcg": "nDCG",
    "click_through_rate": "click-through",
    "conversion_rate": "conversion",
}
_SEGMENT_FIGURES = "hit_rate", "trending_hit_rate", "ndcg", "trending_ndcg"


def print_quality_report(status: Status) -> None:
    if status.quality:
        _print_quality(status.quality)
    if status.experiment:
        _print_experiment(status.experiment, status.variants)


def _print_quality(quality: QualityStatus) -> None:
    print_line(f"Live quality of the top {quality['k']}, measured since {format_age(quality['since'])}", style="bold")
    if quality["events"]:
        figures_by_segment: dict[str, Mapping[str, Any]] = {**quality["segments"], "all": quality}
        rows = [
            [segment, f"{figures['events']:,}", *(_format_rate(figures[name]) for name in _SEGMENT_FIGURES)]
            for segment, figures in figures_by_segment.items()
        ]
        print_table(["users", "likes", "hit rate", "trending hit rate", "nDCG", "trending nDCG"], rows)
        print_line(f"{_format_rate(quality['fallback_rate'])} of these likes were by users with the default list.")
    else:
        print_line("No like has been scored yet.")
    if quality["impressions"]:
        print_line(
            f"{quality['impressions']:,} impressions: click-through {_format_rate(quality['click_through_rate'])}, "
            f"conversion {_format_rate(quality['conversion_rate'])}."
        )
    if quality["coverage"] is not None:
        print_line(f"Users' lists cover {quality['coverage']:.1%} of the available items.")


def _print_experiment(experiment: ExperimentStatus, variants: dict[str, VariantStatus]) -> None:
    verdict = f"{experiment['winner']} has the best hit rate" if experiment["winner"] else "no winner so far"
    print_line(
        f"Experiment {experiment['split']}: {verdict}, at {experiment['confidence']:.0%} confidence", style="bold"
    )
    rows = []
    for name, variant in variants.items():
        figures: Mapping[str, Any] = variant
        rows.append([name, "users", f"{variant['users']:,}", "", ""])
        for figure, label in _FIGURE_LABELS.items():
            if figures[figure] is not None:
                interval, difference = variant["intervals"].get(figure), variant["differences"].get(figure)
                interval_text = f"{interval[0]:.2%} to {interval[1]:.2%}" if interval else "too few users"
                difference_text = "{:+.2%} to {:+.2%}".format(*difference["interval"]) if difference else ""
                rows.append(["", label, _format_rate(figures[figure]), interval_text, difference_text])
    print_table(["variant", "figure", "value", "interval", f"minus {experiment['control']}"], rows)


def _format_rate(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.2%}"

"""An evaluation as one HTML page, without scripts or external assets."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...stream.events.batch import ProfileEvent
from ..metrics import RATED_ITEMS_CUTOFFS
from .charts import Axis, DriftChart, format_si
from .summary import PREDICTOR_TITLES, EvaluationSummary, format_estimate, format_rated_items_rows


def render_html_report(summary: EvaluationSummary, items: Sequence[ProfileEvent]) -> str:
    """Return the page for `summary`, with the titles in `items`. It contains no user id."""
    environment = Environment(
        loader=PackageLoader(str(__package__)),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_estimate=format_estimate,
        format_rated_items_rows=format_rated_items_rows,
        format_si=format_si,
        format_count="{:,}".format,
    )
    segments = list(summary.comparison.segments.values())
    max_ndcg = max(result.ndcg.high for segment in segments for result in segment.strategies.values())
    return environment.get_template("report.html").render(
        summary=summary,
        segments=segments,
        k=summary.comparison.k,
        ndcg_axis=Axis.from_maximum(max_ndcg),
        rmse_axis=Axis.from_maximum(max(summary.prequential.rmse.values())),
        chart=DriftChart.from_result(summary.prequential),
        cutoffs=RATED_ITEMS_CUTOFFS,
        predictor_titles=PREDICTOR_TITLES,
        item_titles={
            item.id: item.fields.get("title") for item in sorted(items, key=lambda item: item.ts) if item.fields
        },
    )

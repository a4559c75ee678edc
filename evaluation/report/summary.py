"""The results of an evaluation, and the text that the terminal output and the HTML report share."""

from dataclasses import dataclass
from datetime import UTC, datetime

from ...models.settings import ModelSettings
from ..comparison import Comparison, SegmentResult
from ..item_lists import TASK_TITLES
from ..metrics import RATED_ITEMS_CUTOFFS, ConfidenceInterval
from ..prequential import PrequentialResult
from ..splits import TEST_FRACTION
from ..time_steps import MAX_TARGET_ITEMS

PREDICTOR_TITLES = {
    "biased_factors": "biased factors (blend, tosocial)",
    "mf": "plain factors (mf)",
    "running_mean": "running mean of the ratings",
}


@dataclass
class EvaluationSummary:
    """The inputs and the results of `thawrec evaluate`."""

    file_names: dict[str, str]  # by event type
    scale: tuple[float, float]
    settings: ModelSettings
    comparison: Comparison
    prequential: PrequentialResult

    @property
    def has_ratings(self) -> bool:
        """Whether RMSE is meaningful. Implied ratings are almost equal, so their mean would be the best predictor."""
        return "ratings" in self.file_names

    @property
    def split_description(self) -> str:
        cuts_ms, fold_count = self.comparison.cuts_ms, self.comparison.fold_count
        if cuts_ms:
            start_time = f"{datetime.fromtimestamp(cuts_ms[0] / 1000, UTC):%Y-%m-%d %H:%M} UTC"
            return (
                f"The feedback from {start_time} on, about the last {TEST_FRACTION:.0%}, is scored in {len(cuts_ms)} "
                f"time step{'s' * (len(cuts_ms) > 1)}. A user's targets are their next {MAX_TARGET_ITEMS} likes."
            )
        return f"For lack of timestamps, the feedback is split by user, in {fold_count} fold{'s' * (fold_count > 1)}."

    @property
    def item_list_tables(self) -> dict[str, list[tuple[str, str]]]:
        """The rows of method and nDCG for similar items and new items, by the title of their table."""
        return {
            f"{TASK_TITLES[task]} ({next(iter(results.values())).user_count:,} users)": [
                (name, format_estimate(ndcg)) for name, ndcg in results.items()
            ]
            for task, results in self.comparison.item_lists.items()
        }

    @property
    def rated_items_segment(self) -> SegmentResult | None:
        """The segment for rated-items nDCG: users with no ratings, as in the papers, or else the most similar one."""
        for key in ("no_ratings", "cold", "warm"):
            segment = self.comparison.segments.get(key)
            if segment and any(result.rated_items_ndcg for result in segment.strategies.values()):
                return segment
        return None


def format_rated_items_rows(segment: SegmentResult) -> list[list[str]]:
    """Return one table row per strategy: its name, and its rated-items nDCG at each of `RATED_ITEMS_CUTOFFS`."""
    return [
        [name, *(format_estimate(result.rated_items_ndcg.get(cutoff)) for cutoff in RATED_ITEMS_CUTOFFS)]
        for name, result in segment.strategies.items()
    ]


def format_estimate(estimate: ConfidenceInterval | None, format_spec: str = ".3f") -> str:
    """Return "mean ±margin", with the larger of the interval's two margins, or "-" for None."""
    if not estimate:
        return "-"
    margin = max(estimate.high - estimate.mean, estimate.mean - estimate.low)
    return f"{estimate.mean:{format_spec}} ±{margin:{format_spec}}"

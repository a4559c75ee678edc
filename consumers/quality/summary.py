"""Turns the sums into the figures of the status."""

import math
from collections.abc import Sequence

from ..experiments.assignment import BUCKET_COUNT
from ..experiments.settings import Experiment
from . import counts as columns
from .counts import FIRST_UNIT_ROW, SEGMENT_NAMES, Counts
from .schema import Difference, ExperimentStatus, Figures, QualityStatus, RankingFigures, VariantStatus
from .statistics import ALPHA, Estimate, estimate_ratios

_DECIMALS = 6
_RATIO_COLUMNS = {
    "hit_rate": (columns.HITS, columns.EVENTS),
    "ndcg": (columns.DCG, columns.EVENTS),
    "click_through_rate": (columns.CLICKS, columns.IMPRESSIONS),
    "conversion_rate": (columns.CONVERSIONS, columns.IMPRESSIONS),
}
_PRIMARY_FIGURE = "hit_rate"


def summarize_quality(counts: Counts, started_at: float, top_k: int, coverage: float | None) -> QualityStatus:
    """Return the status field `quality`."""
    totals = counts[:FIRST_UNIT_ROW].sum(axis=0).tolist()
    return {
        **_compute_figures(totals),
        "since": started_at,
        "k": top_k,
        "coverage": None if coverage is None else round(coverage, _DECIMALS),
        "fallback_rate": _divide(totals[columns.FALLBACK_EVENTS], totals[columns.EVENTS]),
        "segments": {name: _compute_ranking_figures(counts[row].tolist()) for row, name in enumerate(SEGMENT_NAMES)},
    }


def summarize_experiment(
    counts: Counts, experiment: Experiment, user_counts: Sequence[int]
) -> tuple[ExperimentStatus, dict[str, VariantStatus]]:
    """Return the status fields `experiment` and `variants`. `user_counts` has one element per variant."""
    counts_by_variant = counts[FIRST_UNIT_ROW:].reshape(len(experiment.variants), BUCKET_COUNT, -1)
    estimates = _estimate_figures(counts_by_variant)
    pair_alpha = ALPHA / math.comb(len(estimates), 2)  # Bonferroni's correction
    control_estimates, variants = estimates[experiment.control_index], dict[str, VariantStatus]()
    for index, variant in enumerate(experiment.variants):
        variants[variant.name] = {
            "strategy": variant.strategy,
            "fraction": round(variant.percent / 100, _DECIMALS),
            "users": user_counts[index],
            **_compute_figures(counts_by_variant[index].sum(axis=0).tolist()),
            "intervals": {name: _clip(each.compute_interval(), 0) for name, each in estimates[index].items()},
            "differences": {
                name: _format_difference(estimate.subtract(control_estimates[name]), pair_alpha)
                for name, estimate in estimates[index].items()
                if name in control_estimates and index != experiment.control_index
            },
        }
    winner_index = _find_winner([by_figure.get(_PRIMARY_FIGURE) for by_figure in estimates], pair_alpha)
    status: ExperimentStatus = {
        "split": experiment.split,
        "control": experiment.control.name,
        "winner": None if winner_index is None else experiment.variants[winner_index].name,
        "confidence": 1 - ALPHA,
    }
    return status, variants


def _find_winner(estimates: Sequence[Estimate | None], alpha: float) -> int | None:
    """Return the index of the estimate that is significantly above each of the others."""
    known = [estimate for estimate in estimates if estimate]
    if len(known) < len(estimates):
        return None
    *others, best = sorted(known)
    is_significant = all(best.subtract(other).compute_interval(alpha)[0] > 0 for other in others)
    return known.index(best) if is_significant else None


def _estimate_figures(counts_by_variant: Counts) -> list[dict[str, Estimate]]:
    estimates: list[dict[str, Estimate]] = [{} for _ in counts_by_variant]
    for name, (numerator, denominator) in _RATIO_COLUMNS.items():
        ratios = estimate_ratios(counts_by_variant[:, :, numerator], counts_by_variant[:, :, denominator])
        for by_figure, estimate in zip(estimates, ratios, strict=True):
            if estimate:
                by_figure[name] = estimate
    return estimates


def _format_difference(difference: Estimate, alpha: float) -> Difference:
    return {"estimate": round(difference.value, _DECIMALS), "interval": _clip(difference.compute_interval(alpha), -1)}


def _clip(interval: tuple[float, float], lower_bound: float) -> tuple[float, float]:
    low, high = (round(min(max(bound, lower_bound), 1.0), _DECIMALS) for bound in interval)
    return low, high


def _compute_ranking_figures(totals: Sequence[float]) -> RankingFigures:
    event_count = totals[columns.EVENTS]
    return {
        "events": int(event_count),
        "hits": int(totals[columns.HITS]),
        "dcg": round(totals[columns.DCG], _DECIMALS),
        "trending_hits": int(totals[columns.TRENDING_HITS]),
        "trending_dcg": round(totals[columns.TRENDING_DCG], _DECIMALS),
        "hit_rate": _divide(totals[columns.HITS], event_count),
        "ndcg": _divide(totals[columns.DCG], event_count),
        "trending_hit_rate": _divide(totals[columns.TRENDING_HITS], event_count),
        "trending_ndcg": _divide(totals[columns.TRENDING_DCG], event_count),
    }


def _compute_figures(totals: Sequence[float]) -> Figures:
    impression_count = totals[columns.IMPRESSIONS]
    return {
        **_compute_ranking_figures(totals),
        "impressions": int(impression_count),
        "clicks": int(totals[columns.CLICKS]),
        "conversions": int(totals[columns.CONVERSIONS]),
        "click_through_rate": _divide(totals[columns.CLICKS], impression_count),
        "conversion_rate": _divide(totals[columns.CONVERSIONS], impression_count),
    }


def _divide(numerator: float, denominator: float) -> float | None:
    """A click may follow an impression that was not counted, so the result is capped at 1."""
    return round(min(numerator / denominator, 1), _DECIMALS) if denominator else None

"""The output of `thawrec evaluate --json`. Its field names are released, so each is written explicitly."""

import orjson

from ..comparison import SegmentResult, StrategyResult
from ..metrics import ConfidenceInterval
from ..prequential import PrequentialResult
from .summary import EvaluationSummary


def render_json_report(summary: EvaluationSummary) -> str:
    """Return `summary` as an indented JSON object."""
    comparison = summary.comparison
    document = {
        "files": summary.file_names,
        "scale": summary.scale,
        "settings": summary.settings.model_dump(exclude={"strategy"}),
        "k": comparison.k,
        "cut": min(comparison.cuts_ms, default=None),
        "folds": comparison.fold_count,
        "groups": {key: _encode_segment(segment) for key, segment in comparison.segments.items()},
        "prediction": _encode_prequential_result(summary.prequential),
        "cuts": comparison.cuts_ms,
        "item_lists": {
            task: {name: {"ndcg": _encode_interval(ndcg)} for name, ndcg in results.items()}
            for task, results in comparison.item_lists.items()
        },
    }
    return orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()


def _encode_segment(segment: SegmentResult) -> dict[str, object]:
    strategies = {name: _encode_strategy_result(result) for name, result in segment.strategies.items()}
    return {"title": segment.title, "users": segment.user_count, "strategies": strategies}


def _encode_strategy_result(result: StrategyResult) -> dict[str, object]:
    return {
        "ndcg": _encode_interval(result.ndcg),
        "recall": _encode_interval(result.recall),
        "coverage": _encode_interval(result.coverage),
        "own_items_ndcg": {str(cutoff): _encode_interval(ndcg) for cutoff, ndcg in result.rated_items_ndcg.items()},
        "leads": result.is_statistically_best,
        "most_shown": result.most_recommended,
    }


def _encode_interval(interval: ConfidenceInterval) -> dict[str, object]:
    return {"mean": interval.mean, "low": interval.low, "high": interval.high, "users": interval.user_count}


def _encode_prequential_result(result: PrequentialResult) -> dict[str, object]:
    return {
        "ratings": result.rating_count,
        "rmse": result.rmse,
        "diff": [
            {"events": sample.events, "diff": sample.diff, "threshold": sample.threshold}
            for sample in result.drift_samples
        ],
        "rebuilds": [rebuild.to_json_object() for rebuild in result.rebuilds],
    }

"""Compares strategies: each runs through the service's processing loop on the same splits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from ..consumers.processing.offline import run_offline
from ..consumers.processing.stream_processor import StreamProcessor
from ..consumers.scheduling.job_runner import JobRunner
from ..models.feedback.relevance import POSITIVE_FRACTION
from ..models.numeric.arrays import BoolArray
from ..models.numeric.top_k import select_top_k
from ..models.recommenders.base import Recommender
from ..models.settings import ModelSettings, StrategyName
from ..models.state.vocabulary import Vocabulary
from ..stream.errors import ThawrecError
from ..stream.events.batch import EventBatch
from .baselines import CO_VISITATION_NAME, CoVisitationBaseline
from .evaluator import RankingEvaluator, UserMetrics
from .feedback_log import FeedbackLog
from .item_lists import ItemListEvaluator
from .metrics import RATED_ITEMS_CUTOFFS, ConfidenceInterval, estimate_coverage, estimate_mean, is_significantly_worse
from .splits import Split, UserSplitter
from .time_steps import TimeSplitter, find_cuts

STRATEGIES: tuple[StrategyName, ...] = get_args(StrategyName)
_MOST_RECOMMENDED_COUNT = 5
_CHUNK_SIZE = 1 << 13


@dataclass
class StrategyResult:
    """The metrics of one strategy for one user segment."""

    ndcg: ConfidenceInterval
    recall: ConfidenceInterval
    coverage: ConfidenceInterval
    rated_items_ndcg: dict[int, ConfidenceInterval]  # by cutoff, if any user has that many test ratings
    is_statistically_best: bool  # its nDCG is the highest, or not significantly lower
    most_recommended: list[str]  # item ids


@dataclass
class SegmentResult:
    """The results for one user segment, by strategy name."""

    title: str
    user_count: int
    strategies: dict[str, StrategyResult]


@dataclass
class Comparison:
    """The results for lists of `k` items."""

    k: int
    cuts_ms: list[int]  # the start of each time step; empty for a split by user
    fold_count: int
    segments: dict[str, SegmentResult]  # those in which a user has a relevant item
    item_lists: dict[str, dict[str, ConfidenceInterval]]  # nDCG by task and method; empty for a split by user


def compare_strategies(
    batch: EventBatch,
    scale: tuple[float, float],
    settings: ModelSettings,
    strategies: Sequence[StrategyName] = STRATEGIES,
    on_progress: Callable[[int, int], None] = lambda completed_count, total_count: None,
) -> Comparison:
    """Evaluate lists of `settings.top_k` items.

    Args:
        batch: All events, in time order.
        scale: The lowest and the highest rating.
        settings: The model settings. Its `strategy` is ignored.
        strategies: The strategies to compare. A split by time adds `trending` and the co-visitation baseline.
        on_progress: Called before each engine starts, with the number of completed engines and of all engines.

    Raises:
        ThawrecError: No test user has a relevant item.
    """
    log, users, items = FeedbackLog(batch, scale, settings), Vocabulary(), Vocabulary()
    folds: Iterable[list[Split]]
    if cuts_ms := find_cuts(log):
        folds, fold_count = [list(TimeSplitter(log, settings.cold_ratings, settings.seed).iter_splits(cuts_ms))], 1
        strategies = list(dict.fromkeys([*strategies, "trending"]))
    else:
        splitter = UserSplitter(log, settings.cold_ratings, settings.seed)
        folds, fold_count = ([split] for split in splitter.iter_splits()), splitter.fold_count
    item_evaluator = ItemListEvaluator(log, cuts_ms, settings.seed) if cuts_ms else None
    item_list_strategy = next((name for name in strategies if name not in ("popularity", "trending")), "trending")
    del log
    step_metrics: dict[str, list[UserMetrics]] = {name: [] for name in strategies}
    for fold, splits in enumerate(folds):
        for index, name in enumerate(strategies):
            on_progress(fold * len(strategies) + index, fold_count * len(strategies))
            evaluator = RankingEvaluator(users, items, scores_rated_items=bool(batch.ratings))
            # No target is a repeat, so listing one could only lower a score.
            strategy_settings = settings.extract_model_settings(strategy=name, recommend_again=[])
            evaluators = evaluator, item_evaluator if name == item_list_strategy else None
            for result_name, metrics in _evaluate_fold(strategy_settings, scale, splits, *evaluators, bool(cuts_ms)):
                step_metrics.setdefault(result_name, []).append(metrics)
    metrics_by_strategy = {
        name: UserMetrics(*map(np.concatenate, zip(*steps, strict=True))) for name, steps in step_metrics.items()
    }

    first_metrics = metrics_by_strategy[strategies[0]]
    feedback_name = "ratings or interactions" if batch.interactions else "ratings"
    segments = {
        key: _summarize_segment(
            title, {name: metrics.take(is_member) for name, metrics in metrics_by_strategy.items()}, items
        )
        for key, (title, is_member) in _find_segments(first_metrics, settings.cold_ratings, feedback_name).items()
        if not np.isnan(first_metrics.ndcg[is_member]).all()
    }
    if not segments:
        raise ThawrecError(
            "not enough data to evaluate: no test user liked an item that occurs in the training set. A like is a "
            f"positive interaction, or a rating in the top {1 - POSITIVE_FRACTION:.0%} of the scale, "
            f"which is {scale[0]:g} to {scale[1]:g}"
        )
    item_lists = item_evaluator.summarize_results() if item_evaluator else {}
    return Comparison(settings.top_k, cuts_ms, fold_count, segments, item_lists)


def _evaluate_fold(
    settings: ModelSettings,
    scale: tuple[float, float],
    splits: list[Split],
    evaluator: RankingEvaluator,
    item_evaluator: ItemListEvaluator | None,
    is_split_by_time: bool,
) -> Iterator[tuple[str, UserMetrics]]:
    """Stream `splits` through one engine, and yield each step's metrics with the name of their strategy or baseline."""
    engine = run_offline(settings, scale, splits[0].training_events)
    processor = StreamProcessor(engine, JobRunner(background=False))
    recommenders: dict[str, Recommender] = {settings.strategy: engine.recommender}
    if is_split_by_time and settings.strategy == "trending":
        recommenders[CO_VISITATION_NAME] = CoVisitationBaseline(engine.recommender)
    for step, split in enumerate(splits):
        if step:
            _process_events(processor, split.training_events)
            processor.training_scheduler.schedule_when_caught_up(idle_seconds=0)  # as in a busy service
        if item_evaluator:
            item_evaluator.evaluate_step(engine, step)
        _process_events(processor, split.revealed_events)
        for name, recommender in recommenders.items():
            yield name, evaluator.evaluate_users(recommender, split.test_users)


def _process_events(processor: StreamProcessor, batch: EventBatch) -> None:
    for chunk in batch.iter_chunks(_CHUNK_SIZE):
        processor.process_batch(chunk)


def _find_segments(metrics: UserMetrics, cold_ratings: int, feedback_name: str) -> dict[str, tuple[str, BoolArray]]:
    """Return the title and the members of each user segment, by its key in `evaluate --json`."""
    rating_counts, has_links = metrics.training_rating_counts, metrics.has_links
    is_cold = rating_counts <= cold_ratings
    return {
        "cold": ("All cold users", is_cold),
        "no_ratings": (f"Cold users with no {feedback_name}", rating_counts == 0),
        "few_ratings": (f"Cold users with a few {feedback_name}", is_cold & (rating_counts > 0)),
        "links": ("Cold users with links", is_cold & has_links),
        "no_links": ("Cold users with no links", is_cold & ~has_links & has_links.any()),
        "warm": ("Warm users", ~is_cold),
    }


def _summarize_segment(
    title: str, metrics_by_strategy: dict[str, UserMetrics], item_vocabulary: Vocabulary
) -> SegmentResult:
    mean_ndcg = {name: estimate_mean(metrics.ndcg, metrics.users) for name, metrics in metrics_by_strategy.items()}
    best_name = max(mean_ndcg, key=lambda name: mean_ndcg[name].mean)
    best_ndcg, results = metrics_by_strategy[best_name].ndcg, {}
    for name, metrics in metrics_by_strategy.items():
        items, list_counts = np.unique(metrics.lists[metrics.lists >= 0], return_counts=True)
        most_recommended = select_top_k(items, list_counts, _MOST_RECOMMENDED_COUNT)
        results[name] = StrategyResult(
            ndcg=mean_ndcg[name],
            recall=estimate_mean(metrics.recall, metrics.users),
            coverage=estimate_coverage(metrics.lists, metrics.users, len(item_vocabulary)),
            rated_items_ndcg={
                cutoff: estimate_mean(values, metrics.users)
                for cutoff, values in zip(RATED_ITEMS_CUTOFFS, metrics.rated_items_ndcg.T, strict=True)
                if not np.isnan(values).all()
            },
            is_statistically_best=not is_significantly_worse(metrics.ndcg, best_ndcg, metrics.users),
            most_recommended=[str(item_vocabulary.ids[item]) for item in most_recommended],
        )
    return SegmentResult(title, mean_ndcg[best_name].user_count, results)

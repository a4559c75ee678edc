"""Builds examples by replaying the end of the stream, so that each has its features as they were at the time.

At each step, a sample of the users who are about to act reveal their first few events, as if those had just arrived.
Their candidates are then labeled with their next items.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..component import TrainingData
from ..feedback.timestamps import argsort_by_time, compute_occurrence_index
from ..model import Model
from ..numeric.arrays import BoolArray, IndexArray, TimestampArray
from ..pipeline import Pipeline, PipelineSpec
from ..settings import ModelSettings
from ..state.edge_table import NO_EDGES, EdgeColumns
from ..state.interaction_table import InteractionRows
from ..state.store import ChangeSet
from .examples import TrainingSet, fit_validation_model, iter_labeled_examples
from .splits import TrainingSample

_STEP_COUNT = 6
_STEP_FRACTION = 0.03
_MAX_USERS_PER_STEP = np.array([150, 600, 250])
"""Of new, cold and warm users."""
_MAX_TARGET_ITEMS = 5


def iter_next_item_examples(
    settings: ModelSettings, scale: tuple[float, float], spec: PipelineSpec, sample: TrainingSample
) -> Iterator[TrainingSet]:
    """Yield the examples of the last `_STEP_COUNT × _STEP_FRACTION` of the ratings in `sample`."""
    snapshot, rng = sample.snapshot, np.random.default_rng(settings.seed)
    ratings, impressions = snapshot.ratings.take(argsort_by_time(snapshot.ratings.ts)), snapshot.interactions
    bounds = (len(ratings.ts) * (1 - _STEP_FRACTION * np.arange(_STEP_COUNT, -1, -1))).astype(np.int64).tolist()
    past, past_ts = ratings.take(slice(bounds[0])), ratings.ts[bounds[0] - 1]
    past_snapshot = snapshot._replace(ratings=past, interactions=impressions.take(impressions.ts <= past_ts))
    model, pipeline = fit_validation_model(spec, TrainingData(settings, scale, past, past_snapshot))
    for start, stop in pairwise(bounds):
        window = ratings.take(slice(start, stop))
        window_impressions = impressions.take(
            (impressions.ts > ratings.ts[start - 1]) & (impressions.ts <= ratings.ts[stop - 1])
        )
        is_revealed, is_target = _select_split_points(model, window, sample.has_all_followees, rng)
        revealed = window.take(is_revealed)
        is_shown = window_impressions.ts <= _get_last_timestamps(revealed, len(snapshot.users))[window_impressions.user]
        _apply_events(model, pipeline, revealed, window_impressions.take(is_shown))
        yield from iter_labeled_examples(model, pipeline, window.take(is_target), max_users_per_activity=len(window.ts))
        if stop < len(ratings.ts):
            _apply_events(model, pipeline, window.take(~is_revealed), window_impressions.take(~is_shown))


def _select_split_points(
    model: Model, window: EdgeColumns, can_validate: BoolArray, rng: np.random.Generator
) -> tuple[BoolArray, BoolArray]:
    """Choose users and a split point among the first events of each. Return masks of the rows before and after it."""
    cold_ratings, positions = model.settings.cold_ratings, compute_occurrence_index(window.source)
    users, user_rows, event_counts = np.unique(window.source, return_inverse=True, return_counts=True)
    degrees = model.store.ratings.by_source.degrees[users]
    max_revealed = np.where(degrees > cold_ratings, _MAX_TARGET_ITEMS, cold_ratings - degrees)
    revealed_counts = rng.integers(np.minimum(event_counts, max_revealed + 1))
    activities: IndexArray = np.digitize(degrees + revealed_counts, [1, cold_ratings + 1]).astype(np.int32)
    order, is_selected = rng.permutation(np.flatnonzero(can_validate[users])), np.zeros(len(users), np.bool_)
    is_selected[order] = compute_occurrence_index(activities[order]) < _MAX_USERS_PER_STEP[activities[order]]
    offsets = positions - revealed_counts[user_rows]
    return is_selected[user_rows] & (offsets < 0), is_selected[user_rows] & (offsets >= 0) & (
        offsets < _MAX_TARGET_ITEMS
    )


def _get_last_timestamps(ratings: EdgeColumns, user_count: int) -> TimestampArray:
    """Return, by user, the last timestamp in `ratings`, which are in time order, or -1."""
    timestamps = np.full(user_count, -1, np.int64)
    timestamps[ratings.source] = ratings.ts
    return timestamps


def _apply_events(model: Model, pipeline: Pipeline, ratings: EdgeColumns, impressions: InteractionRows) -> None:
    feedback = model.store.feedback
    feedback.apply_interactions(impressions)
    change_set = ChangeSet(ratings=feedback.apply_ratings(ratings, NO_EDGES).ratings)
    model.apply_changes(change_set)
    pipeline.components.apply_changes(change_set)

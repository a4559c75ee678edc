"""A training run: fits the ranker and the components on a snapshot of the store."""

from typing import NamedTuple

import numpy as np

from ..component import TrainingData, fit_components
from ..model import Model
from ..numeric.arrays import NO_TIMESTAMP, StateDict, get_substate
from ..numeric.parallel import run_parallel
from ..pipeline import PipelineSpec
from ..ranking.linear_ranker import LinearRanker
from ..settings import ModelSettings
from ..state.edge_table import EdgeChanges, EdgeColumns
from ..state.store import ChangeSet
from .softmax_regression import fit_weights
from .splits import TrainingSample
from .training_set import build_training_set


class TrainingResult(NamedTuple):
    """It can be loaded only once, because the components take ownership of `component_state`."""

    ranker: LinearRanker
    component_state: StateDict
    ratings: EdgeColumns  # the rating table as of the snapshot


def train_pipeline(
    settings: ModelSettings,
    scale: tuple[float, float],
    spec: PipelineSpec,
    ratings: EdgeColumns,
    sample: TrainingSample,
) -> TrainingResult:
    """Fit the ranker and the components of `spec`. The result does not depend on earlier runs.

    Args:
        settings: The model settings.
        scale: The lowest and the highest rating.
        spec: The stages.
        ratings: The rating table of a snapshot.
        sample: A sample of the same snapshot.
    """
    weights, component_state = run_parallel(
        lambda: fit_weights(spec.features, build_training_set(settings, scale, spec, sample)),
        lambda: fit_components(spec.component_types, TrainingData(settings, scale, ratings, sample.snapshot)),
    )
    return TrainingResult(LinearRanker(spec.features, weights), component_state, ratings)


def fit_missing_components(model: Model, spec: PipelineSpec, state: StateDict) -> StateDict:
    """Return `state`, with every component that cannot be restored from it refitted on the model's store."""
    missing = [
        component_type
        for component_type in spec.component_types
        if not component_type.can_restore(model, get_substate(state, component_type.name))
    ]
    if not missing:
        return state
    snapshot = model.store.prepare_snapshot(for_training=True)()
    sample = TrainingSample.from_snapshot(snapshot, model.settings.seed)
    return state | fit_components(missing, TrainingData(model.settings, model.scale, snapshot.ratings, sample.snapshot))


def find_missed_changes(before: EdgeColumns, after: EdgeColumns) -> ChangeSet:
    """Return the net changes of rating values between two versions of the rating table."""
    old_row_count = len(before.ts)
    # The bit patterns are compared, because a tombstone is NaN.
    changed_rows = np.flatnonzero(after.value[:old_row_count].view(np.int32) != before.value.view(np.int32))
    rows = np.r_[changed_rows, old_row_count : len(after.ts)].astype(np.int32)
    old_values, old_timestamps = np.full(len(rows), np.nan, np.float32), np.full(len(rows), NO_TIMESTAMP, np.int64)
    old_values[: len(changed_rows)] = before.value[changed_rows]
    old_timestamps[: len(changed_rows)] = before.ts[changed_rows]
    new = after.take(rows)
    return ChangeSet(ratings=EdgeChanges(rows, new.source, new.target, old_values, new.value, old_timestamps, new.ts))

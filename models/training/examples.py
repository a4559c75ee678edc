"""The ranker's examples: candidates and features from a model that has not seen the ratings that label them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..component import TrainingData, fit_components
from ..feedback.relevance import DCG_CUTOFF, RelevanceTransform, compute_ideal_dcg
from ..feedback.timestamps import compute_occurrence_index
from ..model import Model
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.parallel import run_parallel
from ..pipeline import Pipeline, PipelineSpec
from ..query import Query
from ..state.edge_table import EdgeColumns


class TrainingSet(NamedTuple):
    """Each example is one user's candidates, of which at least one has a positive gain."""

    segments: IndexArray  # (examples,)
    values: Float32Array  # (examples, features, candidates)
    is_valid: BoolArray  # (examples, candidates): False for padding
    gains: Float32Array  # (examples, candidates): the held-out relevance, divided by the user's ideal DCG


def fit_validation_model(spec: PipelineSpec, data: TrainingData) -> tuple[Model, Pipeline]:
    """Return a second model and its pipeline, fitted to `data` alone."""
    settings = data.settings.extract_model_settings(recommend_again=[])  # no held-out item is a repeat
    model, component_state = run_parallel(
        lambda: Model(settings, data.scale, data.sample), lambda: fit_components(spec.component_types, data)
    )
    return model, Pipeline(model, spec, component_state)


def iter_labeled_examples(
    model: Model, pipeline: Pipeline, validation: EdgeColumns, max_users_per_activity: int
) -> Iterator[TrainingSet]:
    """Features come from `model` alone. `validation` only selects the users and labels their candidates."""
    settings, item_count = model.settings, len(model.store.items)
    relevance = RelevanceTransform.from_scale(model.scale).to_squared_relevance(validation.value)
    is_retrievable = model.item_statistics.rating_counts[validation.target] > 0
    relevance_sums = np.bincount(validation.source, relevance * is_retrievable)
    users = np.random.default_rng(settings.seed).permutation(np.flatnonzero(relevance_sums)).astype(np.int32)
    activities = np.digitize(model.store.ratings.by_source.degrees[users], [1, settings.cold_ratings + 1])
    users = users[compute_occurrence_index(activities.astype(np.int32)) < max_users_per_activity]

    pair_keys = validation.source.astype(np.int64) * item_count + validation.target
    order = pair_keys.argsort()
    pair_keys, relevance = pair_keys[order], relevance[order]
    for batch in pipeline.iter_feature_batches(Query(users, DCG_CUTOFF)):
        batch_users, items = batch.query.users[:, None], batch.candidates.items
        candidate_keys, is_valid = batch_users.astype(np.int64) * item_count + items, items >= 0
        indices = np.searchsorted(pair_keys, candidate_keys).clip(max=len(pair_keys) - 1)
        is_held_out = is_valid & (pair_keys[indices] == candidate_keys)
        ideal_dcg = compute_ideal_dcg(relevance_sums[batch_users])
        gains = np.where(is_held_out, relevance[indices] / ideal_dcg, 0).astype(np.float32)
        rows = np.flatnonzero(gains.any(axis=1))
        yield TrainingSet(batch.segments[rows], batch.values.transpose(1, 0, 2)[rows], is_valid[rows], gains[rows])

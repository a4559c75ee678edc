"""Chooses how the ranker's examples are built, and collects them."""

from collections.abc import Iterator

import numpy as np

from ..component import TrainingData
from ..feedback.relevance import DCG_CUTOFF
from ..numeric.arrays import NO_INDICES
from ..pipeline import PipelineSpec
from ..query import Query
from ..retrieval.retriever import get_candidate_count
from ..settings import ModelSettings
from ..state.interaction_table import NO_INTERACTIONS
from .examples import TrainingSet, fit_validation_model, iter_labeled_examples
from .next_item_examples import iter_next_item_examples
from .splits import MAX_FOLD_COUNT, TrainingSample, can_split_by_time, iter_splits

_RATING_BUDGET = 600_000
"""The fold count is this divided by the rating count, so small data sets get more folds."""
_MIN_RATING_COUNT = 200
_MAX_USERS_PER_ACTIVITY = 1500
"""The number of new, of cold and of warm users, over all folds."""


def build_training_set(
    settings: ModelSettings, scale: tuple[float, float], spec: PipelineSpec, sample: TrainingSample
) -> TrainingSet:
    """Return the examples of `sample`. There are none if it has fewer than 200 ratings."""
    no_values = np.zeros((0, len(spec.features), get_candidate_count(Query(NO_INDICES, DCG_CUTOFF))), np.float32)
    parts = [TrainingSet(NO_INDICES, no_values, no_values[:, 0] > 0, no_values[:, 0])]
    if len(sample.snapshot.ratings.ts) >= _MIN_RATING_COUNT:
        is_sequential = spec.predicts_next_items and can_split_by_time(sample.snapshot.ratings)
        parts += (iter_next_item_examples if is_sequential else _iter_fold_examples)(settings, scale, spec, sample)
    return TrainingSet(*map(np.concatenate, zip(*parts, strict=True)))


def _iter_fold_examples(
    settings: ModelSettings, scale: tuple[float, float], spec: PipelineSpec, sample: TrainingSample
) -> Iterator[TrainingSet]:
    fold_count = min(max(_RATING_BUDGET // len(sample.snapshot.ratings.ts), 1), MAX_FOLD_COUNT)
    for train, validation in iter_splits(
        sample, fold_count, settings.cold_ratings, np.random.default_rng(settings.seed)
    ):
        # The impressions of held-out ratings would reveal the labels.
        data = TrainingData(
            settings, scale, train, sample.snapshot._replace(ratings=train, interactions=NO_INTERACTIONS)
        )
        yield from iter_labeled_examples(
            *fit_validation_model(spec, data), validation, _MAX_USERS_PER_ACTIVITY // fold_count
        )

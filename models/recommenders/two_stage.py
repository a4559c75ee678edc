"""The `blend` strategy: candidate retrieval, then a linear ranker whose weights are learned from the stream."""

import numpy as np

from ..component import ComponentSet
from ..features.segments import SEGMENTS
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray, StateDict, flatten_state, get_substate
from ..numeric.index_mapping import IndexMapping
from ..pipeline import Pipeline, PipelineSpec
from ..query import Query
from ..ranking.linear_ranker import LinearRanker
from ..ranking.ranked_lists import RankedLists
from ..registry import select_pipeline
from ..state.store import ChangeSet, StateSnapshot
from ..training.splits import TrainingSample
from ..training.trainer import TrainingResult, find_missed_changes, fit_missing_components, train_pipeline
from .base import Recommender


class TwoStageRecommender(Recommender):
    """Serves lists from the stages of `spec`. By default they follow the store: the first interaction adds stages.

    `state` may have been stored with other stages.
    """

    uses_social_graph = True
    is_trainable = True
    supports_seeds = True
    ranker: LinearRanker
    pipeline: Pipeline

    def __init__(self, model: Model, state: StateDict | None = None, spec: PipelineSpec | None = None) -> None:
        super().__init__(model)
        self._fixed_spec = spec
        self._load_pipeline(spec or select_pipeline(model.store), state or {})

    def apply_changes(self, change_set: ChangeSet) -> None:
        self.pipeline.components.apply_changes(change_set)
        if (spec := self._fixed_spec or select_pipeline(self.model.store)) is not self._spec:
            self._load_pipeline(spec, self.get_state())

    def train(self, snapshot: StateSnapshot) -> TrainingResult:
        settings, ratings = self.model.settings, snapshot.ratings
        sample = TrainingSample.from_snapshot(snapshot, settings.seed)
        del snapshot  # its links are a large copy, and training is the peak of memory use
        return train_pipeline(settings, self.model.scale, self._spec, ratings, sample)

    def load_training_result(self, result: TrainingResult) -> None:
        if result.ranker.features != self.ranker.features:  # the stages changed during training
            return
        self.ranker = result.ranker
        missed_changes = find_missed_changes(result.ratings, self.model.store.ratings.columns)
        self.pipeline.components.replace_trained(result.component_state, missed_changes)

    def rank(self, lists: RankedLists) -> None:
        self.rank_query(Query(lists.users, k=lists.items.shape[1], masks=lists.masks), lists)

    def rank_query(self, query: Query, lists: RankedLists) -> None:
        self.pipeline.fill_lists(query, self._get_serving_ranker(), lists)

    def get_components(self) -> ComponentSet:
        return self.pipeline.components

    def score_items(self, user: int, items: IndexArray) -> Float32Array:
        query = Query(np.array([user], np.int32), k=1, extra_items=np.ascontiguousarray(items, np.int32))
        (batch,) = self.pipeline.iter_feature_batches(query)
        return self._get_serving_ranker().score_candidates(batch)[0, batch.candidates.retrieved_count :]

    def get_feature_weights(self) -> dict[str, dict[str, float]]:
        """A feature has the weight 0 where the data or the segment lacks its inputs."""
        available_inputs, weights_by_segment = self.pipeline.get_available_inputs(), {}
        for segment, weights in zip(SEGMENTS, self.ranker.weights.tolist(), strict=True):
            if segment.can_occur(available_inputs):
                inputs = segment.get_inputs(available_inputs)
                weights_by_segment[segment.label] = {
                    feature.label: round(weight, 3) if feature.required_inputs in inputs else 0.0
                    for feature, weight in zip(self.ranker.features, weights, strict=True)
                }
        return weights_by_segment

    def get_state(self) -> StateDict:
        return flatten_state(ranker=self.ranker.get_state(), components=self.pipeline.components.get_state())

    def reindex_state(self, state: StateDict, users: IndexMapping, items: IndexMapping) -> StateDict:
        component_states = {
            component_type.name: component_type.reindex_state(component_state, users, items)
            for component_type in self._spec.component_types
            if (component_state := get_substate(state, f"components.{component_type.name}"))
        }
        return flatten_state(ranker=get_substate(state, "ranker"), components=flatten_state(**component_states))

    def _get_serving_ranker(self) -> LinearRanker:
        return self.ranker.scale_personal_weights(self.model.settings.personalization)

    def _load_pipeline(self, spec: PipelineSpec, state: StateDict) -> None:
        self._spec, self.ranker = spec, LinearRanker.from_state(spec.features, get_substate(state, "ranker"))
        component_state = fit_missing_components(self.model, spec, get_substate(state, "components"))
        self.pipeline = Pipeline(self.model, spec, component_state)

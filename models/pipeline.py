"""The recommendation pipeline: query → retrieval → feature extraction → ranking → re-ranking → list.

Training runs the first two stages through the same code as serving.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from .component import Component, ComponentSet
from .features.extractor import FeatureBatch, FeatureExtractor, ListedItems
from .features.feature import Feature, Input
from .features.segments import assign_segments
from .model import Model
from .numeric.arrays import StateDict
from .numeric.parallel import run_parallel
from .query import Query
from .ranking.explanation import assign_reasons, remove_unliked_causes
from .ranking.linear_ranker import LinearRanker
from .ranking.list_merging import extend_lists
from .ranking.ranked_lists import RankedLists
from .ranking.reranker import RerankingStep, order_candidates, write_lists
from .retrieval.retriever import Retriever, get_candidate_count
from .retrieval.source import RetrievalSource

_CANDIDATES_PER_BATCH = 36_864
"""Two threads that process smaller batches wait longer for the GIL."""
_MIN_PARALLEL_LISTS = 48
_DEEP_RETRIEVAL_K = 512
"""The `Query.k` of the second retrieval, which continues the lists that have used up their candidates."""


@dataclass(frozen=True)
class PipelineSpec:
    """The stages of a pipeline. Ties between retrieval scores go to the earlier source.

    Attributes:
        sources: The retrieval sources.
        extractors: The feature extractors.
        predicts_next_items: Whether the ranker is trained on each user's next few items rather than on all later ones.
        reranking_steps: The re-ranking steps, in order of execution.

    Raises:
        ValueError: Two sources, features or components have the same name.
    """

    sources: tuple[type[RetrievalSource], ...]
    extractors: tuple[type[FeatureExtractor], ...]
    predicts_next_items: bool = False
    reranking_steps: tuple[type[RerankingStep], ...] = ()

    def __post_init__(self) -> None:
        for kind, names in (
            ("source", [source.name for source in self.sources]),
            ("feature", [feature.name for feature in self.features]),
            ("component", [component.name for component in self.component_types]),
        ):
            if duplicates := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"{kind} names must be unique, got {duplicates[0]!r} more than once")

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(feature for extractor in self.extractors for feature in extractor.features)

    @property
    def component_types(self) -> tuple[type[Component], ...]:
        stages = *self.sources, *self.extractors, *self.reranking_steps
        return tuple(dict.fromkeys(component for stage in stages for component in stage.required_components))


class _Worker:
    """One thread's instances of the stages."""

    def __init__(self, model: Model, spec: PipelineSpec, components: ComponentSet) -> None:
        self._model, self._features = model, spec.features
        self._retriever = Retriever(model, [source(model, components) for source in spec.sources])
        self.extractors = [extractor(model, components) for extractor in spec.extractors]
        self._reranking_steps = [step(model, components) for step in spec.reranking_steps]

    def iter_feature_batches(self, query: Query) -> Iterator[FeatureBatch]:
        batch_size = max(_CANDIDATES_PER_BATCH // (get_candidate_count(query) + query.extra_items.shape[-1]), 1)
        if 0 < len(query.users) <= batch_size:
            yield self._extract_features(query)
            return
        for start in range(0, len(query.users), batch_size):
            yield self._extract_features(query.take(slice(start, start + batch_size)))

    def fill_lists(self, query: Query, ranker: LinearRanker, lists: RankedLists) -> None:
        start = 0
        for batch in self.iter_feature_batches(query):
            stop = start + len(batch.query.users)
            batch_lists = lists if stop - start == len(lists.users) else lists.take(slice(start, stop))
            self._select_items(batch, ranker, batch_lists)
            if not query.ranks_only_extra_items and query.k < _DEEP_RETRIEVAL_K:
                self._extend_short_lists(batch, ranker, batch_lists)
            start = stop

    def _select_items(self, batch: FeatureBatch, ranker: LinearRanker, lists: RankedLists) -> None:
        items, scores, eligibility = batch.candidates.items, ranker.score_candidates(batch), self._model.eligibility
        for step in self._reranking_steps:
            step.adjust_scores(batch, ranker, scores)
        if batch.query.ranks_only_extra_items:
            items[:, : batch.candidates.retrieved_count] = -1
        order = order_candidates(items, scores, eligibility, lists, batch.candidates.retrieved_count)
        for step in self._reranking_steps:
            step.reorder_candidates(batch, order)
        write_lists(items, order, lists)
        assign_reasons(ranker, batch, order.columns, lists)
        listed = ListedItems(lists.items, lists.reasons, lists.causes)
        for extractor in self.extractors:
            extractor.find_causes(batch, listed)
        histories = batch.query.get_histories(self._model.store.ratings.by_source)
        remove_unliked_causes(histories, self._model.positive_threshold, lists.causes)
        for step in self._reranking_steps:
            step.edit_lists(batch, lists)

    def _extend_short_lists(self, batch: FeatureBatch, ranker: LinearRanker, lists: RankedLists) -> None:
        """Continue each short list whose retrieval was truncated. Its first items therefore never depend on k."""
        k, candidates = lists.items.shape[1], batch.candidates
        if lists.size.min() == k:
            return
        is_truncated = candidates.items[:, candidates.retrieved_count - 1] >= 0
        if len(rows := np.flatnonzero((lists.size < k) & is_truncated).astype(np.int32)):
            query = batch.query.take(rows)._replace(k=_DEEP_RETRIEVAL_K)
            deep_lists = RankedLists.empty(query.users, k, query.masks)
            self.fill_lists(query, ranker, deep_lists)
            extend_lists(deep_lists, rows, lists)

    def _extract_features(self, query: Query) -> FeatureBatch:
        candidates = self._retriever.retrieve(query)
        segments = assign_segments(self._model, query.users, query.seeded_histories)
        batch = FeatureBatch.empty(query, candidates, segments, self._features)
        start = 0
        for extractor in self.extractors:
            stop = start + len(extractor.features)
            extractor.extract(batch, batch.values[start:stop])
            start = stop
        return batch


class Pipeline:
    """Runs the stages of `spec` on `model`. Call it only on the thread that owns the model.

    Args:
        model: The live model.
        spec: The stages.
        components: Another pipeline's components, or the state of each under its name with all of its `trained_keys`.
    """

    def __init__(self, model: Model, spec: PipelineSpec, components: ComponentSet | StateDict) -> None:
        if not isinstance(components, ComponentSet):
            components = ComponentSet(model, spec.component_types, components)
        self.components, self._component_types = components, spec.component_types
        self._workers = _Worker(model, spec, self.components), _Worker(model, spec, self.components)

    def iter_feature_batches(self, query: Query) -> Iterator[FeatureBatch]:
        """Return the candidates and features of `query`, in consecutive batches of its users."""
        self._prepare_query(query)
        return self._workers[0].iter_feature_batches(query)

    def fill_lists(self, query: Query, ranker: LinearRanker, lists: RankedLists) -> None:
        """Write the results of `query` to the empty `lists`, which have one row for each of `query.users`."""
        self._prepare_query(query)
        list_count = len(query.users)
        if list_count < _MIN_PARALLEL_LISTS:
            self._workers[0].fill_lists(query, ranker, lists)
            return
        halves = slice(list_count // 2), slice(list_count // 2, None)
        first, second = (
            partial(worker.fill_lists, query.take(rows), ranker, lists.take(rows))
            for worker, rows in zip(self._workers, halves, strict=True)
        )
        run_parallel(first, second)

    def get_available_inputs(self) -> Input:
        """Return the kinds of data that the extractors currently have."""
        inputs = Input.NONE
        for extractor in self._workers[0].extractors:
            inputs |= extractor.get_available_inputs()
        return inputs

    def _prepare_query(self, query: Query) -> None:
        for component_type in self._component_types:
            self.components[component_type].prepare_query(query)

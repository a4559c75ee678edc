"""The retrieval stage: runs every source, and merges their proposals into a fixed number of candidates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from ..feedback.relevance import RelevanceTransform
from ..model import Model
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.jit import kernel
from ..numeric.sparse_accumulator import SparseAccumulator, clear_accumulator, find_index, get_or_insert
from ..query import Query
from .merge import MergeBuffer, MergeContext, MergeOutput, Proposals, merge_candidates
from .neighborhoods import NeighborGroup, Neighborhoods, NeighborWriter, get_padded_group_count
from .privacy import MIN_ANONYMOUS_SUPPORTERS
from .source import ItemSource, NeighborSource, RetrievalSource, SourceResult

type _SourceResult = tuple[IndexArray, Float32Array | float] | SourceResult

_MIN_CANDIDATE_COUNT = 96
_RESERVED_BONUS = 1
"""Added to the score of a reserved proposal. Other retrieval scores are shares, and so are far smaller."""


def get_candidate_count(query: Query) -> int:
    """Return the number of candidates that are retrieved for each list of `query`."""
    return max(_MIN_CANDIDATE_COUNT, 2 * query.k)


class Candidates(NamedTuple):
    """The result of retrieval for a batch of lists."""

    items: IndexArray  # (lists, candidates), padded with -1
    retrieved_count: int  # the columns from here on hold `Query.extra_items`
    neighborhoods: Neighborhoods
    group_indices: Mapping[NeighborGroup, int]  # into `neighborhoods.weights` and the two arrays below
    group_shares: Float32Array  # (groups, lists, candidates): the item's smoothed share of the group's likes
    is_liked_in_group: BoolArray  # (groups, lists, candidates): whether a member rated it at the positive threshold
    source_results: Mapping[type[ItemSource], _SourceResult]

    def get_source_result(self, source_type: type[ItemSource]) -> SourceResult:
        """Return the proposals of a source that returns a `SourceResult`."""
        return cast(SourceResult, self.source_results[source_type])

    def copy_source_scores(self, source_type: type[ItemSource], output: Float32Array) -> None:
        """Write a source's scores of the candidates that it proposed to `output`, (channels, lists, candidates).

        The source must return scores with channels, and distinct items for each list.
        """
        proposed_items, scores, *_ = self.source_results[source_type]
        if proposal_count := proposed_items.shape[1]:
            _align_scores(
                proposed_items, np.asarray(scores), self.items, SparseAccumulator.empty(proposal_count), output
            )


class Retriever:
    """Retrieves candidates from `sources`. It holds scratch arrays, so each thread needs its own instance."""

    def __init__(self, model: Model, sources: Sequence[RetrievalSource]) -> None:
        self._model, self._transform = model, RelevanceTransform.from_scale(model.scale)
        self._item_sources = [source for source in sources if isinstance(source, ItemSource)]
        self._neighbor_sources = [source for source in sources if isinstance(source, NeighborSource)]
        self._neighbor_capacity = sum(source.quota for source in self._neighbor_sources)

        groups = [group for source in self._neighbor_sources for group in source.groups]
        self._group_indices = {group: index for index, group in enumerate(groups)}
        self._group_count = len(groups)
        self._retrieval_weights = np.zeros(get_padded_group_count(len(groups)), np.float32)
        self._retrieval_weights[: len(groups)] = [group.retrieval_weight for group in groups]

        proposal_capacity = sum(source.quota for source in self._item_sources)
        self._buffer = MergeBuffer.empty(self._neighbor_capacity, len(groups), proposal_capacity)

    def retrieve(self, query: Query) -> Candidates:
        """Return the `get_candidate_count(query)` items with the highest retrieval scores for each list."""
        model, store, retrieved_count = self._model, self._model.store, get_candidate_count(query)
        items = np.full((len(query.users), retrieved_count + query.extra_items.shape[-1]), -1, np.int32)
        items[:, retrieved_count:] = query.extra_items
        shape = self._group_count, *items.shape
        output = MergeOutput(items, retrieved_count, np.zeros(shape, np.float32), np.zeros(shape, np.bool_))
        rated, seen = store.feedback.exclusion_tables
        context = MergeContext(
            store.ratings.by_source,
            (rated.by_source, seen.by_source),
            model.item_statistics.is_available,
            self._transform,
            np.float32(model.positive_threshold),
            MIN_ANONYMOUS_SUPPORTERS,
            self._retrieval_weights,
        )
        neighborhoods = self._find_neighbors(query)
        self._buffer = self._buffer.ensure_capacity(len(store.items))
        results = {type(source): source.retrieve(query) for source in self._item_sources}
        proposals = self._concatenate_proposals(len(query.users), list(results.values()))
        merge_candidates(context, query.users, query.masks, neighborhoods, proposals, self._buffer, output)
        groups = self._group_indices, output.group_shares, output.is_liked_in_group
        return Candidates(items, retrieved_count, neighborhoods, *groups, results)

    def _find_neighbors(self, query: Query) -> Neighborhoods:
        neighborhoods = Neighborhoods.empty(len(query.users), self._neighbor_capacity, self._group_count)
        user_ratings, first_group = self._model.store.ratings.by_source, 0
        for source in self._neighbor_sources:
            max_counts = neighborhoods.counts + source.quota
            source.find_neighbors(query, NeighborWriter(neighborhoods, max_counts, first_group, user_ratings))
            first_group += len(source.groups)
        return neighborhoods

    def _concatenate_proposals(self, list_count: int, results: Sequence[_SourceResult]) -> Proposals:
        sources = self._item_sources
        counts = [min(result[0].shape[1], source.quota) for source, result in zip(sources, results, strict=True)]
        shape = list_count, sum(counts)
        proposals, start = Proposals(np.empty(shape, np.int32), np.empty(shape, np.float32)), 0
        for source, (items, scores, *_), count in zip(sources, results, counts, strict=True):
            if not count:
                continue
            if isinstance(scores, np.ndarray):
                scores = (scores.sum(axis=0) if scores.ndim == 3 else scores)[..., :count]
            proposals.items[:, start : start + count] = items[:, :count]
            proposals.scores[:, start : start + count] = scores
            if source.reserved_count:
                proposals.scores[:, start : start + min(count, source.reserved_count)] += _RESERVED_BONUS
            start += count
        return proposals


@kernel
def _align_scores(
    proposed_items: IndexArray,
    scores: Float32Array,
    candidate_items: IndexArray,
    columns: SparseAccumulator,
    output: Float32Array,
) -> None:
    for row in range(len(candidate_items)):
        for item in proposed_items[row]:
            if item >= 0:
                get_or_insert(columns, np.int64(item))
        for column in range(candidate_items.shape[1] if columns.size[0] else 0):
            item = np.int64(candidate_items[row, column])
            source_column = find_index(columns, item) if item >= 0 else -1
            for channel in range(len(scores) if source_column >= 0 else 0):
                output[channel, row, column] = scores[channel, row, source_column]
        clear_accumulator(columns)

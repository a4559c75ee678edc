"""Neighbors who gave similar ratings to the user's most recent items."""

from typing import NamedTuple

import numpy as np

from ..component import ComponentSet
from ..feedback.relevance import RelevanceTransform, compute_signed_preference
from ..model import Model
from ..numeric.arrays import IndexArray
from ..numeric.jit import kernel
from ..numeric.simd import prefetch
from ..numeric.sparse_accumulator import SparseAccumulator, get_or_insert
from ..numeric.top_k import mask_top_k
from ..query import Query
from ..state.adjacency import Adjacency, get_degree, get_last_neighbor_range
from .neighborhoods import NeighborGroup, NeighborWriter, add_group, get_upcoming_user, prefetch_last_entries
from .source import NeighborSource

CO_RATERS = NeighborGroup("co_raters", 2)

_MAX_CO_RATERS = 30
_MAX_HISTORY_LENGTH = 24
_MAX_RATERS_SCANNED = 480


class _RatingGraph(NamedTuple):
    histories: Adjacency  # see `Histories`
    user_ratings: Adjacency
    item_ratings: Adjacency
    transform: RelevanceTransform
    scale_width: float


class CoRaterSource(NeighborSource):
    name = "co_raters"
    quota = _MAX_CO_RATERS
    groups = (CO_RATERS,)

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self._members = SparseAccumulator.empty(_MAX_RATERS_SCANNED)
        self._transform = RelevanceTransform.from_scale(model.scale)

    def find_neighbors(self, query: Query, writer: NeighborWriter) -> None:
        ratings, (min_rating, max_rating) = self.model.store.ratings, self.model.scale
        histories, keys = query.get_histories(ratings.by_source)
        scale_width = float(max_rating - min_rating)
        graph = _RatingGraph(histories, ratings.by_source, ratings.by_target, self._transform, scale_width)
        _find_co_raters(graph, query.users, keys, self._members, writer)


@kernel
def _prefetch_upcoming_users(graph: _RatingGraph, keys: IndexArray, row: int) -> None:
    """Prefetch one level of indirection for each of the next four users."""
    history_length = np.int64(_MAX_HISTORY_LENGTH)
    prefetch(graph.histories.spans, get_upcoming_user(keys, row, 4))
    prefetch_last_entries(graph.histories, get_upcoming_user(keys, row, 3), history_length)
    start, stop = get_last_neighbor_range(graph.histories, get_upcoming_user(keys, row, 2), history_length)
    for position in range(start, stop):
        prefetch(graph.item_ratings.spans, np.int64(graph.histories.entries[position].neighbor))
    start, stop = get_last_neighbor_range(graph.histories, get_upcoming_user(keys, row, 1), history_length)
    for position in range(start, stop):
        item = np.int64(graph.histories.entries[position].neighbor)
        prefetch_last_entries(graph.item_ratings, item, _MAX_RATERS_SCANNED // (stop - start))


@kernel
def _score_co_raters(graph: _RatingGraph, user: int, key: int, members: SparseAccumulator) -> None:
    """Sum each co-rater's agreement with `user`, weighting each item by its inverse popularity."""
    history_start, history_stop = get_last_neighbor_range(graph.histories, key, np.int64(_MAX_HISTORY_LENGTH))
    max_raters = _MAX_RATERS_SCANNED // max(history_stop - history_start, 1)
    for history_position in range(history_start, history_stop):
        rating = graph.histories.entries[history_position]
        start, stop = get_last_neighbor_range(graph.item_ratings, np.int64(rating.neighbor), max_raters)
        item_weight = 1 / np.sqrt(get_degree(graph.item_ratings, np.int64(rating.neighbor)))
        # A shared dislike is no agreement: the other user still chose the item, and so likes items of its kind.
        max_agreement = 1.0 if compute_signed_preference(graph.transform, rating.value) > 0 else 0.0
        for position in range(start, stop):
            other = graph.item_ratings.entries[np.uint64(position)]
            prefetch(graph.user_ratings.spans, np.int64(other.neighbor))
            if other.neighbor != user:
                agreement = min(1 - 1.5 * abs(other.value - rating.value) / graph.scale_width, max_agreement)
                members.sums[0, get_or_insert(members, np.int64(other.neighbor))] += item_weight * agreement
    for member in range(members.size[0]):
        rating_count = get_degree(graph.user_ratings, np.int64(members.keys[member]))
        has_other_items = rating_count > 1
        members.sums[0, member] = (
            max(members.sums[0, member], 0) * has_other_items / np.sqrt(np.float32(rating_count + 5))
        )


@kernel
def _find_co_raters(
    graph: _RatingGraph, users: IndexArray, keys: IndexArray, members: SparseAccumulator, writer: NeighborWriter
) -> None:
    for row in range(len(users)):
        _prefetch_upcoming_users(graph, keys, row)
        _score_co_raters(graph, np.int64(users[row]), np.int64(keys[row]), members)
        mask_top_k(members.sums[0, : members.size[0]], np.int64(_MAX_CO_RATERS))
        add_group(writer, row, np.int64(0), members)

"""Items from the recent histories of other users who had the user's recent items.

One pass over those histories gives four classic scores. They are computed from the store at query time, so they follow
every event and keep nothing after an erasure.
"""

from typing import NamedTuple

import numpy as np

from ..component import ComponentSet
from ..feedback.recent_items import MAX_RECENT_ITEMS, RecentItems, get_recent_items
from ..feedback.relevance import RelevanceTransform, compute_relevance
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.item_masks import ItemMasks
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import VECTOR_WIDTH, load_vector, prefetch, store_vector
from ..numeric.sparse_accumulator import SparseAccumulator, clear_accumulator, get_or_insert
from ..query import Query
from ..state.adjacency import Adjacency, get_last_neighbor_range
from .item_scores import ItemScores, emit_top_items, get_item_slot
from .neighborhoods import prefetch_last_entries
from .source import ItemSource, SourceResult, create_source_result

SEQUENTIAL_RULES, CO_VISITATION, RANDOM_WALK, SESSION_NEIGHBORS = range(4)
"""The channels: items that follow the user's; items that precede them; a three-step walk; similar sessions."""

_CHANNEL_COUNT = 4
_SIMILARITY, _RECENT_INDEX = range(2)
"""The columns of a neighbor: the second is the index of the recent item through which they were first found."""

_MAX_NEIGHBORS = 256
_MAX_ENTRIES_PER_NEIGHBOR = 32
_ENTRY_BUDGET = 2048
_DISTANCE_DECAY = np.float32(0.7)
_SMOOTHING_NEIGHBORS = 3
_PREFETCH_DISTANCE = 6
_OTHER_SLOT = MAX_RECENT_ITEMS + 1
_UNIT_VECTORS = np.eye(VECTOR_WIDTH, dtype=np.float32)


class _Graph(NamedTuple):
    user_items: Adjacency
    item_users: Adjacency
    exclusions: Adjacency
    transform: RelevanceTransform


class _Workspace(NamedTuple):
    query_weights: Float32Array  # by slot: the weight of a recent item. They take the first slots, and the last is 0.
    history_slots: IndexArray  # by entry of the current neighbor's history
    backward_weights: Float32Array  # by entry: the decayed weights of the recent items that follow it
    neighbors: SparseAccumulator
    item_scores: ItemScores


class SessionSource(ItemSource):
    name = "sessions"
    quota = 96

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        item_scores = ItemScores.empty(_OTHER_SLOT + _ENTRY_BUDGET + _MAX_ENTRIES_PER_NEIGHBOR, _CHANNEL_COUNT)
        self._workspace = _Workspace(
            np.zeros(_OTHER_SLOT + 1, np.float32),
            np.zeros(_MAX_ENTRIES_PER_NEIGHBOR, np.int32),
            np.zeros(_MAX_ENTRIES_PER_NEIGHBOR, np.float32),
            SparseAccumulator.empty(_MAX_NEIGHBORS, 2),
            item_scores,
        )

    def retrieve(self, query: Query) -> SourceResult:
        store, ratings = self.model.store, self.model.store.ratings
        if len(store.items) > len(self._workspace.item_scores.slots):
            item_scores = self._workspace.item_scores.ensure_capacity(len(store.items))
            self._workspace = self._workspace._replace(item_scores=item_scores)
        transform = RelevanceTransform.from_scale(self.model.scale)
        graph = _Graph(ratings.by_source, ratings.by_target, store.feedback.exclusion_tables[0].by_source, transform)
        recent = get_recent_items(ratings.view, self.model.scale, query.users, query.seeds)
        result = create_source_result(len(query.users), self.quota, _CHANNEL_COUNT)
        _retrieve_items(graph, query.users, query.masks, recent, self._workspace, result)
        return result


@inline_kernel
def _find_neighbors(
    graph: _Graph, user: int, items: IndexArray, weights: Float32Array, neighbors: SparseAccumulator
) -> None:
    """Divide `_MAX_NEIGHBORS` among `items` by weight, and add each item's most recent users.

    The items take turns, so every item is represented even if the entry budget admits only the first neighbors.
    """
    for turn in range(4):
        for index in range(len(items)):
            max_count = np.int64(_MAX_NEIGHBORS * weights[index])
            start, stop = get_last_neighbor_range(graph.item_users, np.int64(items[index]), max_count)
            weight = weights[index] / (stop - start + _SMOOTHING_NEIGHBORS)
            for position in range(
                stop - 1 - turn * (stop - start) // 4, stop - 1 - (turn + 1) * (stop - start) // 4, -1
            ):
                entry = graph.item_users.entries[position]
                relevance = compute_relevance(graph.transform, entry.value)
                if entry.neighbor != user and relevance > 0:
                    prefetch(graph.user_items.spans, np.int64(entry.neighbor))
                    neighbor = get_or_insert(neighbors, np.int64(entry.neighbor))
                    if not neighbors.sums[_SIMILARITY, neighbor]:
                        neighbors.sums[_RECENT_INDEX, neighbor] = index
                    neighbors.sums[_SIMILARITY, neighbor] += weight * relevance


@inline_kernel
def _score_history(graph: _Graph, index: int, workspace: _Workspace) -> int:
    """Add the last items of the neighbor at `index` to every channel, and return how many were read."""
    neighbor, similarity = np.int64(workspace.neighbors.keys[index]), workspace.neighbors.sums[_SIMILARITY, index]
    cause_column = np.uint64(_CHANNEL_COUNT + workspace.neighbors.sums[_RECENT_INDEX, index])
    entries, query_weights, buffer = graph.user_items.entries, workspace.query_weights, workspace.item_scores
    start, stop = get_last_neighbor_range(graph.user_items, neighbor, np.int64(_MAX_ENTRIES_PER_NEIGHBOR))
    shared_weight, shared_count, backward_weight = np.float32(1e-9), np.float32(0), np.float32(0)
    for distance in range(1, stop - start + 1):
        slot, offset = get_item_slot(buffer, entries[np.uint64(stop - distance)].neighbor), stop - start - distance
        workspace.history_slots[np.uint64(offset)], workspace.backward_weights[np.uint64(offset)] = (
            slot,
            backward_weight,
        )
        weight = query_weights[min(slot, np.uint64(_OTHER_SLOT))]
        shared_weight, shared_count = shared_weight + weight, shared_count + np.float32(weight > 0)
        backward_weight = backward_weight * _DISTANCE_DECAY + weight
    degree = np.float32(graph.user_items.spans[neighbor].size)
    walk_score = similarity / (degree + np.float32(1))
    session_score = similarity * max(shared_count, np.float32(1)) ** 2 / np.sqrt(degree + np.float32(3))
    unordered_scores = (
        load_vector(_UNIT_VECTORS[RANDOM_WALK], 0) + load_vector(_UNIT_VECTORS[cause_column], 0)
    ) * walk_score + load_vector(_UNIT_VECTORS[SESSION_NEIGHBORS], 0) * session_score
    forward_scores = load_vector(_UNIT_VECTORS[SEQUENTIAL_RULES], 0) * (similarity / shared_weight)
    backward_scores = load_vector(_UNIT_VECTORS[CO_VISITATION], 0) * (similarity / shared_weight)
    forward_weight = np.float32(0)
    for offset in range(stop - start):
        slot = np.uint64(workspace.history_slots[offset])
        scores, relevance = (
            buffer.scores[slot],
            compute_relevance(graph.transform, entries[np.uint64(start + offset)].value),
        )
        increments = (
            unordered_scores + forward_scores * forward_weight + backward_scores * workspace.backward_weights[offset]
        )
        store_vector(scores, 0, load_vector(scores, 0) + increments * relevance)
        forward_weight = forward_weight * _DISTANCE_DECAY + query_weights[min(slot, np.uint64(_OTHER_SLOT))]
    return stop - start


@kernel
def _retrieve_items(
    graph: _Graph,
    users: IndexArray,
    masks: ItemMasks,
    recent: RecentItems,
    workspace: _Workspace,
    result: SourceResult,
) -> None:
    neighbors = workspace.neighbors
    for row in range(len(users)):
        user, recent_items, weights = np.int64(users[row]), recent.items[row], recent.weights[row]
        if recent_items[0] < 0:
            continue
        workspace.query_weights[:] = 0
        for index in range(len(recent_items)):
            if recent_items[index] >= 0:
                workspace.query_weights[get_item_slot(workspace.item_scores, recent_items[index])] += weights[index]
        _find_neighbors(graph, user, recent_items, weights, neighbors)
        entry_count = 0
        for index in range(neighbors.size[0]):
            upcoming = np.int64(neighbors.keys[min(index + _PREFETCH_DISTANCE, neighbors.size[0] - 1)])
            prefetch_last_entries(graph.user_items, upcoming, np.int64(_MAX_ENTRIES_PER_NEIGHBOR))
            entry_count += _score_history(graph, index, workspace)
            if entry_count >= _ENTRY_BUDGET:
                break
        emit_top_items(workspace.item_scores, graph.exclusions, user, masks, 0.0, row, recent_items, result)
        clear_accumulator(neighbors)

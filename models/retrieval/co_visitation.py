"""Items that other users liked shortly before or after the seed items. It is computed from the store at query time."""

import numpy as np

from ..component import ComponentSet
from ..feedback.recent_items import MAX_RECENT_ITEMS, RecentItems
from ..feedback.relevance import RelevanceTransform, compute_relevance
from ..feedback.seeds import get_seed_items
from ..model import Model
from ..numeric.arrays import IndexArray
from ..numeric.item_masks import ItemMasks
from ..numeric.jit import inline_kernel, kernel
from ..query import Query
from ..state.adjacency import Adjacency, get_last_neighbor_range
from ..state.edge_table import EdgeTableView, find_edge_row
from .item_scores import ItemScores, emit_top_items, get_item_slot
from .source import ItemSource, SourceResult, create_source_result

FOLLOWING_ITEMS, NEARBY_ITEMS = range(2)
"""The channels: items that follow a seed, weighted by distance; items on either side of it."""
_CHANNEL_COUNT = 2

MIN_SUPPORT = 2
"""This many users must like both an item and one seed, so that a list never discloses one user's history."""
_MAX_USERS = 512
_WINDOW_RADIUS = 32
_HALF_WEIGHT_USER_COUNT = 64
"""A user counts half if this many others have rated the seed since."""
_SMOOTHING_WEIGHT = 10.0


class CoVisitationSource(ItemSource):
    name = "co_visitation"
    quota = 96

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self._item_scores = ItemScores.empty(_MAX_USERS * (2 * _WINDOW_RADIUS + 1), _CHANNEL_COUNT)

    def retrieve(self, query: Query) -> SourceResult:
        store, scale = self.model.store, self.model.scale
        self._item_scores = self._item_scores.ensure_capacity(len(store.items))
        recent = get_seed_items(query, store.ratings.view)
        result = create_source_result(len(query.users), self.quota, _CHANNEL_COUNT)
        exclusions, transform = store.feedback.exclusion_tables[0].by_source, RelevanceTransform.from_scale(scale)
        lists, threshold = (query.users, query.masks, recent), float(self.model.positive_threshold)
        _retrieve_items(store.ratings.view, exclusions, transform, threshold, *lists, self._item_scores, result)
        return result


@inline_kernel
def _score_window(
    ratings: EdgeTableView,
    transform: RelevanceTransform,
    min_supporting_rating: float,
    user: int,
    seed: int,
    seed_index: int,
    weight: float,
    buffer: ItemScores,
) -> None:
    """Add the items around `seed` in the history of `user`."""
    span = ratings.by_source.spans[user]
    center = np.int64(ratings.adjacency_offsets[find_edge_row(ratings, user, seed), 0])
    start, stop = max(center - _WINDOW_RADIUS, 0), min(center + _WINDOW_RADIUS + 1, span.size)
    nearby_weight = weight / np.sqrt(np.float32(stop - start))
    for offset in range(start, stop):
        entry = ratings.by_source.entries[span.start + offset]
        relevance = compute_relevance(transform, entry.value)
        if relevance > 0 and offset != center:
            scores = buffer.scores[get_item_slot(buffer, entry.neighbor)]
            scores[FOLLOWING_ITEMS] += relevance * weight / (offset - center) if offset > center else 0
            scores[NEARBY_ITEMS] += relevance * nearby_weight
            scores[_CHANNEL_COUNT + seed_index] += entry.value >= min_supporting_rating


@kernel
def _retrieve_items(
    ratings: EdgeTableView,
    exclusions: Adjacency,
    transform: RelevanceTransform,
    positive_threshold: float,
    users: IndexArray,
    masks: ItemMasks,
    recent: RecentItems,
    buffer: ItemScores,
    result: SourceResult,
) -> None:
    for row in range(len(users)):
        for index in range(MAX_RECENT_ITEMS):
            seed, weight = np.int64(recent.items[row, index]), recent.weights[row, index]
            start, stop = get_last_neighbor_range(ratings.by_target, seed, np.int64(_MAX_USERS * weight))
            for position in range(start, stop):
                entry = ratings.by_target.entries[position]
                user_weight = compute_relevance(transform, entry.value) / np.float32(
                    1 + (stop - position) / _HALF_WEIGHT_USER_COUNT
                )
                if user_weight > 0:
                    min_rating, rater = (
                        positive_threshold if entry.value >= positive_threshold else np.inf,
                        entry.neighbor,
                    )
                    _score_window(ratings, transform, min_rating, np.int64(rater), seed, index, user_weight, buffer)
        for slot in range(1, buffer.size[0]):
            supports = buffer.scores[slot, _CHANNEL_COUNT:]
            if supports[supports.argmax()] < MIN_SUPPORT:  # `max` would allocate
                buffer.scores[slot, :_CHANNEL_COUNT] = 0
        user = np.int64(users[row])
        emit_top_items(buffer, exclusions, user, masks, _SMOOTHING_WEIGHT, row, recent.items[row], result)

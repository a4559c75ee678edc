"""Gives a few positions of each list to new items that suit its user, chosen by Thompson sampling.

An item's draw is affinity² × θ, where θ is sampled from its posterior in `NewItemPool`. The random numbers are
hashes of the user's id, the item's id and the time window, so a list is stable within a window and replicas agree.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..component import ComponentSet
from ..features.extractor import FeatureBatch
from ..feedback.recent_items import get_recent_items
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.hashing import hash_to_uniform
from ..numeric.item_masks import is_allowed
from ..numeric.jit import inline_kernel, kernel
from ..popularity.new_item_pool import MIN_QUALITY, Evidence, NewItemPool, get_posterior, hash_ids
from ..retrieval.eligibility import EligibilityFilter, is_eligible
from ..retrieval.item_scores import get_item_slot
from ..retrieval.new_items import (
    IS_INTEREST,
    AffinityBuffer,
    NewItemIndex,
    UserContent,
    clear_affinities,
    compute_affinities,
    has_shared_labels,
)
from ..similarity.item_content import ItemContent
from ..state.interaction_table import InteractionTableView, count_occasions
from .ranked_lists import NO_CAUSE, RankedLists
from .reasons import Reason
from .reranker import RerankingStep

TOP_POSITION_COUNT = 10
"""The explored items follow this many positions, except that the first of them may take the last one."""
PROMOTED_LIST_FRACTION = 0.1
"""It does so in this fraction of the lists, and wherever it matches a stated interest."""
MIN_AFFINITY = 0.2
MAX_IMPRESSIONS_PER_USER = 3


class _Context(NamedTuple):
    evidence: Evidence
    eligibility: EligibilityFilter
    interactions: InteractionTableView
    type_weights: Float32Array
    positions: IndexArray  # ascending


class Exploration(RerankingStep):
    """The default list, which unknown users share, and a ranking of the caller's candidates are left unchanged."""

    required_components = (NewItemPool, ItemContent)

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        top_k, self._index, self._buffer = model.settings.top_k, NewItemIndex(), AffinityBuffer.empty()
        count, first_position = math.floor(model.settings.exploration * top_k + 0.5), min(top_k, TOP_POSITION_COUNT)
        spacing = max((top_k - first_position) // max(count, 1), 1)
        self._positions = first_position + spacing * np.arange(count, dtype=np.int32)

    def edit_lists(self, batch: FeatureBatch, lists: RankedLists) -> None:
        model, store, pool = self.model, self.model.store, self.components[NewItemPool]
        if not len(pool.items) or not len(self._positions) or batch.query.ranks_only_extra_items:
            return
        if lists.items.shape[1] < self._positions[0] or lists.users.max() < 0:
            return
        self._index.update(store, self.components[ItemContent], pool)
        recent = get_recent_items(store.ratings.view, model.scale, lists.users, batch.query.seeds)
        users = self._index.describe_users(recent)
        self._buffer = self._buffer.ensure_capacity(len(store.items))
        feedback = store.feedback.interactions.view, store.feedback.type_weights.weights
        context = _Context(pool.get_evidence(), model.eligibility, *feedback, self._positions)
        seeds = hash_ids(store.users.ids, lists.users, pool.window ^ model.settings.seed)
        _explore_lists(context, users, seeds, self._buffer, lists)


@inline_kernel
def _sample_quality(evidence: Evidence, item: int, seed: int, item_hash: int) -> float:
    """Sample the item's posterior by the Wilson-Hilferty transform. Return 0 if the item has been dropped."""
    shape, rate = get_posterior(evidence, item)
    # The sum of three uniform numbers has unit variance, and is close to normal.
    normal = hash_to_uniform(seed, item_hash) + hash_to_uniform(item_hash, seed) + hash_to_uniform(~seed, item_hash)
    cube_root = 1 - 1 / (9 * shape) + normal / math.sqrt(9 * shape)
    return shape / rate * cube_root**3 if shape / rate >= MIN_QUALITY else 0.0


@kernel
def _pop_best_slot(context: _Context, buffer: AffinityBuffer, lists: RankedLists, row: int, position: int) -> int:
    """Return the slot with the highest draw whose item the user may get and that is not before `position`, or 0."""
    user, draws = np.int64(lists.users[row]), buffer.items.totals[: buffer.items.size[0]]
    for _ in range(len(draws)):
        slot = np.int64(draws.argmax())
        if draws[slot] <= 0:
            break
        item, draws[slot] = np.int64(buffer.items.items[slot]), 0
        is_listed = False
        for index in range(min(position, lists.size[row])):
            is_listed |= lists.items[row, index] == item
        if (
            not is_listed
            and is_eligible(context.eligibility, user, item)
            and count_occasions(context.interactions, context.type_weights, lists.users[row : row + 1], item, 0.0)
            < MAX_IMPRESSIONS_PER_USER
        ):
            return slot
    return 0


@kernel
def _insert_item(lists: RankedLists, row: int, position: int, item: int) -> None:
    """Move or insert `item` at `position`, which must be positive and used. A full list loses its last item."""
    items, scores, reasons, causes = lists.items[row], lists.scores[row], lists.reasons[row], lists.causes[row]
    score, end = (scores[position - 1] + scores[position]) / 2, position
    while end < min(lists.size[row], len(items) - 1) and items[end] != item:
        end += 1
    lists.size[row] = max(lists.size[row], end + 1)
    for index in range(end, position, -1):
        items[index], scores[index] = items[index - 1], scores[index - 1]
        reasons[index], causes[index] = reasons[index - 1], causes[index - 1]
    items[position], scores[position], reasons[position], causes[position] = item, score, Reason.EXPLORE.value, NO_CAUSE


@kernel
def _explore_lists(
    context: _Context, users: UserContent, seeds: NDArray[np.int64], buffer: AffinityBuffer, lists: RankedLists
) -> None:
    candidates, pool = buffer.items, users.pool
    for row in range(len(lists.users)):
        user, seed = np.int64(lists.users[row]), seeds[row]
        if user < 0 or lists.size[row] < context.positions[0]:
            continue
        has_interests = compute_affinities(users, row, user, buffer)
        lottery = (hash_to_uniform(seed, 0) + 1) / (2 * PROMOTED_LIST_FRACTION)
        if lottery < 1:  # so that an item whose content matches nobody is explored too
            random_slot = get_item_slot(candidates, pool.items[np.int64(lottery * len(pool.items))])
            candidates.totals[random_slot] = max(candidates.totals[random_slot], MIN_AFFINITY)
        for slot in range(1, candidates.size[0]):
            item, affinity, draw = np.int64(candidates.items[slot]), candidates.totals[slot], 0.0
            if affinity >= np.float32(MIN_AFFINITY) and is_allowed(lists.masks, row, item):
                draw = affinity**2 * _sample_quality(context.evidence, item, seed, pool.item_hashes[item])
            candidates.totals[slot] = draw
        for index in range(len(context.positions)):
            position = np.int64(context.positions[index])
            slot = _pop_best_slot(context, buffer, lists, row, position)
            if not slot:
                break
            item = np.int64(candidates.items[slot])
            # The item that it would displace may be one of those that calibrate the top positions.
            is_promoted = candidates.scores[slot, IS_INTEREST] > 0 if has_interests else lottery < 1
            if not index and position > 1 and is_promoted and has_shared_labels(users, row, item, buffer):
                position -= 1
            if position >= lists.size[row]:
                break
            _insert_item(lists, row, position, item)
        clear_affinities(buffer)

"""Accumulates item scores in several channels for one list, and emits the best items as proposals."""

from typing import NamedTuple

import numpy as np

from ..feedback.recent_items import MAX_RECENT_ITEMS
from ..numeric.arrays import Float32Array, IndexArray, ensure_capacity
from ..numeric.item_masks import ItemMasks, get_bitset_index, is_allowed
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import VECTOR_WIDTH, load_vector, mask_range, reduce_sum, store_vector
from ..numeric.top_k import mask_top_k
from ..state.adjacency import Adjacency, get_last_neighbor_range
from .source import SourceResult

_MAX_EXCLUSIONS_SCANNED = 256
_ZEROS = np.zeros(VECTOR_WIDTH, np.float32)


class ItemScores(NamedTuple):
    """Scratch arrays for one thread. Slot 0 is never emitted, so it absorbs the scores of excluded items."""

    slots: np.ndarray  # uint16 by item: its slot + 1, or 0
    items: IndexArray  # by slot
    scores: Float32Array  # (slots, VECTOR_WIDTH): the channels, and then each recent item's contribution
    totals: Float32Array  # by slot
    size: np.ndarray  # (1,): the number of used slots

    @classmethod
    def empty(cls, capacity: int, channel_count: int) -> ItemScores:
        """`capacity` is the maximum number of distinct items per list, which must be below 2¹⁶ - 2."""
        assert channel_count + MAX_RECENT_ITEMS <= VECTOR_WIDTH
        items = np.zeros(capacity + 2, np.int32)
        scores = np.zeros((capacity + 2, VECTOR_WIDTH), np.float32)
        return cls(np.zeros(0, np.uint16), items, scores, np.zeros(capacity + 2, np.float32), np.ones(1, np.int64))

    def ensure_capacity(self, item_count: int) -> ItemScores:
        return self._replace(slots=ensure_capacity(self.slots, item_count))


@inline_kernel
def get_item_slot(buffer: ItemScores, item: int) -> int:
    """Return the row of `buffer.scores` for `item`, adding it if necessary. It has no branch to mispredict."""
    stored, size = np.int64(buffer.slots[np.uint32(item)]), buffer.size[0]
    slot = stored - 1 if stored else size
    buffer.items[np.uint64(size)], buffer.slots[np.uint32(item)], buffer.size[0] = item, slot + 1, size + (stored == 0)
    return np.uint64(slot)


@kernel
def emit_top_items(
    buffer: ItemScores,
    exclusions: Adjacency,
    user: int,
    masks: ItemMasks,
    smoothing: float,
    row: int,
    recent_items: IndexArray,
    result: SourceResult,
) -> None:
    """Write the items with the highest summed shares to row `row` of `result`, and clear `buffer`.

    Args:
        buffer: The accumulated scores.
        exclusions: The items of each user that must not be proposed.
        user: The user of the list.
        masks: The items that each list may contain.
        smoothing: Added to each channel's total before its scores are divided by it.
        row: The row of the list.
        recent_items: The items to which the contributions in `buffer` refer.
        result: The output.
    """
    size, scores, totals = buffer.size[0], buffer.scores, buffer.totals
    items, shares, causes = result
    start, stop = get_last_neighbor_range(exclusions, user, np.int64(_MAX_EXCLUSIONS_SCANNED))
    for position in range(start, stop):
        scores[max(np.int64(buffer.slots[exclusions.entries[position].neighbor]) - 1, 0)] = 0
    sums = zeros = load_vector(_ZEROS, 0)
    for slot in range(1, size):
        sums = sums + load_vector(scores[np.uint64(slot)], 0)
    inverse_sums = scores[0]
    store_vector(inverse_sums, 0, sums)
    for channel in range(len(shares)):
        inverse_sums[channel] = 1 / (inverse_sums[channel] + smoothing + 1e-12)
    channel_weights, totals[0] = mask_range(load_vector(inverse_sums, 0), 0, len(shares)), 0
    for slot in range(1, size):
        totals[np.uint64(slot)] = reduce_sum(load_vector(scores[np.uint64(slot)], 0) * channel_weights)
    for slot in range(1, size if get_bitset_index(masks, row) >= 0 else 0):
        totals[slot] *= is_allowed(masks, row, buffer.items[slot])
    mask_top_k(totals[:size], np.int64(items.shape[1]))
    column = 0
    for slot in range(1, size):
        if totals[slot] > 0:
            items[row, column] = buffer.items[slot]
            for channel in range(len(shares)):
                shares[channel, row, column] = scores[slot, channel] * inverse_sums[channel]
            contributions, best_index = scores[slot, len(shares) :], 0
            for index in range(1, len(recent_items)):
                best_index = index if contributions[index] > contributions[best_index] else best_index
            causes[row, column] = recent_items[best_index]
            column += 1
        buffer.slots[np.uint32(buffer.items[slot])] = 0
        store_vector(scores[np.uint64(slot)], 0, zeros)
    store_vector(inverse_sums, 0, zeros)
    buffer.size[0] = 1

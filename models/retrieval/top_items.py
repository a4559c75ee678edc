"""Selects the exact top items of the whole catalog for each list, however narrow its mask is."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray
from ..numeric.item_masks import WORD_BITS, ItemMasks, get_bitset_index, is_allowed
from ..numeric.jit import inline_kernel, kernel
from .eligibility import EligibilityFilter, is_eligible

_ALL_BITS = np.uint64(2**WORD_BITS - 1)


def select_top_items(
    scores: NDArray[Any],
    leading_items: IndexArray,
    eligibility: EligibilityFilter,
    users: IndexArray,
    masks: ItemMasks,
    count: int,
) -> IndexArray:
    """Return each user's `count` eligible and allowed items with the highest `scores`, best first.

    Args:
        scores: One non-negative score for each item. The lower index wins a tie.
        leading_items: The first available items in that order. A list that they fill needs no scan of the catalog.
            If they are in another order, so is such a list.
        eligibility: The current filter.
        users: The user of each list.
        masks: The items that each list may contain.
        count: The length of each list.

    Returns:
        An array with the shape (lists, count), padded with -1.
    """
    top_items = np.full((len(users), count), -1, np.int32)
    if scores.dtype == np.float32:  # the bit patterns have the same order, and need no second version of the kernel
        scores = scores.view(np.int32)
    _select_top_items(scores, leading_items, eligibility, users, masks, top_items)
    return top_items


@inline_kernel
def _is_outranked(scores: NDArray[Any], item: int, other: int) -> bool:
    return scores[item] < scores[other] or (scores[item] == scores[other] and item > other)


@kernel
def _sift_down(scores: NDArray[Any], heap: IndexArray, index: int, size: int) -> None:
    """Restore `heap[:size]` below `index`. Its root is the lowest ranked item."""
    item = heap[index]
    while 2 * index + 1 < size:
        child = 2 * index + 1
        if child + 1 < size and _is_outranked(scores, heap[child + 1], heap[child]):
            child += 1
        if not _is_outranked(scores, heap[child], item):
            break
        heap[index], index = heap[child], child
    heap[index] = item


@kernel
def _build_heap(scores: NDArray[Any], heap: IndexArray, size: int) -> None:
    for index in range(size // 2 - 1, -1, -1):
        _sift_down(scores, heap, index, size)


@kernel
def _scan_catalog(
    scores: NDArray[Any], eligibility: EligibilityFilter, user: int, masks: ItemMasks, row: int, heap: IndexArray
) -> None:
    """Fill `heap` with the result for list `row`. Only the items that its mask allows are visited."""
    bitset_index, size = get_bitset_index(masks, row), np.int64(0)
    for first_item in range(0, len(scores), WORD_BITS):
        word = masks.bitsets[bitset_index, first_item // WORD_BITS] if bitset_index >= 0 else _ALL_BITS
        while word:
            item = first_item + np.int64(trailing_zeros(word))
            word &= word - np.uint64(1)
            if item >= len(scores):
                break
            if (size == len(heap) and scores[item] <= scores[heap[0]]) or not is_eligible(eligibility, user, item):
                continue
            if size == len(heap):
                heap[0] = item
                _sift_down(scores, heap, np.int64(0), size)
            else:
                heap[size] = item
                size += 1
                _build_heap(scores, heap, size if size == len(heap) else np.int64(0))
    _build_heap(scores, heap, size)
    for end in range(size - 1, 0, -1):
        heap[0], heap[end] = heap[end], heap[0]
        _sift_down(scores, heap, np.int64(0), end)


@kernel
def _select_top_items(
    scores: NDArray[Any],
    leading_items: IndexArray,
    eligibility: EligibilityFilter,
    users: IndexArray,
    masks: ItemMasks,
    top_items: IndexArray,
) -> None:
    for row in range(len(users)):
        user, items, size = np.int64(users[row]), top_items[row], 0
        for item in leading_items:
            if size < len(items) and is_allowed(masks, row, item) and is_eligible(eligibility, user, np.int64(item)):
                items[size] = item
                size += 1
        if size < len(items):
            items[:size] = -1
            _scan_catalog(scores, eligibility, user, masks, row, items)

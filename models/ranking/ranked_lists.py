"""Top-k lists for a batch of users, and the kernels that fill them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.item_masks import NO_MASKS, ItemMasks, is_allowed
from ..numeric.jit import inline_kernel, kernel
from ..retrieval.eligibility import EligibilityFilter, is_eligible

UNKNOWN_USER = -1
"""The index of a user without events. That user's list is the default list."""
NO_CAUSE = -1
_SCORE_STEP = np.float32(0.01)


class RankedLists(NamedTuple):
    """Row `n` holds the best `size[n]` items for `users[n]`, in descending order of score."""

    users: IndexArray  # (lists,)
    size: IndexArray  # (lists,)
    items: IndexArray  # (lists, k), padded with -1
    scores: Float32Array  # (lists, k)
    reasons: NDArray[np.uint8]  # (lists, k): `Reason` values
    causes: IndexArray  # (lists, k): the user's item or the seed to which the reason refers, or `NO_CAUSE`
    masks: ItemMasks  # the kernels of this module add only the items that these allow

    @classmethod
    def empty(cls, users: IndexArray, k: int, masks: ItemMasks = NO_MASKS) -> RankedLists:
        shape = len(users), k
        items, causes = np.full((2, *shape), -1, np.int32)
        scores, reasons = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
        return cls(users, np.zeros(len(users), np.int32), items, scores, reasons, causes, masks)

    def take(self, rows: NDArray[Any] | slice) -> RankedLists:
        """Return the lists in `rows`: a view for a slice, and a copy otherwise."""
        columns = self.items[rows], self.scores[rows], self.reasons[rows], self.causes[rows]
        return RankedLists(self.users[rows], self.size[rows], *columns, self.masks.take(rows))


@inline_kernel
def _is_ranked_before(lists: RankedLists, row: int, index: int, item: int, score: float) -> bool:
    return score > lists.scores[row, index] or (score == lists.scores[row, index] and item < lists.items[row, index])


@inline_kernel
def qualifies_for_top_k(lists: RankedLists, row: int, item: int, score: float) -> bool:
    """Return whether list `row` allows `item`, and has room or a lower last item. It is cheaper than `is_eligible`."""
    last_index = lists.items.shape[1] - 1
    is_high_enough = lists.size[row] <= last_index or _is_ranked_before(lists, row, last_index, item, score)
    return is_high_enough and is_allowed(lists.masks, row, item)


@inline_kernel
def insert_item(lists: RankedLists, row: int, item: int, score: float, reason: int) -> int:
    """Insert an `item` that `qualifies_for_top_k` into list `row`, and return its index there.

    `score` must be a float32. Ties go to the lower item index. `lists.causes` must not be set yet.
    """
    items, scores, reasons = lists.items, lists.scores, lists.reasons
    index = min(lists.size[row], items.shape[1] - 1)
    lists.size[row] = index + 1
    while index and _is_ranked_before(lists, row, index - 1, item, score):
        items[row, index], scores[row, index] = items[row, index - 1], scores[row, index - 1]
        reasons[row, index] = reasons[row, index - 1]
        index -= 1
    items[row, index], scores[row, index], reasons[row, index] = item, score, reason
    return index


@inline_kernel
def append_item(lists: RankedLists, row: int, item: int, reason: int) -> None:
    """Append `item` to list `row`, which has room, with a score just below the previous one."""
    size = lists.size[row]
    previous_score = lists.scores[row, size - 1] if size else np.float32(1)
    lists.items[row, size], lists.reasons[row, size], lists.size[row] = item, reason, size + 1
    lists.scores[row, size] = previous_score - _SCORE_STEP * max(abs(previous_score), np.float32(0.1))


@kernel
def append_fallback_items(
    lists: RankedLists, row: int, eligibility: EligibilityFilter, fallback_items: IndexArray, reason: int
) -> None:
    """Fill list `row` with the eligible `fallback_items` that it lacks, in their order. Padding of -1 ends them."""
    ranked_count, user = lists.size[row], np.int64(lists.users[row])
    for item in fallback_items:
        if item < 0 or lists.size[row] == lists.items.shape[1]:
            break
        if is_allowed(lists.masks, row, item):
            can_append = is_eligible(eligibility, user, np.int64(item))
            for index in range(ranked_count):
                can_append &= lists.items[row, index] != item
            if can_append:
                append_item(lists, row, item, reason)


@kernel
def remove_masked_items(lists: RankedLists) -> None:
    """Remove the items that `lists.masks` do not allow."""
    for row in range(len(lists.users)):
        size = 0
        for index in range(lists.size[row]):
            if is_allowed(lists.masks, row, lists.items[row, index]):
                lists.items[row, size], lists.causes[row, size] = lists.items[row, index], lists.causes[row, index]
                lists.scores[row, size], lists.reasons[row, size] = lists.scores[row, index], lists.reasons[row, index]
                size += 1
        lists.items[row, size:], lists.causes[row, size:], lists.size[row] = -1, NO_CAUSE, size

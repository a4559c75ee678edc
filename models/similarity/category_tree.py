"""The tree of the categories on the items' paths, as flat arrays with a hash index on the category codes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray, ensure_capacity
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedView
from ..state.profile_table import PATH_END

NO_CATEGORY = -1
"""The parent of a root, and the terminator of each path."""

_MIN_CAPACITY = 64
_KNOWN_COUNT, _USED_COUNT = range(2)


class CategoryTree(NamedTuple):
    """Categories are indexed in order of first occurrence. A category is in use while it is on some item's path."""

    slots: IndexArray  # open addressing, at most half full: a category + 1, or 0
    codes: NDArray[np.int64]  # by category: its code from `encode_categories`
    parents: IndexArray
    path_counts: IndexArray  # by category: the number of item paths through it
    child_counts: IndexArray  # by category: the number of its children that are in use
    totals: NDArray[np.int64]  # (2,): the number of known categories, and of those in use

    @classmethod
    def empty(cls) -> CategoryTree:
        slots, parents, path_counts, child_counts = np.zeros((4, 0), np.int32)
        return cls(slots, np.zeros(0, np.int64), parents, path_counts, child_counts, np.zeros(2, np.int64))

    @property
    def capacity(self) -> int:
        """An upper bound of the category indices."""
        return len(self.codes)

    @property
    def used_count(self) -> int:
        return int(self.totals[_USED_COUNT])

    def insert_paths(self, code_rows: RaggedView) -> tuple[CategoryTree, RaggedView]:
        """Assign indices to the categories in `code_rows`, whose rows are results of `encode_categories`.

        Returns:
            This tree or a larger copy, and for each row its paths from leaf to root, each ending in `NO_CATEGORY`.
        """
        tree, row = self, 0
        paths = RaggedView.from_sizes(code_rows.size, np.empty(code_rows.size.sum(), np.int32))
        while (row := _insert_paths(tree, code_rows, row, paths)) < len(code_rows.size):
            tree = tree._grow_capacity()
        return tree, paths

    def _grow_capacity(self) -> CategoryTree:
        capacity = max(2 * self.capacity, _MIN_CAPACITY)
        tree = CategoryTree(
            np.zeros(2 * capacity, np.int32),
            ensure_capacity(self.codes, capacity),
            ensure_capacity(self.parents, capacity),
            ensure_capacity(self.path_counts, capacity),
            ensure_capacity(self.child_counts, capacity),
            self.totals,
        )
        _rehash_codes(tree)
        return tree


@inline_kernel
def _find_slot(tree: CategoryTree, code: int) -> int:
    """Return the slot of `code`, or the empty slot in which to insert it. A code is a hash whose low bit is set."""
    mask = len(tree.slots) - 1
    slot = code >> 1 & mask
    while tree.slots[slot] and tree.codes[tree.slots[slot] - 1] != code:
        slot = slot + 1 & mask
    return slot


@kernel
def find_used_category(tree: CategoryTree, code: int) -> int:
    """Return the category of `code`, or `NO_CATEGORY` if it is on no item's path."""
    category = np.int64(tree.slots[_find_slot(tree, code)]) - 1 if len(tree.slots) else NO_CATEGORY
    return category if category != NO_CATEGORY and tree.path_counts[category] else NO_CATEGORY


@kernel
def update_path_counts(tree: CategoryTree, categories: IndexArray, sign: int) -> bool:
    """Add `sign` (1 or -1) to the path counts of `categories`. Return whether any category came into or out of use."""
    has_changed = False
    for category in categories:
        if category == NO_CATEGORY:
            continue
        tree.path_counts[category] += sign
        if tree.path_counts[category] == (sign > 0):
            has_changed = True
            tree.totals[_USED_COUNT] += sign
            if tree.parents[category] != NO_CATEGORY:
                tree.child_counts[tree.parents[category]] += sign
    return has_changed


@inline_kernel
def get_used_category_count(tree: CategoryTree) -> int:
    """Return `tree.used_count`, in a kernel."""
    return np.int64(tree.totals[_USED_COUNT])


@kernel
def _rehash_codes(tree: CategoryTree) -> None:
    for category in range(tree.totals[_KNOWN_COUNT]):
        tree.slots[_find_slot(tree, tree.codes[category])] = category + 1


@kernel
def _insert_paths(tree: CategoryTree, code_rows: RaggedView, first_row: int, paths: RaggedView) -> int:
    """Fill `paths` from `first_row` on. Return the row for which `tree` may be too small, or else the row count."""
    for row in range(first_row, len(code_rows.size)):
        if tree.totals[_KNOWN_COUNT] + code_rows.size[row] > len(tree.codes):
            return row
        codes = code_rows.values[code_rows.start[row] : code_rows.start[row] + code_rows.size[row]]
        output, path_start, category = paths.values[paths.start[row] :], 0, NO_CATEGORY
        for index, code in enumerate(codes):
            if code == PATH_END:
                for output_index in range(path_start, index):
                    output[output_index], category = category, tree.parents[category]
                output[index], path_start, category = NO_CATEGORY, index + 1, NO_CATEGORY
                continue
            slot = _find_slot(tree, code)
            if not tree.slots[slot]:
                new_category = tree.totals[_KNOWN_COUNT]
                tree.codes[new_category], tree.parents[new_category] = code, category
                tree.slots[slot] = tree.totals[_KNOWN_COUNT] = new_category + 1
            category = tree.slots[slot] - 1
    return len(code_rows.size)

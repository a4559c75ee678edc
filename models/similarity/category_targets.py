"""The categories to which a list is calibrated: those that all of the user's likes share, and their interests."""

import numpy as np

from ..model import Model
from ..numeric.arrays import IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedView
from ..query import Histories, Query
from ..state.adjacency import get_last_neighbor_range
from ..state.profile_table import PATH_END
from .category_tree import NO_CATEGORY, find_used_category
from .category_vectors import CategoryIndexView

MAX_SHARED_CATEGORIES, MAX_INTERESTS = 3, 5
_MIN_LIKES, _MAX_LIKES = 3, 32
_MAX_HISTORY_LENGTH = 512
_MAX_ENTRIES_COMPARED = 64


def find_category_targets(model: Model, index: CategoryIndexView, query: Query) -> IndexArray:
    """Return the categories of each list, with the shape (lists, MAX_SHARED_CATEGORIES + MAX_INTERESTS).

    The shared categories come first, in ascending order of size. Both parts are padded with `NO_CATEGORY`.
    With at least `_MIN_LIKES` seeds, the user's other likes are ignored.
    """
    targets = np.full((len(query.users), MAX_SHARED_CATEGORIES + MAX_INTERESTS), NO_CATEGORY, np.int32)
    if index.tree.used_count and model.settings.personalization:
        histories, shared = (
            query.get_histories(model.store.ratings.by_source),
            np.empty(_MAX_ENTRIES_COMPARED, np.int32),
        )
        _find_targets(index, query.users, histories, query.seeds.size, model.positive_threshold, shared, targets)
    return targets


@inline_kernel
def is_in_category(paths: RaggedView, item: int, category: int) -> bool:
    """Return whether `category`, which is not `NO_CATEGORY`, is on one of the `paths` of `item`."""
    is_found = False
    for position in range(paths.start[item], paths.start[item] + paths.size[item]):
        is_found |= paths.values[np.uint64(position)] == category
    return is_found


@kernel
def write_interest_categories(index: CategoryIndexView, user: int, categories: IndexArray) -> int:
    """Write the deepest used category of each interest of `user` to `categories` until it is full. Return the count."""
    if user < 0:
        return 0
    start, category, count = index.interests.start[user], np.int64(NO_CATEGORY), 0
    for code in index.interests.values[start : start + index.interests.size[user]]:
        if code != PATH_END:
            child = np.int64(find_used_category(index.tree, code))
            category = category if child == NO_CATEGORY else child
        elif category != NO_CATEGORY and count < len(categories):
            categories[count], category = category, np.int64(NO_CATEGORY)
            count += 1
    return count


@inline_kernel
def _intersect_likes(
    paths: RaggedView, histories: Histories, row: int, max_count: int, positive_threshold: float, shared: IndexArray
) -> tuple[int, int]:
    """Write the categories of every recent like to `shared`. Return their count, and the number of likes read."""
    start, stop = get_last_neighbor_range(histories.ratings, np.int64(histories.keys[row]), max_count)
    shared_count = like_count = 0
    for position in range(stop - 1, start - 1, -1):
        rating = histories.ratings.entries[position]
        if rating.value < positive_threshold:
            continue
        if not like_count:
            first_entry, shared_count = paths.start[rating.neighbor], min(paths.size[rating.neighbor], len(shared))
            for entry in range(shared_count):
                shared[entry] = paths.values[first_entry + entry]
        previous_count, shared_count, like_count = shared_count, 0, like_count + 1
        for category in shared[:previous_count]:
            shared[shared_count] = category
            shared_count += category != NO_CATEGORY and is_in_category(paths, rating.neighbor, category)
        if not shared_count or like_count == _MAX_LIKES:
            break
    return shared_count, like_count


@kernel
def _find_targets(
    index: CategoryIndexView,
    users: IndexArray,
    histories: Histories,
    seed_counts: IndexArray,
    positive_threshold: float,
    shared: IndexArray,
    targets: IndexArray,
) -> None:
    """`shared` is a scratch array. A category that has no items besides the likes is skipped."""
    item_counts = index.tree.path_counts
    for row in range(len(users)):
        write_interest_categories(index, np.int64(users[row]), targets[row, MAX_SHARED_CATEGORIES:])
        seed_count = seed_counts[row] if len(seed_counts) else 0
        max_count = np.int64(seed_count if seed_count >= _MIN_LIKES else _MAX_HISTORY_LENGTH)
        shared_count, like_count = _intersect_likes(index.paths, histories, row, max_count, positive_threshold, shared)
        for slot in range(MAX_SHARED_CATEGORIES if like_count >= _MIN_LIKES else 0):
            smallest = NO_CATEGORY
            for category in shared[:shared_count]:
                is_smaller = smallest == NO_CATEGORY or item_counts[category] < item_counts[smallest]
                if is_smaller and item_counts[category] > like_count and category not in targets[row, :slot]:
                    smallest = category
            targets[row, slot] = smallest

"""The users whose likes predict a user's likes, with a weight in each of several named groups."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import VECTOR_WIDTH, prefetch
from ..numeric.sparse_accumulator import SparseAccumulator, clear_accumulator
from ..state.adjacency import Adjacency, get_degree, get_last_neighbor_range

_ENTRIES_PER_CACHE_LINE = 8


class NeighborGroup(NamedTuple):
    """A weighted set of neighbors.

    Attributes:
        name: A unique name.
        retrieval_weight: An item's share of the group's likes, multiplied by this, is added to its retrieval score.
    """

    name: str
    retrieval_weight: float


def get_padded_group_count(group_count: int) -> int:
    """Round `group_count` up to whole SIMD vectors."""
    return -(-group_count // VECTOR_WIDTH) * VECTOR_WIDTH


class Neighborhoods(NamedTuple):
    """The distinct neighbors of each user in a batch. Every neighbor has at least one rating."""

    counts: IndexArray  # (lists,)
    users: IndexArray  # (lists, capacity): the first `counts[row]` entries are valid
    weights: Float32Array  # (lists, capacity, padded groups): 0 where the neighbor is not in the group
    # (lists, capacity): neighbors with the same nonzero value count only in aggregate
    anonymity_sets: NDArray[np.uint8]

    @classmethod
    def empty(cls, list_count: int, capacity: int, group_count: int) -> Neighborhoods:
        return cls(
            np.zeros(list_count, np.int32),
            np.empty((list_count, capacity), np.int32),
            np.zeros((list_count, capacity, get_padded_group_count(group_count)), np.float32),
            np.zeros((list_count, capacity), np.uint8),
        )


class NeighborWriter(NamedTuple):
    """One source's access to the neighborhoods of a batch."""

    neighborhoods: Neighborhoods
    max_counts: IndexArray  # (lists,): the neighbor counts at which the source's quota is used up
    first_group: int  # the index in `neighborhoods.weights` of the source's first group
    user_ratings: Adjacency


@inline_kernel
def _find_neighbor(users: IndexArray, count: int, user: int) -> int:
    """Return the index of `user` in `users[:count]`, or -1. The scan vectorizes, and needs no hash table to clear."""
    found = np.int32(-1)
    for index in range(count):
        found = max(found, np.int32(index) if users[index] == user else np.int32(-1))
    return found


@kernel
def add_group(writer: NeighborWriter, row: int, group: int, members: SparseAccumulator) -> None:
    """Add the `members` who have ratings and a positive weight in column 0 to `group`, and clear `members`."""
    counts, users, weights = writer.neighborhoods.counts, writer.neighborhoods.users, writer.neighborhoods.weights
    previous_count = np.int64(counts[row])
    for member in range(members.size[0]):
        user, weight = members.keys[member], members.sums[0, member]
        if weight > 0 and get_degree(writer.user_ratings, np.int64(user)):
            index = _find_neighbor(users[row], previous_count, user)
            if index < 0 and counts[row] < writer.max_counts[row]:
                index = counts[row]
                users[row, index] = user
                counts[row] += 1
            if index >= 0:
                weights[row, index, writer.first_group + group] = weight
    clear_accumulator(members)


@inline_kernel
def set_anonymity_set(writer: NeighborWriter, row: int, user: int, anonymity_set: int) -> None:
    """Put `user` in `anonymity_set`, if they are a neighbor in `row`."""
    neighborhoods = writer.neighborhoods
    index = _find_neighbor(neighborhoods.users[row], np.int64(neighborhoods.counts[row]), user)
    if index >= 0:
        neighborhoods.anonymity_sets[row, index] = anonymity_set


@inline_kernel
def prefetch_last_entries(adjacency: Adjacency, key: int, max_count: int) -> None:
    """Prefetch the last `max_count` entries of `key`. Memory latency dominates the cost of retrieval."""
    start, stop = get_last_neighbor_range(adjacency, key, max_count)
    for position in range(start, stop, _ENTRIES_PER_CACHE_LINE):
        prefetch(adjacency.entries, position)
    prefetch(adjacency.entries, stop - 1)


@inline_kernel
def get_upcoming_user(users: IndexArray, row: int, distance: int) -> int:
    """Return the user `distance` rows after `row`, or the last user, as the target of a prefetch."""
    return np.int64(users[min(row + distance, len(users) - 1)])

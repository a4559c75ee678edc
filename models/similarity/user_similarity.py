"""The user similarities l(u, v) of ToSocialRec (its preference-like scores), each from 0 to 1.

VP-friendship needs no social edge, and is in `profile_neighbors`.
"""

from typing import NamedTuple

import numpy as np

from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedView
from ..numeric.sparse_accumulator import SparseAccumulator, get_or_insert
from ..settings import PreferenceScore
from ..state.adjacency import get_degree, get_last_neighbor_range
from ..state.edge_table import EdgeTableView, contains_edge
from ..state.store import StateStore

_FRIENDSHIP, _MUTUAL_FRIENDS, _ATTRIBUTE_SIMILARITY, _CENTRALITY, _VP_SIMILARITY, VP_FRIENDSHIP = range(6)
SIMILARITY_CODES: dict[PreferenceScore, int] = {
    "friendship": _FRIENDSHIP,
    "mutual-friends": _MUTUAL_FRIENDS,
    "similarity": _ATTRIBUTE_SIMILARITY,
    "centrality": _CENTRALITY,
    "vp-similarity": _VP_SIMILARITY,
    "vp-friendship": VP_FRIENDSHIP,
}
"""The kernels' code for each value of `--score`."""

_JACCARD_SAMPLE_SIZE = 32


class SocialContext(NamedTuple):
    """The kernels' view of the social graph and the user profiles. Any change to the store invalidates it."""

    links: EdgeTableView
    attributes: RaggedView
    perception: RaggedView

    @classmethod
    def from_store(cls, store: StateStore) -> SocialContext:
        return cls(store.links.view, store.user_profiles.attributes.rows, store.user_profiles.perception.rows)


@kernel
def compute_friend_jaccard(links: EdgeTableView, user: int, other_user: int) -> float:
    """Return the Jaccard index of two users' followees, estimated from the latest 32 members of the smaller set."""
    smaller_size, larger_size = get_degree(links.by_source, user), get_degree(links.by_source, other_user)
    if smaller_size > larger_size:
        user, other_user, smaller_size, larger_size = other_user, user, larger_size, smaller_size
    if not smaller_size:
        return 0.0
    start, stop = get_last_neighbor_range(links.by_source, user, _JACCARD_SAMPLE_SIZE)
    match_count = 0
    for index in range(start, stop):
        match_count += contains_edge(links, other_user, np.int64(links.by_source.entries[index].neighbor))
    intersection_size = match_count * smaller_size / (stop - start)
    return intersection_size / (smaller_size + larger_size - intersection_size)


@kernel
def compute_attribute_similarity(attributes: RaggedView, user: int, other_user: int) -> float:
    """Return the fraction of equal values among the attributes that either user has."""
    codes, index, other_index = attributes.values, attributes.start[user], attributes.start[other_user]
    stop, other_stop = index + attributes.size[user], other_index + attributes.size[other_user]
    name_count, match_count = np.int64(attributes.size[user]) + attributes.size[other_user], 0
    while index < stop and other_index < other_stop:
        name, other_name = codes[index] >> 32, codes[other_index] >> 32
        name_count -= name == other_name
        match_count += codes[index] == codes[other_index]
        index += name <= other_name
        other_index += other_name <= name
    return match_count / max(name_count, 1)


@kernel
def compute_perception_similarity(perception: RaggedView, user: int, other_user: int) -> float:
    """Return the cosine of two perception vectors, or 0 if it is negative. The shorter one is padded with zeros."""
    norm_product = _dot_rows(perception, user, user) * _dot_rows(perception, other_user, other_user)
    return max(_dot_rows(perception, user, other_user), 0.0) / np.sqrt(norm_product) if norm_product > 0 else 0.0


@kernel
def _dot_rows(vectors: RaggedView, row: int, other_row: int) -> float:
    """Sum in float64, because the product of two squared norms can overflow float32."""
    product, start, other_start = 0.0, vectors.start[row], vectors.start[other_row]
    for dimension in range(min(vectors.size[row], vectors.size[other_row])):
        product += np.float64(vectors.values[start + dimension]) * vectors.values[other_start + dimension]
    return product


@kernel
def score_followees(context: SocialContext, similarity_code: int, user: int, followees: SparseAccumulator) -> None:
    """Fill the empty `followees` with the latest followees of `user`, and column 0 with l(user, followee).

    `similarity_code` is a value of `SIMILARITY_CODES`. Centrality is the followee's number of followers, divided by
    the maximum among these followees.
    """
    links, entries = context.links, context.links.by_source.entries
    start, stop = get_last_neighbor_range(links.by_source, user, len(followees.keys))
    max_follower_count = 1
    if similarity_code == _CENTRALITY:
        for index in range(start, stop):
            max_follower_count = max(max_follower_count, get_degree(links.by_target, np.int64(entries[index].neighbor)))
    for index in range(start, stop):
        followee, similarity = np.int64(entries[index].neighbor), 1.0
        if similarity_code == _MUTUAL_FRIENDS:
            similarity = compute_friend_jaccard(links, user, followee)
        elif similarity_code == _ATTRIBUTE_SIMILARITY:
            similarity = compute_attribute_similarity(context.attributes, user, followee)
        elif similarity_code == _CENTRALITY:
            similarity = get_degree(links.by_target, followee) / max_follower_count
        elif similarity_code == _VP_SIMILARITY:
            similarity = compute_perception_similarity(context.perception, user, followee)
        followees.sums[0, get_or_insert(followees, followee)] = similarity

"""Neighbors in the social graph: followees, followers and two-hop neighbors, under the rule in `privacy`."""

from typing import NamedTuple

import numpy as np

from ..component import ComponentSet
from ..model import Model
from ..numeric.arrays import IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedView
from ..numeric.simd import prefetch
from ..numeric.sparse_accumulator import SparseAccumulator, find_index, get_or_insert
from ..numeric.top_k import mask_top_k
from ..query import Query
from ..similarity.user_similarity import compute_attribute_similarity, compute_perception_similarity
from ..state.adjacency import Adjacency, get_degree, get_last_neighbor_range
from ..state.edge_table import EdgeTableView
from .neighborhoods import (
    NeighborGroup,
    NeighborWriter,
    add_group,
    get_upcoming_user,
    prefetch_last_entries,
    set_anonymity_set,
)
from .privacy import ANONYMOUS_FOLLOWEES, ANONYMOUS_TWO_HOP_NEIGHBORS, MIN_ANONYMOUS_NEIGHBORS, has_consented
from .source import NeighborSource

MAX_FOLLOWEES = 40
MAX_FOLLOWERS = 16
_MAX_TWO_HOP_NEIGHBORS = 30
_MAX_LINKS_SCANNED = 480

# The first five groups overlap, so each has a low retrieval weight.
FOLLOWEES = NeighborGroup("followees", 0.25)
FOLLOWEES_BY_COMMON_LINKS = NeighborGroup("followees_by_common_links", 0.25)
FOLLOWEES_BY_PROFILE = NeighborGroup("followees_by_profile", 0.25)
FOLLOWEES_BY_CENTRALITY = NeighborGroup("followees_by_centrality", 0.25)
FOLLOWERS = NeighborGroup("followers", 0.25)
TWO_HOP_NEIGHBORS = NeighborGroup("two_hop_neighbors", 2)

_GROUPS = (
    FOLLOWEES,
    FOLLOWEES_BY_COMMON_LINKS,
    FOLLOWEES_BY_PROFILE,
    FOLLOWEES_BY_CENTRALITY,
    FOLLOWERS,
    TWO_HOP_NEIGHBORS,
)
_FOLLOWEES_INDEX = _GROUPS.index(FOLLOWEES)
_COMMON_LINKS_INDEX = _GROUPS.index(FOLLOWEES_BY_COMMON_LINKS)
_PROFILE_INDEX = _GROUPS.index(FOLLOWEES_BY_PROFILE)
_CENTRALITY_INDEX = _GROUPS.index(FOLLOWEES_BY_CENTRALITY)
_FOLLOWERS_INDEX = _GROUPS.index(FOLLOWERS)
_TWO_HOP_INDEX = _GROUPS.index(TWO_HOP_NEIGHBORS)


class _SocialGraph(NamedTuple):
    followees: Adjacency
    followers: Adjacency
    user_ratings: Adjacency
    attributes: RaggedView
    perception: RaggedView
    min_anonymous_neighbors: int


class SocialSource(NeighborSource):
    name = "social"
    quota = MAX_FOLLOWEES + MAX_FOLLOWERS + _MAX_TWO_HOP_NEIGHBORS
    groups = _GROUPS

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self._anonymous_followees = np.empty(MAX_FOLLOWEES, np.int32)
        self._members = SparseAccumulator.empty(MAX_FOLLOWEES + MAX_FOLLOWERS + _MAX_LINKS_SCANNED)

    def find_neighbors(self, query: Query, writer: NeighborWriter) -> None:
        store, profiles = self.model.store, self.model.store.user_profiles
        if len(store.links):
            adjacencies = store.links.by_source, store.links.by_target, store.ratings.by_source
            graph = _SocialGraph(
                *adjacencies, profiles.attributes.rows, profiles.perception.rows, MIN_ANONYMOUS_NEIGHBORS
            )
            _find_social_neighbors(
                graph, store.links.view, query.users, self._members, self._anonymous_followees, writer
            )


@inline_kernel
def _prefetch_degrees(graph: _SocialGraph, user: int) -> None:
    prefetch(graph.followees.spans, user)
    prefetch(graph.followers.spans, user)
    prefetch(graph.user_ratings.spans, user)


@kernel
def _prefetch_upcoming_users(graph: _SocialGraph, users: IndexArray, row: int) -> None:
    """Prefetch the links of the user two rows ahead, and the rows of the followees of the next user."""
    _prefetch_degrees(graph, get_upcoming_user(users, row, 3))
    prefetch_last_entries(graph.followees, get_upcoming_user(users, row, 2), np.int64(MAX_FOLLOWEES))
    prefetch_last_entries(graph.followers, get_upcoming_user(users, row, 2), np.int64(MAX_FOLLOWEES))
    start, stop = get_last_neighbor_range(graph.followees, get_upcoming_user(users, row, 1), np.int64(MAX_FOLLOWEES))
    for position in range(start, stop):
        followee = np.int64(graph.followees.entries[position].neighbor)
        _prefetch_degrees(graph, followee)
        prefetch(graph.attributes.start, followee)
        prefetch(graph.attributes.size, followee)
        prefetch(graph.perception.start, followee)
        prefetch(graph.perception.size, followee)


@inline_kernel
def _accumulate_links(
    graph: _SocialGraph,
    links: Adjacency,
    key: int,
    max_count: int,
    excluded_user: int,
    weight: float,
    members: SparseAccumulator,
) -> None:
    """Add `weight` to each user among the last `max_count` of the `links` of `key`."""
    start, stop = get_last_neighbor_range(links, key, max_count)
    for position in range(start, stop):
        link = links.entries[np.uint64(position)]
        _prefetch_degrees(graph, np.int64(link.neighbor))
        if link.neighbor != excluded_user and link.value > 0:
            members.sums[0, get_or_insert(members, np.int64(link.neighbor))] += weight


@inline_kernel
def _find_followees(graph: _SocialGraph, user: int, members: SparseAccumulator) -> None:
    """Weight each followee by their link weight, divided by the largest one."""
    start, stop = get_last_neighbor_range(graph.followees, user, np.int64(MAX_FOLLOWEES))
    links, max_weight = graph.followees.entries, np.float32(0)
    for position in range(start, stop):
        max_weight = max(max_weight, links[position].value)
    for position in range(start, stop):
        if links[position].value > 0:
            followee = np.int64(links[position].neighbor)
            members.sums[0, get_or_insert(members, followee)] = np.float64(links[position].value) / max_weight
            prefetch(graph.attributes.values, graph.attributes.start[followee])
            prefetch(graph.perception.values, graph.perception.start[followee])


@kernel
def _find_two_hop_neighbors(graph: _SocialGraph, user: int, members: SparseAccumulator) -> int:
    """Weight the users within two links of `user` by the cosine similarity of their link sets.

    Return the number of direct neighbors, who come first in `members`.
    """
    for links, max_links in ((graph.followees, np.int64(MAX_FOLLOWEES)), (graph.followers, np.int64(MAX_FOLLOWERS))):
        start, stop = get_last_neighbor_range(links, user, max_links)
        for position in range(start, stop):
            if links.entries[position].value > 0:
                get_or_insert(members, np.int64(links.entries[position].neighbor))
    direct_count = members.size[0]
    max_count = _MAX_LINKS_SCANNED // max(direct_count, 1)
    for member in range(direct_count):
        prefetch_last_entries(graph.followees, np.int64(members.keys[member]), max_count)
    for member in range(direct_count):
        neighbor = np.int64(members.keys[member])
        followee_count, follower_count = get_degree(graph.followees, neighbor), get_degree(graph.followers, neighbor)
        weight = 1 / np.sqrt(followee_count + follower_count + 1)
        members.sums[0, member] += 2 * weight
        if followee_count == follower_count:  # the links are probably mutual, so one direction is enough
            _accumulate_links(graph, graph.followees, neighbor, max_count, user, 2 * weight, members)
        else:
            _accumulate_links(graph, graph.followees, neighbor, max_count // 2, user, weight, members)
            _accumulate_links(graph, graph.followers, neighbor, max_count // 2, user, weight, members)
    keys, weights = members.keys, members.sums[0]
    followee_spans, follower_spans, rating_spans = (
        graph.followees.spans,
        graph.followers.spans,
        graph.user_ratings.spans,
    )
    for member in range(members.size[0]):
        key = np.uint32(keys[member])
        link_count = np.float32(followee_spans[key].size + follower_spans[key].size + 1)
        weights[member] *= np.float32(rating_spans[key].size > 0) / np.sqrt(link_count)
    return direct_count


@inline_kernel
def _add_followee_scores(
    graph: _SocialGraph, user: int, two_hop_neighbors: SparseAccumulator, writer: NeighborWriter, row: int
) -> None:
    """Fill the groups that multiply each followee's weight by one of ToSocialRec's preference-like scores."""
    for index in range(writer.neighborhoods.counts[row]):
        weights = writer.neighborhoods.weights[row, index, writer.first_group :]
        followee, weight = np.int64(writer.neighborhoods.users[row, index]), weights[_FOLLOWEES_INDEX]
        if weight > 0:
            profile_similarity = compute_attribute_similarity(graph.attributes, user, followee)
            profile_similarity += compute_perception_similarity(graph.perception, user, followee)
            weights[_COMMON_LINKS_INDEX] = weight * two_hop_neighbors.sums[0, find_index(two_hop_neighbors, followee)]
            weights[_PROFILE_INDEX] = weight * profile_similarity
            weights[_CENTRALITY_INDEX] = weight * get_degree(graph.followers, followee)


@inline_kernel
def _find_anonymous_followees(
    graph: _SocialGraph, links: EdgeTableView, user: int, followees: SparseAccumulator, output: IndexArray
) -> int:
    """Write those `followees` who have ratings and do not follow `user` to `output`, and return their number."""
    for member in range(followees.size[0]):
        prefetch_last_entries(graph.followees, np.int64(followees.keys[member]), np.int64(MAX_FOLLOWERS))
    count = 0
    for member in range(followees.size[0]):
        followee = np.int64(followees.keys[member])
        if get_degree(graph.user_ratings, followee) and not has_consented(links, followee, user):
            output[count] = followee
            count += 1
    return count


@inline_kernel
def _drop_members(members: SparseAccumulator, users: IndexArray) -> None:
    for user in users:
        members.sums[0, find_index(members, np.int64(user))] = 0


@inline_kernel
def _add_two_hop_group(
    graph: _SocialGraph, members: SparseAccumulator, direct_count: int, writer: NeighborWriter, row: int
) -> None:
    """Add the most similar `members`. Those from `direct_count` on are anonymous, and are dropped if they are few."""
    mask_top_k(members.sums[0, : members.size[0]], np.int64(_MAX_TWO_HOP_NEIGHBORS))
    anonymous_weights, anonymous_count = members.sums[0, direct_count : members.size[0]], 0
    for weight in anonymous_weights:
        anonymous_count += weight > 0
    if anonymous_count < graph.min_anonymous_neighbors:
        anonymous_weights[:] = 0
    previous_count = writer.neighborhoods.counts[row]
    add_group(writer, row, np.int64(_TWO_HOP_INDEX), members)
    added = writer.neighborhoods.anonymity_sets[row, previous_count : writer.neighborhoods.counts[row]]
    added[:] = ANONYMOUS_TWO_HOP_NEIGHBORS


@kernel
def _find_social_neighbors(
    graph: _SocialGraph,
    links: EdgeTableView,
    users: IndexArray,
    members: SparseAccumulator,
    anonymous_followees: IndexArray,
    writer: NeighborWriter,
) -> None:
    for row in range(len(users)):
        user = np.int64(users[row])
        _prefetch_upcoming_users(graph, users, row)
        _find_followees(graph, user, members)
        anonymous_count = _find_anonymous_followees(graph, links, user, members, anonymous_followees)
        ignored_count = anonymous_count if anonymous_count < graph.min_anonymous_neighbors else 0
        ignored_followees = anonymous_followees[:ignored_count]
        _drop_members(members, ignored_followees)
        add_group(writer, row, np.int64(_FOLLOWEES_INDEX), members)
        for followee in anonymous_followees[ignored_count:anonymous_count]:
            set_anonymity_set(writer, row, followee, ANONYMOUS_FOLLOWEES)

        _accumulate_links(graph, graph.followers, user, np.int64(MAX_FOLLOWERS), user, 1.0, members)
        add_group(writer, row, np.int64(_FOLLOWERS_INDEX), members)

        direct_count = _find_two_hop_neighbors(graph, user, members)
        _add_followee_scores(graph, user, members, writer, row)
        _drop_members(members, ignored_followees)
        _add_two_hop_group(graph, members, direct_count, writer, row)

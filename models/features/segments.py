"""User segments. The ranker has one set of weights for each."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..model import Model
from ..numeric.arrays import IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..query import Histories
from ..retrieval.social import MAX_FOLLOWEES, MAX_FOLLOWERS
from ..state.adjacency import Adjacency, get_degree, get_last_neighbor_range
from .feature import Feature, Input


class Activity(IntEnum):
    NEW = 0  # no ratings
    COLD = 1  # at most `cold_ratings`
    WARM = 2


class Segment(NamedTuple):
    """A class of users who share ranker weights.

    Attributes:
        name: The key of its weights in a checkpoint.
        label: Its name on the dashboard.
        activity: The class of the user's rating count.
        is_linked: Whether the user follows, or is followed by, a user who has ratings.
    """

    name: str
    label: str
    activity: Activity
    is_linked: bool

    def get_prior(self, feature: Feature) -> float:
        prior = feature.prior
        weights = {Activity.NEW: prior.new, Activity.COLD: prior.cold, Activity.WARM: prior.warm}
        return max(weights[self.activity], feature.lower_bound)

    def can_occur(self, available_inputs: Input) -> bool:
        return not self.is_linked or Input.LINKS in available_inputs

    def get_inputs(self, available_inputs: Input) -> Input:
        """Return the inputs that exist for users of this segment, given those that exist in the data."""
        inputs = available_inputs if self.is_linked else available_inputs & ~Input.LINKS
        if self.activity != Activity.NEW:
            inputs |= Input.OWN_RATINGS
        if inputs & (Input.OWN_RATINGS | Input.LINKS | Input.PROFILES):
            inputs |= Input.CLUSTER
        return inputs


SEGMENTS = (
    Segment("new", "new", Activity.NEW, is_linked=False),
    Segment("new_linked", "new, linked", Activity.NEW, is_linked=True),
    Segment("cold", "cold", Activity.COLD, is_linked=False),
    Segment("cold_linked", "cold, linked", Activity.COLD, is_linked=True),
    Segment("warm", "warm", Activity.WARM, is_linked=False),
    Segment("warm_linked", "warm, linked", Activity.WARM, is_linked=True),
)
SEGMENT_ACTIVITY = np.array([segment.activity for segment in SEGMENTS], np.int32)
SEGMENT_IS_WARM = np.array([segment.activity == Activity.WARM for segment in SEGMENTS])
SEGMENT_IS_LINKED = np.array([segment.is_linked for segment in SEGMENTS])


def assign_segments(model: Model, users: IndexArray, seeded_histories: Histories | None = None) -> IndexArray:
    """Return the index in `SEGMENTS` of each of `users`. Seeds count as ratings."""
    segments, store = np.empty(len(users), np.int32), model.store
    links, cold_ratings = store.links, model.settings.cold_ratings
    histories = seeded_histories or Histories(store.ratings.by_source, users)
    _assign_segments(
        store.ratings.by_source, links.by_source, links.by_target, cold_ratings, users, histories, segments
    )
    return segments


@inline_kernel
def _has_link_to_rater(user_ratings: Adjacency, links: Adjacency, user: int, max_count: int) -> bool:
    start, stop = get_last_neighbor_range(links, user, max_count)
    for position in range(start, stop):
        link = links.entries[position]
        if link.value > 0 and get_degree(user_ratings, np.int64(link.neighbor)):
            return True
    return False


@kernel
def _assign_segments(
    user_ratings: Adjacency,
    followees: Adjacency,
    followers: Adjacency,
    cold_ratings: int,
    users: IndexArray,
    histories: Histories,
    segments: IndexArray,
) -> None:
    for row in range(len(users)):
        user = np.int64(users[row])
        rating_count, activity = get_degree(histories.ratings, np.int64(histories.keys[row])), Activity.NEW.value
        if rating_count:
            activity = Activity.COLD.value if rating_count <= cold_ratings else Activity.WARM.value
        is_linked = _has_link_to_rater(user_ratings, followees, user, np.int64(MAX_FOLLOWEES))
        is_linked = is_linked or _has_link_to_rater(user_ratings, followers, user, np.int64(MAX_FOLLOWERS))
        for segment in range(len(SEGMENT_ACTIVITY)):
            if SEGMENT_ACTIVITY[segment] == activity and SEGMENT_IS_LINKED[segment] == is_linked:
                segments[row] = segment

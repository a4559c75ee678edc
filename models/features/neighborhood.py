"""An item's share of the likes of each neighbor group."""

import numpy as np

from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.jit import kernel
from ..ranking.reasons import Reason
from ..retrieval import social
from ..retrieval.co_raters import CO_RATERS
from ..retrieval.profiles import ATTRIBUTE_NEIGHBORS, PERCEPTION_NEIGHBORS
from .extractor import FeatureBatch, FeatureExtractor
from .feature import Feature, Input, Prior

SHARE_SCALE = 450
"""A feature's value is log(1 + SHARE_SCALE × share)."""

_FEATURES_BY_GROUP = {
    social.FOLLOWEES: Feature("followee_likes", "friends", Reason.FRIENDS, Prior(0.2, 0.15, 0.1), Input.LINKS),
    social.FOLLOWEES_BY_COMMON_LINKS: Feature(
        "followee_likes_by_common_links", "close friends", Reason.FRIENDS, Prior(0.05, 0.05, 0.05), Input.LINKS
    ),
    social.FOLLOWEES_BY_PROFILE: Feature(
        "followee_likes_by_profile",
        "alike friends",
        Reason.FRIENDS,
        Prior(0.05, 0.05, 0.02),
        Input.LINKS | Input.PROFILES,
    ),
    social.FOLLOWEES_BY_CENTRALITY: Feature(
        "followee_likes_by_centrality", "central friends", Reason.FRIENDS, Prior(0, 0, 0), Input.LINKS
    ),
    social.FOLLOWERS: Feature("follower_likes", "followers", Reason.NETWORK, Prior(0.05, 0.05, 0.02), Input.LINKS),
    social.TWO_HOP_NEIGHBORS: Feature("two_hop_likes", "network", Reason.NETWORK, Prior(0.3, 0.2, 0.1), Input.LINKS),
    CO_RATERS: Feature("co_rater_likes", "neighbours", Reason.NEIGHBORS, Prior(0, 0.3, 0.5), Input.OWN_RATINGS),
    ATTRIBUTE_NEIGHBORS: Feature(
        "attribute_neighbor_likes", "attributes", Reason.ATTRIBUTES, Prior(0.15, 0.1, 0.05), Input.ATTRIBUTES
    ),
    PERCEPTION_NEIGHBORS: Feature(
        "perception_neighbor_likes", "perception", Reason.PERCEPTION, Prior(0.3, 0.15, 0.05), Input.PERCEPTION
    ),
}
_REASONS = np.array([feature.reason for feature in _FEATURES_BY_GROUP.values()], np.int32)


class NeighborhoodFeatures(FeatureExtractor):
    """A feature's reason is supported if a member of its group liked the item."""

    features = tuple(_FEATURES_BY_GROUP.values())

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        candidates = batch.candidates
        groups = np.array([candidates.group_indices[group] for group in _FEATURES_BY_GROUP], np.int32)
        _scale_shares(
            groups, _REASONS, candidates.group_shares, candidates.is_liked_in_group, values, batch.is_supported
        )
        np.log(values, out=values)

    def get_available_inputs(self) -> Input:
        store = self.model.store
        inputs = Input.LINKS if len(store.links) else Input.NONE
        if store.user_profiles.attributes.rows.size.any():
            inputs |= Input.ATTRIBUTES | Input.PROFILES
        if store.user_profiles.perception.rows.size.any():
            inputs |= Input.PERCEPTION | Input.PROFILES
        return inputs


@kernel
def _scale_shares(
    groups: IndexArray,
    reasons: IndexArray,
    group_shares: Float32Array,
    is_liked_in_group: BoolArray,
    values: Float32Array,
    is_supported: BoolArray,
) -> None:
    for feature in range(len(groups)):
        for row in range(values.shape[1]):
            shares, row_values = group_shares[groups[feature], row], values[feature, row]
            for column in range(len(shares)):
                row_values[column] = np.float32(1) + shares[column] * np.float32(SHARE_SCALE)
            is_liked, row_is_supported = is_liked_in_group[groups[feature], row], is_supported[reasons[feature], row]
            for column in range(len(shares)):
                row_is_supported[column] |= is_liked[column]

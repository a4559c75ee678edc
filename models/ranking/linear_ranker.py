"""The ranking stage: score(user, item) = Σ weight[segment of user, feature] · value(feature, user, item)."""

from collections.abc import Sequence

import numpy as np

from ..features.extractor import FeatureBatch
from ..features.feature import Feature
from ..features.segments import SEGMENTS
from ..numeric.arrays import Float32Array, IndexArray, StateDict, decode_json_array, encode_json_array
from ..numeric.jit import kernel
from .reasons import Reason


def get_prior_weights(features: Sequence[Feature]) -> Float32Array:
    """Return the weights of an untrained ranker, with the shape (segments, features)."""
    return np.array([[segment.get_prior(feature) for feature in features] for segment in SEGMENTS], np.float32)


class LinearRanker:
    """Scores candidates with `weights`, which have the shape (segments, features)."""

    def __init__(self, features: Sequence[Feature], weights: Float32Array) -> None:
        self.features = features
        self.weights = weights
        self.feature_reasons: IndexArray = np.array([feature.reason for feature in features], np.int32)

    @classmethod
    def from_state(cls, features: Sequence[Feature], state: StateDict) -> LinearRanker:
        """Restore a ranker. A weight that `state` lacks takes its prior, and one of an unknown feature is dropped."""
        stored = decode_json_array(state["weights"]) if state else {}
        weights = [
            [stored.get(segment.name, {}).get(feature.name, segment.get_prior(feature)) for feature in features]
            for segment in SEGMENTS
        ]
        return cls(features, np.array(weights, np.float32))

    def get_state(self) -> StateDict:
        """Return the weights as JSON, by segment name and feature name."""
        stored = {
            segment.name: {feature.name: weight for feature, weight in zip(self.features, weights, strict=True)}
            for segment, weights in zip(SEGMENTS, self.weights.tolist(), strict=True)
        }
        return {"weights": encode_json_array(stored)}

    def scale_personal_weights(self, multiplier: float) -> LinearRanker:
        """Return a ranker in which every weight except those of popularity is multiplied by `multiplier`."""
        if multiplier == 1:
            return self
        is_personal = (self.feature_reasons != Reason.POPULAR) & (self.feature_reasons != Reason.TRENDING)
        return LinearRanker(self.features, np.where(is_personal, self.weights * multiplier, self.weights))

    def score_candidates(self, batch: FeatureBatch) -> Float32Array:
        """Return the scores of `batch.candidates.items`, with the shape (lists, candidates)."""
        scores = np.zeros(batch.candidates.items.shape, np.float32)
        _add_weighted_features(self.weights, batch.segments, batch.values, scores)
        return scores


@kernel
def _add_weighted_features(
    weights: Float32Array, segments: IndexArray, values: Float32Array, scores: Float32Array
) -> None:
    for feature in range(len(values)):
        for row in range(len(scores)):
            weight, row_values, row_scores = weights[segments[row], feature], values[feature, row], scores[row]
            for column in range(len(row_scores)):
                row_scores[column] += weight * row_values[column]

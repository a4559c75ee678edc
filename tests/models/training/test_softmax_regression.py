import numpy as np
import pytest

from thawrec.models.features.segments import SEGMENTS
from thawrec.models.registry import RATING_PIPELINE
from thawrec.models.training.examples import TrainingSet
from thawrec.models.training.softmax_regression import fit_weights


def test_fit_recovers_the_true_weights_within_their_bounds():
    rng, features, segment = np.random.default_rng(0), RATING_PIPELINE.features, 1
    nonzero_weights = {"followee_likes": 1.0, "likes": 0.5, "positive_rate": -0.2, "follower_likes": -0.3}
    true_weights = np.float32([nonzero_weights.get(feature.name, 0) for feature in features])
    missing_feature = [feature.name for feature in features].index("interest_match")
    values = rng.standard_normal((3000, len(features), 30), np.float32)
    values[:, missing_feature] = 0
    scores = true_weights @ values + rng.gumbel(size=(3000, 30))
    gains = np.float32(scores == scores.max(axis=1, keepdims=True))

    weights = fit_weights(features, TrainingSet(np.full(3000, segment, np.int32), values, gains >= 0, gains))

    expected = np.maximum(true_weights, [feature.lower_bound for feature in features])
    expected[missing_feature] = SEGMENTS[segment].get_prior(features[missing_feature])
    assert weights[segment] == pytest.approx(expected, abs=0.1)

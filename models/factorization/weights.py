"""The memory layout and the priors of the biased factor model.

Each weight has its own variance, as a fraction of the variance of all ratings. A new user's weights therefore change
quickly and an active user's slowly, on any rating scale. p and the biases are in rating units; q is dimensionless.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array

FACTOR_PRIOR_VARIANCE = 0.12
USER_BIAS_PRIOR_VARIANCE = 0.19
ITEM_BIAS_PRIOR_VARIANCE = 0.2
COEFFICIENT_PRIOR_VARIANCE = 0.1
PRIOR_NOISE_VARIANCE = 0.5
"""The fraction of the rating variance that the model cannot explain."""

# A row of `user_state` or `item_state` holds the variance of each factor, and then these columns, indexed from its end.
# Items have only the first three.
BASE_BIAS, BASE_BIAS_VARIANCE, RATING_COUNT, SHORT_TERM_RESIDUAL, LONG_TERM_RESIDUAL, NOISE_VARIANCE = range(-1, -7, -1)
_USER_STATE_COLUMN_COUNT, _ITEM_STATE_COLUMN_COUNT = 6, 3

# A bias is a base bias plus a linear function of bias features, whose coefficients all users and items share.
# These are the rows of `bias_model`. The last one is scratch space.
COEFFICIENTS, COEFFICIENT_VARIANCES, BIAS_FEATURES = range(3)
# These are its columns: the user's features, and then the item's.
BIAS_FEATURE_COUNT = 7
(
    USER_BIAS_FEATURE,
    SHORT_TERM_FEATURE,
    LONG_TERM_FEATURE,
    USER_ACTIVITY_FEATURE,
    USER_NOISE_FEATURE,
    ITEM_BIAS_FEATURE,
    ITEM_POPULARITY_FEATURE,
) = range(BIAS_FEATURE_COUNT)

# The indices of `global_state`.
_GLOBAL_STATE_SIZE = 13
(
    GLOBAL_BIAS,  # μ
    GLOBAL_BIAS_VARIANCE,
    RATING_MEAN,
    RATING_VARIANCE,
    RATING_STDDEV,
    LEARNED_RATING_COUNT,
    REPLAY_END,  # replay cycles through the rating rows below this index
    REPLAY_CURSOR,
    REGULARIZATION,
    INTERACTION_MEAN_SQUARE,  # of p·q
    SCALE_LOW,
    SCALE_HIGH,
    SEED,
) = range(_GLOBAL_STATE_SIZE)


class Weights(NamedTuple):
    """All arrays of the model. The rows of a user or an item are zero until their first rating."""

    user_factors: Float32Array  # (users, rank + 1): p, then the bias
    item_factors: Float32Array  # (items, rank + 1): q, then the bias
    user_state: Float32Array  # (users, rank + 6)
    item_state: Float32Array  # (items, rank + 3)
    bias_model: NDArray[np.float64]  # (3, BIAS_FEATURE_COUNT)
    global_state: NDArray[np.float64]


def initialize_weights(scale: tuple[float, float], rank: int, seed: int, user_count: int, item_count: int) -> Weights:
    """Return the weights before any rating, with rows for `user_count` users and `item_count` items."""
    bias_model, global_state = np.zeros((3, BIAS_FEATURE_COUNT)), np.zeros(_GLOBAL_STATE_SIZE)
    bias_model[COEFFICIENT_VARIANCES] = COEFFICIENT_PRIOR_VARIANCE
    global_state[[SCALE_LOW, SCALE_HIGH, SEED]] = *scale, seed % 2**32
    global_state[GLOBAL_BIAS] = sum(scale) / 2
    global_state[[GLOBAL_BIAS_VARIANCE, REGULARIZATION, INTERACTION_MEAN_SQUARE]] = 1, 0.5, 1e-4
    return Weights(
        np.zeros((user_count, rank + 1), np.float32),
        np.zeros((item_count, rank + 1), np.float32),
        np.zeros((user_count, rank + _USER_STATE_COLUMN_COUNT), np.float32),
        np.zeros((item_count, rank + _ITEM_STATE_COLUMN_COUNT), np.float32),
        bias_model,
        global_state,
    )

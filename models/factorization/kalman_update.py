"""The update of the biased factor model for one new rating: an extended Kalman filter with diagonal covariance."""

import math

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array
from ..numeric.dot_product import compute_dot_product
from ..numeric.hashing import hash_to_uniform
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import VECTOR_WIDTH, load_vector, mask_range, reduce_sum, store_vector
from .weights import (
    BASE_BIAS,
    BASE_BIAS_VARIANCE,
    BIAS_FEATURE_COUNT,
    BIAS_FEATURES,
    COEFFICIENT_VARIANCES,
    COEFFICIENTS,
    FACTOR_PRIOR_VARIANCE,
    GLOBAL_BIAS,
    GLOBAL_BIAS_VARIANCE,
    INTERACTION_MEAN_SQUARE,
    ITEM_BIAS_FEATURE,
    ITEM_BIAS_PRIOR_VARIANCE,
    ITEM_POPULARITY_FEATURE,
    LEARNED_RATING_COUNT,
    LONG_TERM_FEATURE,
    LONG_TERM_RESIDUAL,
    NOISE_VARIANCE,
    PRIOR_NOISE_VARIANCE,
    RATING_COUNT,
    RATING_MEAN,
    RATING_STDDEV,
    RATING_VARIANCE,
    REGULARIZATION,
    SCALE_HIGH,
    SCALE_LOW,
    SEED,
    SHORT_TERM_FEATURE,
    SHORT_TERM_RESIDUAL,
    USER_ACTIVITY_FEATURE,
    USER_BIAS_FEATURE,
    USER_BIAS_PRIOR_VARIANCE,
    USER_NOISE_FEATURE,
    Weights,
)

# The variance that each rating adds back, so that no weight stops adapting.
_USER_BIAS_PROCESS_NOISE, _ITEM_BIAS_PROCESS_NOISE = 5e-4, 3e-4
_FACTOR_PROCESS_NOISE, _GLOBAL_BIAS_PROCESS_NOISE = 2e-4, 2e-8
_NOISE_PSEUDO_COUNT = 40.0  # the weight of `PRIOR_NOISE_VARIANCE`, in ratings
# The smoothing factors that average a user's residuals over their last few ratings and their last few dozen.
_SHORT_TERM_SMOOTHING, _LONG_TERM_SMOOTHING = 0.2, 0.02
_MAX_INITIAL_ITEM_FACTOR = 0.13
_REGULARIZATION_STEP, _MIN_REGULARIZATION, _MAX_REGULARIZATION = 0.005, 0.05, 2.0


@inline_kernel
def apply_kalman_update(weights: Weights, user: int, item: int, rating: float, is_paired: bool) -> float:
    """Learn `rating`. Return its prediction before the update, clipped to the scale.

    `is_paired` marks an implied rating or its negative. Their residuals alternate in sign, so they are not averaged.
    """
    global_state, bias_model = weights.global_state, weights.bias_model
    p, q = weights.user_factors[user], weights.item_factors[item]
    user_state, item_state = weights.user_state[user], weights.item_state[item]
    rank = len(p) - 1
    fixed_count = get_fixed_factor_count(rank)
    prediction = global_state[GLOBAL_BIAS] + p[rank] + q[rank] + compute_dot_product(p, q, 0, rank)
    if user_state[RATING_COUNT] == 0 or item_state[RATING_COUNT] == 0:
        _initialize_rows(weights, user, item)
    if fixed_count:
        q[1] -= 0.5  # the popularity is centered during the update; `_update_biases` compensates in the user's bias

    _update_rating_moments(global_state, rating)
    if is_paired and global_state[RATING_VARIANCE] == 0:
        # The first row has no negative to sample. With a unit of almost 0, the first items' factors would diverge.
        _update_rating_moments(global_state, global_state[SCALE_LOW])
    stddev = global_state[RATING_STDDEV]
    inverse_stddev = 1 / stddev
    _extract_bias_features(bias_model[BIAS_FEATURES], user_state, item_state, stddev)
    error = (
        rating
        - global_state[GLOBAL_BIAS]
        - user_state[BASE_BIAS]
        - item_state[BASE_BIAS]
        - compute_dot_product(p, q, 0, rank)
    )
    variance = compute_interaction_variance(p, q, user_state, item_state, inverse_stddev)
    variance += (
        user_state[NOISE_VARIANCE]
        + user_state[BASE_BIAS_VARIANCE]
        + item_state[BASE_BIAS_VARIANCE]
        + global_state[GLOBAL_BIAS_VARIANCE]
    )
    for feature in range(BIAS_FEATURE_COUNT):
        error -= bias_model[COEFFICIENTS, feature] * bias_model[BIAS_FEATURES, feature]
        variance += (
            bias_model[COEFFICIENT_VARIANCES, feature] * (bias_model[BIAS_FEATURES, feature] * inverse_stddev) ** 2
        )
    residual = min(max(error * inverse_stddev, -8.0), 8.0)  # in standard deviations
    precision = 1 / variance
    step = residual * precision
    bias_step = step * stddev  # in rating units

    _adapt_regularization(global_state, residual, compute_dot_product(p, q, fixed_count, rank) * inverse_stddev)
    _update_factors(p, q, user_state, item_state, step, precision, stddev)
    for feature in range(BIAS_FEATURE_COUNT):
        covariance = bias_model[COEFFICIENT_VARIANCES, feature] * bias_model[BIAS_FEATURES, feature] * inverse_stddev
        bias_model[COEFFICIENTS, feature] += covariance * step
        bias_model[COEFFICIENT_VARIANCES, feature] -= covariance * covariance * precision
    global_state[GLOBAL_BIAS] += global_state[GLOBAL_BIAS_VARIANCE] * bias_step
    global_state[GLOBAL_BIAS_VARIANCE] += (
        _GLOBAL_BIAS_PROCESS_NOISE - global_state[GLOBAL_BIAS_VARIANCE] ** 2 * precision
    )
    _update_base_bias(user_state, bias_step, precision, _USER_BIAS_PROCESS_NOISE)
    _update_base_bias(item_state, bias_step, precision, _ITEM_BIAS_PROCESS_NOISE)
    if not is_paired:
        user_state[SHORT_TERM_RESIDUAL] += _SHORT_TERM_SMOOTHING * (residual * stddev - user_state[SHORT_TERM_RESIDUAL])
        user_state[LONG_TERM_RESIDUAL] += _LONG_TERM_SMOOTHING * (residual * stddev - user_state[LONG_TERM_RESIDUAL])
    excess_noise = user_state[NOISE_VARIANCE] * (min(residual * step, 16.0) - 1) + 0.01
    user_state[NOISE_VARIANCE] += excess_noise / (min(user_state[RATING_COUNT], 100.0) + _NOISE_PSEUDO_COUNT)

    _update_biases(p, q, user_state, item_state, bias_model, stddev)
    return min(max(prediction, global_state[SCALE_LOW]), global_state[SCALE_HIGH])


@inline_kernel
def get_fixed_factor_count(rank: int) -> int:
    """Return how many leading item factors are derived, not learned: the bias and the popularity, if `rank` allows."""
    return 2 if rank >= 8 else 0


@inline_kernel
def compute_interaction_variance(
    p: Float32Array, q: Float32Array, user_state: Float32Array, item_state: Float32Array, inverse_stddev: float
) -> float:
    """Return the variance of p·q, as a fraction of the rating variance."""
    rank, variance = len(p) - 1, np.float32(0)
    for offset in range(0, rank, VECTOR_WIDTH):
        p_values, q_values = load_vector(p, offset) * inverse_stddev, load_vector(q, offset)
        p_variances, q_variances = load_vector(user_state, offset), load_vector(item_state, offset)
        terms = p_variances * (q_values * q_values + q_variances) + q_variances * p_values * p_values
        variance += reduce_sum(mask_range(terms, 0, rank - offset))
    return variance


@kernel
def _initialize_rows(weights: Weights, user: int, item: int) -> None:
    """Set the priors of `user` and of `item`, if this is their first rating."""
    rank = weights.user_factors.shape[1] - 1
    user_state, item_state = weights.user_state[user], weights.item_state[item]
    if user_state[RATING_COUNT] == 0:
        for factor in range(rank):
            user_state[factor] = FACTOR_PRIOR_VARIANCE
        user_state[BASE_BIAS_VARIANCE], user_state[NOISE_VARIANCE] = USER_BIAS_PRIOR_VARIANCE, PRIOR_NOISE_VARIANCE
    if item_state[RATING_COUNT] == 0:
        seed = int(weights.global_state[SEED])
        for factor in range(get_fixed_factor_count(rank), rank):
            item_state[factor] = FACTOR_PRIOR_VARIANCE
            weights.item_factors[item, factor] = _MAX_INITIAL_ITEM_FACTOR * hash_to_uniform(seed, item * rank + factor)
        item_state[BASE_BIAS_VARIANCE] = ITEM_BIAS_PRIOR_VARIANCE


@inline_kernel
def _scale_rating_count(rating_count: float) -> float:
    """Map `rating_count` to [0, 1), with 0 for no ratings."""
    return 1 - math.sqrt(3 / (3 + rating_count))


@inline_kernel
def _extract_bias_features(
    features: NDArray[np.float64], user_state: Float32Array, item_state: Float32Array, stddev: float
) -> None:
    features[USER_BIAS_FEATURE] = user_state[BASE_BIAS]
    features[SHORT_TERM_FEATURE] = user_state[SHORT_TERM_RESIDUAL]
    features[LONG_TERM_FEATURE] = user_state[LONG_TERM_RESIDUAL]
    features[USER_ACTIVITY_FEATURE] = stddev * _scale_rating_count(user_state[RATING_COUNT])
    features[USER_NOISE_FEATURE] = stddev * (math.sqrt(user_state[NOISE_VARIANCE] * (1 / PRIOR_NOISE_VARIANCE)) - 1)
    features[ITEM_BIAS_FEATURE] = item_state[BASE_BIAS]
    features[ITEM_POPULARITY_FEATURE] = stddev * _scale_rating_count(item_state[RATING_COUNT])


@inline_kernel
def _update_factors(
    p: Float32Array,
    q: Float32Array,
    user_state: Float32Array,
    item_state: Float32Array,
    step: float,
    precision: float,
    stddev: float,
) -> None:
    rank, inverse_stddev = len(p) - 1, 1 / stddev
    for offset in range(0, rank, VECTOR_WIDTH):
        stop = rank - offset
        p_variances = mask_range(load_vector(user_state, offset), 0, stop)
        q_variances = mask_range(load_vector(item_state, offset), 0, stop)
        p_covariances = p_variances * load_vector(q, offset)
        q_covariances = q_variances * (load_vector(p, offset) * inverse_stddev)
        store_vector(p, offset, load_vector(p, offset) + p_covariances * (step * stddev))
        store_vector(q, offset, load_vector(q, offset) + q_covariances * step)
        # The process noise moves each variance toward the prior.
        learned_start = get_fixed_factor_count(rank) - offset
        p_decay = mask_range((p_variances - FACTOR_PRIOR_VARIANCE) * _FACTOR_PROCESS_NOISE, 0, stop)
        q_decay = mask_range((q_variances - FACTOR_PRIOR_VARIANCE) * _FACTOR_PROCESS_NOISE, learned_start, stop)
        store_vector(
            user_state, offset, load_vector(user_state, offset) - p_covariances * p_covariances * precision - p_decay
        )
        store_vector(
            item_state, offset, load_vector(item_state, offset) - q_covariances * q_covariances * precision - q_decay
        )


@inline_kernel
def _update_biases(
    p: Float32Array,
    q: Float32Array,
    user_state: Float32Array,
    item_state: Float32Array,
    bias_model: NDArray[np.float64],
    stddev: float,
) -> None:
    """Write the total biases and the fixed factors into `p` and `q`, so that a prediction reads only those rows."""
    rank, inverse_stddev = len(p) - 1, 1 / stddev
    _extract_bias_features(bias_model[BIAS_FEATURES], user_state, item_state, stddev)
    user_bias, item_bias = float(user_state[BASE_BIAS]), float(item_state[BASE_BIAS])
    for feature in range(ITEM_BIAS_FEATURE):
        user_bias += bias_model[COEFFICIENTS, feature] * bias_model[BIAS_FEATURES, feature]
    for feature in range(ITEM_BIAS_FEATURE, BIAS_FEATURE_COUNT):
        item_bias += bias_model[COEFFICIENTS, feature] * bias_model[BIAS_FEATURES, feature]
    if get_fixed_factor_count(rank):
        q[0], q[1] = item_bias * inverse_stddev, bias_model[BIAS_FEATURES, ITEM_POPULARITY_FEATURE] * inverse_stddev
        user_bias -= 0.5 * p[1]
    p[rank], q[rank] = user_bias, item_bias


@inline_kernel
def _update_base_bias(state: Float32Array, step: float, precision: float, process_noise: float) -> None:
    state[RATING_COUNT] += 1
    state[BASE_BIAS] += state[BASE_BIAS_VARIANCE] * step
    state[BASE_BIAS_VARIANCE] += process_noise - state[BASE_BIAS_VARIANCE] ** 2 * precision


@inline_kernel
def _adapt_regularization(global_state: NDArray[np.float64], residual: float, interaction: float) -> None:
    """Decrease the regularization while `interaction` (p·q) is too small for new ratings, and increase it otherwise."""
    global_state[INTERACTION_MEAN_SQUARE] += 0.01 * (
        interaction * interaction + 1e-6 - global_state[INTERACTION_MEAN_SQUARE]
    )
    change = 1 - _REGULARIZATION_STEP * residual * interaction / math.sqrt(global_state[INTERACTION_MEAN_SQUARE])
    regularization = global_state[REGULARIZATION] * (0.5 + 0.5 * change * change)
    global_state[REGULARIZATION] = min(max(regularization, _MIN_REGULARIZATION), _MAX_REGULARIZATION)


@inline_kernel
def _update_rating_moments(global_state: NDArray[np.float64], rating: float) -> None:
    """Apply Welford's update. The model's unit is the observed standard deviation, so a too wide scale is harmless."""
    if global_state[LEARNED_RATING_COUNT] == 0:
        global_state[GLOBAL_BIAS] = rating
    global_state[LEARNED_RATING_COUNT] += 1
    deviation, weight = rating - global_state[RATING_MEAN], 1 / global_state[LEARNED_RATING_COUNT]
    global_state[RATING_MEAN] += deviation * weight
    global_state[RATING_VARIANCE] += (
        deviation * (rating - global_state[RATING_MEAN]) - global_state[RATING_VARIANCE]
    ) * weight
    global_state[RATING_STDDEV] = math.sqrt(max(global_state[RATING_VARIANCE], 1e-36))

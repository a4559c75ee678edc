"""The training loop of the biased factor model: a Kalman update for each new rating, then a replay of stored ones."""

import math

import numpy as np

from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.dot_product import compute_dot_product
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import VECTOR_WIDTH, load_vector, mask_range, prefetch, store_vector
from .kalman_update import apply_kalman_update, compute_interaction_variance, get_fixed_factor_count
from .negative_sampling import is_implied, is_valid_negative, sample_row
from .weights import (
    BASE_BIAS_VARIANCE,
    COEFFICIENTS,
    FACTOR_PRIOR_VARIANCE,
    GLOBAL_BIAS,
    NOISE_VARIANCE,
    RATING_COUNT,
    RATING_STDDEV,
    REGULARIZATION,
    REPLAY_CURSOR,
    REPLAY_END,
    SCALE_LOW,
    SHORT_TERM_FEATURE,
    SHORT_TERM_RESIDUAL,
    Weights,
)

_REPLAY_LEARNING_RATE = 0.8
# Each new rating is followed by min(_MIN_REPLAY_COUNT + _REPLAY_BUDGET // row count, _MAX_REPLAY_COUNT) replays.
_MIN_REPLAY_COUNT, _REPLAY_BUDGET, _MAX_REPLAY_COUNT = 2, 100_000, 32
_PREFETCH_DISTANCE = 8


@kernel
def learn_rows(
    weights: Weights,
    rows: IndexArray,
    users: IndexArray,
    items: IndexArray,
    values: Float32Array,
    implied_values: Float32Array,
    pending_counts: IndexArray,
    predictions: Float32Array,
) -> None:
    """Learn `rows` of the rating table in order, each followed by replays of rows that were learned earlier.

    Args:
        weights: The model, updated in place.
        rows: The rows to learn, shape (n,).
        users: The user column of the whole table.
        items: The item column.
        values: The rating column, with NaN for a retracted rating.
        implied_values: A rating with one of these values is followed by a sampled negative, in replay too.
        pending_counts: Zeros, with a power-of-two length. An updated rating lies within the replay range before it is
            learned, so it is counted here, by the low bits of its row, and replay skips it until then.
        predictions: Receives the prediction for each row before it was learned, shape (n,).
    """
    global_state, mask = weights.global_state, len(pending_counts) - 1
    replay_end = final_replay_end = min(int(global_state[REPLAY_END]), len(values))
    cursor, min_rating = int(global_state[REPLAY_CURSOR]), np.float32(global_state[SCALE_LOW])
    for row in rows:
        pending_counts[row & mask] += row < final_replay_end
        final_replay_end = max(final_replay_end, row + 1)
    for index in range(len(rows)):
        row = rows[index]
        pending_counts[row & mask] -= row < replay_end
        replay_end = max(replay_end, row + 1)
        if math.isnan(values[row]):
            predictions[index] = math.nan
            continue
        prefetch_row = rows[min(index + _PREFETCH_DISTANCE, len(rows) - 1)]
        _prefetch_weights(weights, users[prefetch_row], items[prefetch_row])
        is_paired = is_implied(implied_values, values[row])
        predictions[index] = apply_kalman_update(weights, users[row], items[row], values[row], is_paired)
        # The negatives are consecutive rows from a random one on, which costs few cache misses in the table.
        sampled_row = sample_row(row + 1, np.int64(0), row) if len(implied_values) else 0
        if len(implied_values):
            _prefetch_negatives(weights, items, values, rows, index)
        if is_paired and is_valid_negative(items, values, items[row], sampled_row):
            apply_kalman_update(weights, users[row], items[sampled_row], min_rating, is_paired)
        replay_count = min(_MIN_REPLAY_COUNT + _REPLAY_BUDGET // replay_end, _MAX_REPLAY_COUNT)
        for _ in range(replay_count // 2 if is_paired else replay_count):  # a pair takes two steps
            cursor = cursor + 1 if cursor + 1 < replay_end else 0
            prefetch_row = min(cursor + _PREFETCH_DISTANCE, replay_end - 1)
            _prefetch_weights(weights, users[prefetch_row], items[prefetch_row])
            if pending_counts[cursor & mask] == 0 and not math.isnan(values[cursor]):
                _replay_rating(weights, users[cursor], items[cursor], values[cursor])
                if is_implied(implied_values, values[cursor]):
                    sampled_row = sampled_row + 1 if sampled_row + 1 < replay_end else 0
                    if is_valid_negative(items, values, items[cursor], sampled_row):
                        _replay_rating(weights, users[cursor], items[sampled_row], min_rating)
    global_state[REPLAY_END], global_state[REPLAY_CURSOR] = replay_end, cursor


@inline_kernel
def _replay_rating(weights: Weights, user: int, item: int, rating: float) -> None:
    """Apply a regularized gradient step for a stored rating. It is not new evidence, so the variances do not change."""
    global_state = weights.global_state
    p, q = weights.user_factors[user], weights.item_factors[item]
    user_state, item_state = weights.user_state[user], weights.item_state[item]
    if user_state[RATING_COUNT] == 0 or item_state[RATING_COUNT] == 0:
        return
    rank = len(p) - 1
    stddev = np.float32(global_state[RATING_STDDEV])
    inverse_stddev = np.float32(1) / stddev
    interaction = compute_dot_product(p, q, 0, rank)
    variance = compute_interaction_variance(p, q, user_state, item_state, inverse_stddev)
    variance += user_state[NOISE_VARIANCE] + user_state[BASE_BIAS_VARIANCE] + item_state[BASE_BIAS_VARIANCE]
    # The current short-term residual does not apply to an old rating.
    user_bias = p[rank] - weights.bias_model[COEFFICIENTS, SHORT_TERM_FEATURE] * user_state[SHORT_TERM_RESIDUAL]
    learning_rate = np.float32(_REPLAY_LEARNING_RATE) / variance
    error = np.float32(rating - global_state[GLOBAL_BIAS] - user_bias - q[rank] - interaction)
    step = error * learning_rate * inverse_stddev
    weight_decay = np.float32(global_state[REGULARIZATION]) * learning_rate
    prior_precision = user_state[NOISE_VARIANCE] * np.float32(1 / FACTOR_PRIOR_VARIANCE)
    # The prior is divided among the ratings, and among at least 3, so that one step cannot shrink a factor past zero.
    user_penalty = prior_precision / max(user_state[RATING_COUNT], np.float32(3))
    item_penalty = prior_precision / max(item_state[RATING_COUNT], np.float32(3))
    fixed_count = get_fixed_factor_count(rank)
    for offset in range(0, rank, VECTOR_WIDTH):
        p_values, q_values = load_vector(p, offset), load_vector(q, offset)
        p_variances = mask_range(load_vector(user_state, offset), fixed_count - offset, rank - offset)
        q_variances = mask_range(load_vector(item_state, offset), fixed_count - offset, rank - offset)
        p_gradient = q_values * (step * stddev) - p_values * (q_variances + user_penalty) * weight_decay
        store_vector(p, offset, p_values + p_variances * p_gradient)
        q_gradient = p_values * (step * inverse_stddev) - q_values * (p_variances + item_penalty) * weight_decay
        store_vector(q, offset, q_values + q_variances * q_gradient)


@inline_kernel
def _prefetch_negatives(
    weights: Weights, items: IndexArray, values: Float32Array, rows: IndexArray, index: int
) -> None:
    """Prefetch the sampled row of a later rating, and the weights of the first two negatives of a nearer one."""
    far_row = rows[min(index + _PREFETCH_DISTANCE, len(rows) - 1)]
    near_row = rows[min(index + _PREFETCH_DISTANCE // 2, len(rows) - 1)]
    sampled_row = sample_row(far_row + 1, np.int64(0), far_row)
    prefetch(items[:, None], sampled_row)
    prefetch(values[:, None], sampled_row)
    sampled_row = sample_row(near_row + 1, np.int64(0), near_row)
    for row in range(sampled_row, min(sampled_row + 2, len(items))):
        prefetch(weights.item_factors, items[row])
        prefetch(weights.item_state, items[row])


@inline_kernel
def _prefetch_weights(weights: Weights, user: int, item: int) -> None:
    prefetch(weights.user_factors, user)
    prefetch(weights.user_state, user)
    prefetch(weights.item_factors, item)
    prefetch(weights.item_state, item)

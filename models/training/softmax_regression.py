"""Fits the ranker's weights: a softmax regression over each example's candidates, with a Gaussian prior.

The solver is a projected Newton method. scipy's L-BFGS-B solves the same problem in a similar time (13 to 63 ms against
21 to 56 ms on MovieLens and FilmTrust), but importing it takes 0.8 s of CPU time, more than training on either.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..features.feature import Feature
from ..features.segments import SEGMENT_ACTIVITY, SEGMENTS
from ..numeric.arrays import Float32Array
from ..numeric.jit import kernel
from ..ranking.linear_ranker import get_prior_weights
from .examples import TrainingSet

type Float64Array = NDArray[np.float64]

_SCHEDULE = ((96, 2), (40, 3))
"""Pairs of (candidates kept, Newton steps). Users see only the top of a list, so the last steps fit only the top."""
_SHARED_VARIANCE, _ACTIVITY_VARIANCE, _SEGMENT_VARIANCE = 0.04, 0.1, 0.03
"""The parts of a weight's prior variance: common to all segments, common to those of one activity, and its own."""
_EXAMPLE_WEIGHT_EXPONENT = 0.5
"""An example's weight is its total gain to this power: higher for a user with many likes, but not in proportion."""
_MAX_STEP_HALVINGS = 8
_COORDINATE_DESCENT_SWEEPS = 300


def fit_weights(features: Sequence[Feature], examples: TrainingSet) -> Float32Array:
    """Return weights with the shape (segments, features). A segment with few examples borrows from the others."""
    has_same_activity = SEGMENT_ACTIVITY[:, None] == SEGMENT_ACTIVITY
    covariance = _SHARED_VARIANCE + _ACTIVITY_VARIANCE * has_same_activity + _SEGMENT_VARIANCE * np.eye(len(SEGMENTS))
    feature_precision = np.diag([feature.prior_precision for feature in features])
    precision = np.kron(np.linalg.inv(covariance), feature_precision).astype(np.float64)
    prior = get_prior_weights(features).ravel().astype(np.float64)
    lower_bounds = np.tile(np.array([feature.lower_bound for feature in features], np.float32), len(SEGMENTS))
    blocks = [slice(index * len(features), (index + 1) * len(features)) for index in range(len(SEGMENTS))]

    def compute_objective(weights: Float64Array, subsets: Sequence[TrainingSet]) -> float:
        loss = sum(_compute_loss(subset, weights[block]) for subset, block in zip(subsets, blocks, strict=True))
        return loss + float((weights - prior) @ precision @ (weights - prior)) / 2

    weights = prior.copy()
    for candidate_count, step_count in _SCHEDULE:
        subsets = [
            _select_examples(examples, segment, weights[block], candidate_count) for segment, block in enumerate(blocks)
        ]
        objective = compute_objective(weights, subsets)
        for _ in range(step_count):
            gradient, hessian = precision @ (weights - prior), precision.copy()
            for subset, block in zip(subsets, blocks, strict=True):
                _add_derivatives(subset, weights[block], gradient[block], hessian[block, block])
            step = np.zeros_like(weights)
            _solve_bounded_newton_step(hessian, gradient, lower_bounds - weights, step)
            for _ in range(_MAX_STEP_HALVINGS):
                if (new_objective := compute_objective(weights + step, subsets)) <= objective:
                    weights, objective = weights + step, new_objective
                    break
                step /= 2
    return weights.reshape(len(SEGMENTS), len(features)).astype(np.float32)


def _compute_scores(examples: TrainingSet, weights: Float64Array) -> Float32Array:
    return np.where(examples.is_valid, weights.astype(np.float32) @ examples.values, np.float32(-1e9))


def _select_examples(examples: TrainingSet, segment: int, weights: Float64Array, candidate_count: int) -> TrainingSet:
    """Return the examples of `segment` with their best `candidate_count` candidates, and with weighted gains."""
    subset = TrainingSet(*(column[examples.segments == segment] for column in examples))
    if candidate_count < subset.is_valid.shape[1]:
        columns = np.argpartition(-_compute_scores(subset, weights), candidate_count, axis=1)[:, :candidate_count]
        kept = np.flatnonzero(np.take_along_axis(subset.gains, columns, 1).any(axis=1))
        rows, columns = kept[:, None], columns[kept]
        values = np.ascontiguousarray(subset.values[rows, :, columns].transpose(0, 2, 1))
        subset = TrainingSet(subset.segments[kept], values, subset.is_valid[rows, columns], subset.gains[rows, columns])
    total_gains = subset.gains.sum(axis=1, keepdims=True)
    return subset._replace(gains=subset.gains * total_gains ** np.float32(_EXAMPLE_WEIGHT_EXPONENT - 1))


def _compute_log_probabilities(examples: TrainingSet, weights: Float64Array) -> Float32Array:
    scores = _compute_scores(examples, weights)
    scores -= scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def _compute_loss(examples: TrainingSet, weights: Float64Array) -> float:
    return -float((examples.gains * _compute_log_probabilities(examples, weights)).sum(dtype=np.float64))


def _add_derivatives(
    examples: TrainingSet, weights: Float64Array, gradient: Float64Array, hessian: Float64Array
) -> None:
    probabilities = np.exp(_compute_log_probabilities(examples, weights))
    centered = examples.values - examples.values @ probabilities[:, :, None]
    gradient -= (centered @ examples.gains[:, :, None]).sum(axis=(0, 2))
    centered *= np.sqrt(probabilities * examples.gains.sum(axis=1, keepdims=True))[:, None]
    hessian += (centered @ centered.transpose(0, 2, 1)).sum(axis=0)


@kernel
def _solve_bounded_newton_step(
    hessian: Float64Array, gradient: Float64Array, lower_bounds: Float64Array, step: Float64Array
) -> None:
    """Minimize gradient·step + step·hessian·step / 2 subject to step ≥ lower_bounds, by coordinate descent."""
    for _ in range(_COORDINATE_DESCENT_SWEEPS):
        for index in range(len(step)):
            derivative = gradient[index]
            for other in range(len(step)):
                derivative += hessian[index, other] * step[other]
            step[index] = max(step[index] - derivative / hessian[index, index], lower_bounds[index])

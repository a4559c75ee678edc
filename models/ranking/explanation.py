"""Attributes each listed item to one reason, and checks the item that the reason names."""

import numpy as np

from ..features.extractor import FeatureBatch
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..query import Histories
from ..state.adjacency import Adjacency, get_last_neighbor_range
from .linear_ranker import LinearRanker
from .ranked_lists import NO_CAUSE, RankedLists
from .reasons import Reason

_MAX_HISTORY_LENGTH = 1024


def assign_reasons(ranker: LinearRanker, batch: FeatureBatch, columns: IndexArray, lists: RankedLists) -> None:
    """Give each item in `lists` the supported reason whose features add most to its score, or else `POPULAR`.

    Each row of `columns` starts with the listed items' columns in `batch`. A reason from a re-ranking step is kept.
    """
    contributions = np.empty((lists.items.shape[1], len(Reason)), np.float32)
    weights = ranker.weights[batch.segments]
    _assign_reasons(weights, ranker.feature_reasons, batch.values, batch.is_supported, columns, contributions, lists)


@kernel
def remove_unliked_causes(histories: Histories, positive_threshold: float, causes: IndexArray) -> None:
    """Remove each of `causes`, (lists, k), that is not a like in its history. Sources also use medium ratings."""
    for row in range(len(causes)):
        key = np.int64(histories.keys[row])
        start, stop = get_last_neighbor_range(histories.ratings, key, np.int64(_MAX_HISTORY_LENGTH))
        for index, cause in enumerate(causes[row]):
            position = stop - 1 if cause != NO_CAUSE else -1
            while position >= start and histories.ratings.entries[position].neighbor != cause:
                position -= 1
            if position < start or histories.ratings.entries[position].value < positive_threshold:
                causes[row, index] = NO_CAUSE


@kernel
def relabel_unrated_items(ratings_by_item: Adjacency, lists: RankedLists) -> None:
    """Replace the reason `POPULAR` with `NEW` for each item in `lists` that has no ratings."""
    for row in range(len(lists.users)):
        for index in range(lists.size[row]):
            if (
                lists.reasons[row, index] == Reason.POPULAR.value
                and not ratings_by_item.spans[lists.items[row, index]].size
            ):
                lists.reasons[row, index] = Reason.NEW.value


@inline_kernel
def _select_reason(contributions: Float32Array, is_supported: BoolArray, row: int, column: int) -> int:
    if is_supported[Reason.FRIENDS.value, row, column]:  # followees are the more specific part of the network
        contributions[Reason.FRIENDS.value] += contributions[Reason.NETWORK.value]
        contributions[Reason.NETWORK.value] = 0
    if not is_supported[Reason.TRENDING.value, row, column]:  # the forecast is high, but no higher than in the past
        contributions[Reason.POPULAR.value] += contributions[Reason.TRENDING.value]
    if not is_supported[Reason.SIMILAR.value, row, column]:  # the evidence is one user, or only an embedding
        is_from_neighbor = is_supported[Reason.NEIGHBORS.value, row, column]
        weaker_reason = Reason.NEIGHBORS.value if is_from_neighbor else Reason.PREDICTED.value
        contributions[weaker_reason] += contributions[Reason.SIMILAR.value]
    best_reason, best_contribution = Reason.POPULAR.value, np.float32(0)
    for reason in range(len(contributions)):
        if contributions[reason] > best_contribution and is_supported[reason, row, column]:
            best_reason, best_contribution = reason, contributions[reason]
    return best_reason


@kernel
def _assign_reasons(
    weights: Float32Array,
    feature_reasons: IndexArray,
    values: Float32Array,
    is_supported: BoolArray,
    columns: IndexArray,
    contributions: Float32Array,
    lists: RankedLists,
) -> None:
    for row in range(len(columns)):
        size = lists.size[row]
        contributions[:size] = 0
        for feature in range(len(values)):
            weight, reason, row_values = (
                weights[row, feature],
                np.uint32(feature_reasons[feature]),
                values[feature, row],
            )
            for index in range(size):
                contributions[index, reason] += weight * row_values[np.uint32(columns[row, index])]
        for index in range(size):
            if lists.reasons[row, index] == Reason.POPULAR.value:
                lists.reasons[row, index] = _select_reason(contributions[index], is_supported, row, columns[row, index])

"""The re-ranking stage: orders the eligible candidates by score, lets each step change that order, and lists the first.

Nothing here depends on the length of the lists, so a list is a prefix of a longer one and pages do not overlap.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..component import Stage
from ..features.extractor import FeatureBatch
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.item_masks import ItemMasks, is_allowed
from ..numeric.jit import inline_kernel, kernel
from ..retrieval.eligibility import EligibilityFilter, is_eligible
from ..retrieval.merge import MAX_EXCLUSIONS_SCANNED
from ..state.adjacency import get_degree
from .linear_ranker import LinearRanker
from .ranked_lists import RankedLists


class CandidateOrder(NamedTuple):
    """The eligible candidates of list `n`, best first, are at the columns `columns[n, : sizes[n]]` of the batch."""

    columns: IndexArray  # (lists, candidates)
    sizes: IndexArray  # (lists,)
    scores: Float32Array  # (lists, candidates), by position: they stay in descending order when a candidate moves
    reasons: NDArray[np.uint8]  # (lists, candidates), by column: any but `POPULAR` overrides the features' reason
    is_demoted: BoolArray  # (lists, candidates), by column: later steps promote the candidate only if no other will do


class RerankingStep(Stage):
    """Changes the ranker's result. Each hook is optional, and is called on every step before the next hook."""

    def adjust_scores(self, batch: FeatureBatch, ranker: LinearRanker, scores: Float32Array) -> None:
        """Modify `scores`, which have the shape of `batch.candidates.items`."""

    def reorder_candidates(self, batch: FeatureBatch, order: CandidateOrder) -> None:
        """Permute the used part of each row of `order.columns`."""

    def edit_lists(self, batch: FeatureBatch, lists: RankedLists) -> None:
        """Modify the finished `lists`. An added item must be eligible, and allowed by `lists.masks`."""


def order_candidates(
    items: IndexArray,
    scores: Float32Array,
    eligibility: EligibilityFilter,
    lists: RankedLists,
    retrieved_count: int = 0,
) -> CandidateOrder:
    """Return the candidates that `lists` may contain, in descending order of score. Ties go to the lower item index.

    Args:
        items: The candidates, with the shape (lists, candidates) and padded with -1.
        scores: The score of each candidate.
        eligibility: The current filter.
        lists: Only their users and masks are read.
        retrieved_count: This many of the first columns are from `Retriever`. They are checked again only for a user
            with more exclusions than it reads.
    """
    columns, sizes = np.zeros(items.shape, np.int32), np.zeros(len(items), np.int32)
    reasons, is_demoted = np.zeros(items.shape, np.uint8), np.zeros(items.shape, np.bool_)
    order = CandidateOrder(columns, sizes, np.empty(items.shape, np.float32), reasons, is_demoted)
    _order_candidates(items, scores, np.argsort(-scores), eligibility, lists.users, lists.masks, retrieved_count, order)
    return order


def write_lists(items: IndexArray, order: CandidateOrder, lists: RankedLists) -> None:
    """Copy the first candidates in `order` to the empty `lists`."""
    _write_lists(items, order, lists)


@inline_kernel
def promote_candidate(columns: IndexArray, position: int, new_position: int) -> None:
    """Move an entry of one row of `CandidateOrder.columns` forward, and those that it passes back by one."""
    column = columns[position]
    for index in range(position, new_position, -1):
        columns[index] = columns[index - 1]
    columns[new_position] = column


@kernel
def _order_candidates(
    items: IndexArray,
    scores: Float32Array,
    descending_columns: NDArray[np.intp],
    eligibility: EligibilityFilter,
    users: IndexArray,
    masks: ItemMasks,
    retrieved_count: int,
    order: CandidateOrder,
) -> None:
    for row in range(len(items)):
        user, columns, ordered_scores, size = np.int64(users[row]), order.columns[row], order.scores[row], 0
        degree = max(get_degree(eligibility.ratings.by_source, user), get_degree(eligibility.seen.by_source, user))
        checked_count = retrieved_count if degree <= MAX_EXCLUSIONS_SCANNED else 0
        for column in descending_columns[row]:
            item, score, position = np.int64(items[row, column]), scores[row, column], size
            if item < 0:
                continue
            if column < checked_count or (is_allowed(masks, row, item) and is_eligible(eligibility, user, item)):
                while position and ordered_scores[position - 1] == score and items[row, columns[position - 1]] > item:
                    columns[position] = columns[position - 1]
                    position -= 1
                columns[position], ordered_scores[size] = column, score
                size += 1
        order.sizes[row] = size


@kernel
def _write_lists(items: IndexArray, order: CandidateOrder, lists: RankedLists) -> None:
    for row in range(len(items)):
        lists.size[row] = min(order.sizes[row], lists.items.shape[1])
        for position in range(lists.size[row]):
            column = order.columns[row, position]
            lists.items[row, position], lists.scores[row, position] = items[row, column], order.scores[row, position]
            lists.reasons[row, position] = order.reasons[row, column]

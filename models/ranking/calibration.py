"""Gives each target category of a list a minimum fraction of its first positions."""

import numpy as np

from ..features.extractor import FeatureBatch
from ..numeric.arrays import IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedView
from ..retrieval.interests import Categories
from ..similarity.category_targets import MAX_INTERESTS, MAX_SHARED_CATEGORIES, find_category_targets
from ..similarity.category_tree import NO_CATEGORY
from .reasons import Reason
from .reranker import CandidateOrder, RerankingStep, promote_candidate

_DEFAULT_QUOTA, _QUOTA_WINDOW = 5, 10
"""A quota is a number of items in every `_QUOTA_WINDOW` positions."""
_MAX_POSITIONS = 20

# A candidate's mask has one bit for each property, and a higher bit takes precedence. The lowest are the interests.
_BIT_COUNT = MAX_INTERESTS + 5
_SMALLEST_SHARED, _ANY_INTEREST, _NOT_DEMOTED, _SECOND_SHARED, _THIRD_SHARED = (
    1 << bit for bit in range(_BIT_COUNT - 1, MAX_INTERESTS - 1, -1)
)
_ANY_SHARED = _SMALLEST_SHARED | _SECOND_SHARED | _THIRD_SHARED
_TARGET_MASKS = np.array(
    [_SMALLEST_SHARED, _SECOND_SHARED, _THIRD_SHARED, *(_ANY_INTEREST | 1 << bit for bit in range(MAX_INTERESTS))]
)
"""By column of `find_category_targets`."""


class CategoryCalibration(RerankingStep):
    """Wherever a target is behind its quota, the best candidate that matches it is moved to that position.

    Each shared category has the whole quota, and the interests divide one among them.
    """

    required_components = (Categories,)

    def reorder_candidates(self, batch: FeatureBatch, order: CandidateOrder) -> None:
        view, items = self.components[Categories].view, batch.candidates.items
        targets = find_category_targets(self.model, view, batch.query)
        if targets.max(initial=NO_CATEGORY) != NO_CATEGORY:
            quota = round(_DEFAULT_QUOTA * self.model.settings.personalization)
            scratch = np.zeros(view.tree.capacity + 1, np.int32), np.empty(items.shape[1], np.int32)
            _calibrate_lists(view.paths, targets, quota, items, *scratch, np.empty(_BIT_COUNT, np.int32), order)


@inline_kernel
def _write_masks(
    paths: RaggedView,
    targets: IndexArray,
    items: IndexArray,
    columns: IndexArray,
    category_masks: IndexArray,
    masks: IndexArray,
) -> None:
    """Set `masks` at `columns`. `category_masks` has zeros by category + 1, so that `NO_CATEGORY` has an entry."""
    for slot, category in enumerate(targets):
        category_masks[category + 1] |= _TARGET_MASKS[slot] * (category != NO_CATEGORY)
    for column in columns:
        start, mask = paths.start[items[column]], 0
        for category in paths.values[start : start + paths.size[items[column]]]:
            mask |= category_masks[np.uint32(category + 1)]
        masks[column] = mask
    for category in targets:
        category_masks[category + 1] = 0


@inline_kernel
def _get_due_mask(counts: IndexArray, position: int, quota: int, interest_quota: int) -> int:
    """Return the bits whose `counts` are too low for the positions up to `position`."""
    due_mask = 0
    for bit in range(_BIT_COUNT):
        is_due = counts[bit] * _QUOTA_WINDOW < (position + 1) * (interest_quota if bit < MAX_INTERESTS else quota)
        due_mask |= np.int64(is_due) << bit
    return due_mask


@kernel
def _calibrate_lists(
    paths: RaggedView,
    targets: IndexArray,
    quota: int,
    items: IndexArray,
    category_masks: IndexArray,
    masks: IndexArray,
    counts: IndexArray,
    order: CandidateOrder,
) -> None:
    """`category_masks`, `masks` (by column) and `counts` (by bit) are scratch arrays."""
    for row in range(len(targets)):
        interest_count, present_mask, columns = 0, 0, order.columns[row, : order.sizes[row]]
        for category in targets[row, MAX_SHARED_CATEGORIES:]:
            interest_count += category != NO_CATEGORY
        if not interest_count and targets[row, 0] == NO_CATEGORY:
            continue
        _write_masks(paths, targets[row], items[row], columns, category_masks, masks)
        for column in columns:
            present_mask |= masks[column]
            masks[column] |= 0 if order.is_demoted[row, column] else _NOT_DEMOTED
        interest_quota, counts[:] = max(quota // max(interest_count, 1), min(quota, 1)), 0
        for position in range(min(len(columns), _MAX_POSITIONS)):
            due_mask = _get_due_mask(counts, position, quota, interest_quota) & present_mask | _NOT_DEMOTED
            best_position, best_mask = position, masks[columns[position]] & due_mask
            for other_position in range(position + 1, len(columns)):
                if best_mask == due_mask:
                    break
                if masks[columns[other_position]] & due_mask > best_mask:
                    best_position, best_mask = other_position, masks[columns[other_position]] & due_mask
            if best_position != position:
                reason = Reason.CATEGORY.value if best_mask & _ANY_SHARED else Reason.INTERESTS.value
                order.reasons[row, columns[best_position]] = reason
                promote_candidate(columns, best_position, position)
            for bit in range(_BIT_COUNT):
                counts[bit] += masks[columns[position]] >> bit & 1

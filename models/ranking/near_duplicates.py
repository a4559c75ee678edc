"""Keeps the parts of one series, or the variants of one product, from filling a list."""

import numpy as np

from ..features.extractor import FeatureBatch
from ..numeric.arrays import IndexArray
from ..numeric.jit import kernel
from ..similarity.title_stems import NO_STEM, TitleStems
from .reranker import CandidateOrder, RerankingStep

MAX_ITEMS_PER_STEM = 3


class NearDuplicateLimit(RerankingStep):
    """After the best `MAX_ITEMS_PER_STEM` candidates with one title stem, the rest move behind all others."""

    required_components = (TitleStems,)

    def reorder_candidates(self, batch: FeatureBatch, order: CandidateOrder) -> None:
        items = batch.candidates.items
        kept_stems, demoted_columns = np.empty((2, items.shape[1]), np.int32)
        _demote_duplicates(self.components[TitleStems].stems, items, kept_stems, demoted_columns, order)


@kernel
def _demote_duplicates(
    stems: IndexArray, items: IndexArray, kept_stems: IndexArray, demoted_columns: IndexArray, order: CandidateOrder
) -> None:
    """`kept_stems` and `demoted_columns` are scratch arrays."""
    for row in range(len(items)):
        columns, stem_count, demoted_count = order.columns[row, : order.sizes[row]], 0, 0
        for position, column in enumerate(columns):
            stem, occurrence_count = stems[items[row, column]] if items[row, column] < len(stems) else NO_STEM, 0
            for index in range(stem_count if stem != NO_STEM else 0):
                occurrence_count += kept_stems[index] == stem
            if occurrence_count == MAX_ITEMS_PER_STEM:
                demoted_columns[demoted_count], order.is_demoted[row, column] = column, True
                demoted_count += 1
            else:
                columns[position - demoted_count], kept_stems[stem_count] = column, stem
                stem_count += stem != NO_STEM
        for index in range(demoted_count):
            columns[len(columns) - demoted_count + index] = demoted_columns[index]

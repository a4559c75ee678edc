"""Selects the items for which embeddings and co-occurrence neighbors are computed."""

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray

_MAX_ITEM_COUNT = 8192
_MIN_RATING_COUNT = 3


def assign_item_rows(rating_counts: NDArray[np.intp]) -> tuple[IndexArray, NDArray[np.intp]]:
    """Number the most rated items from 1, in descending order of `rating_counts`. All other items share row 0.

    Returns:
        The row of each item, and the item of each row from 1. No item is selected unless at least two qualify.
    """
    selected = np.argsort(-rating_counts, kind="stable")[:_MAX_ITEM_COUNT]
    selected = selected[rating_counts[selected] >= _MIN_RATING_COUNT]
    if len(selected) < 2:
        selected = selected[:0]
    item_rows = np.zeros(len(rating_counts), np.int32)
    item_rows[selected] = np.arange(1, len(selected) + 1)
    return item_rows, selected

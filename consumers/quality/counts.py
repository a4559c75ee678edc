"""The layout of the sums from which every quality figure follows. Two sets of sums are combined by addition."""

import numpy as np
from numpy.typing import NDArray

type Counts = NDArray[np.float64]
"""Shape (rows, `COLUMN_COUNT`): a row per segment, and then a row per bucket of each variant. Checkpoints store it."""

SEGMENT_NAMES = "new", "cold", "warm"
NEW, COLD, WARM = range(3)
FIRST_UNIT_ROW = len(SEGMENT_NAMES)

COLUMN_COUNT = 9
EVENTS, HITS, DCG, TRENDING_HITS, TRENDING_DCG, FALLBACK_EVENTS, IMPRESSIONS, CLICKS, CONVERSIONS = range(COLUMN_COUNT)


def create_counts(unit_count: int) -> Counts:
    return np.zeros((FIRST_UNIT_ROW + unit_count, COLUMN_COUNT))

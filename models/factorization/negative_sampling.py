"""Negative examples for implied ratings, which are almost equal and so give a factor model nothing to separate.

A negative is the item of a random row of the rating table, learned with the lowest rating. Items are therefore drawn by
popularity, and the factors learn how much more often a user chooses an item than users in general do.
"""

import math

import numpy as np

from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.hashing import hash_to_uniform
from ..numeric.jit import inline_kernel

NO_IMPLIED_VALUES: Float32Array = np.zeros(0, np.float32)


@inline_kernel
def is_implied(implied_values: Float32Array, rating: float) -> bool:
    """Return whether `rating` is one of `implied_values`, which are the result of `list_implied_values`."""
    match_count = np.int32(0)
    for index in range(len(implied_values)):  # vectorizes, unlike a binary search
        match_count = np.int32(match_count + (implied_values[index] == rating))
    return bool(match_count > 0)


@inline_kernel
def sample_row(row_count: int, seed: int, counter: int) -> int:
    """Return a row below `row_count` that depends only on the arguments."""
    return np.int64((hash_to_uniform(np.int64(seed), np.int64(counter)) + 1) * 0.5 * row_count)


@inline_kernel
def is_valid_negative(items: IndexArray, values: Float32Array, positive_item: int, sampled_row: int) -> bool:
    """Return whether `sampled_row` of the rating table is live, and has another item than `positive_item`."""
    return not math.isnan(values[sampled_row]) and items[sampled_row] != positive_item

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from thawrec.models.numeric.simd import VECTOR_WIDTH, load_vector, mask_range, reduce_sum, store_vector


@njit
def apply_vector_operations(x, y, start, stop):
    total = 0.0
    for column in range(0, len(x), VECTOR_WIDTH):
        total += reduce_sum(load_vector(x, column))
        result = load_vector(x, column) * load_vector(y, column) - load_vector(y, column) * 2 + 1
        store_vector(x, column, mask_range(result, start - column, stop - column))
    return total


@given(st.integers(1, 50), st.integers(0, 50), st.integers(0, 50))
def test_vector_operations_match_numpy_and_write_only_their_row(length, start, stop):
    x, y = np.random.default_rng(length).normal(size=(2, 3, length)).astype(np.float32)
    expected, expected_total = x.copy(), x[1].sum()
    expected[1] = 0
    expected[1, start:stop] = (x[1] * y[1] - y[1] * 2 + 1)[start:stop]
    assert apply_vector_operations(x[1], y[1], start, stop) == pytest.approx(expected_total, abs=1e-4)
    assert x == pytest.approx(expected, abs=1e-5)

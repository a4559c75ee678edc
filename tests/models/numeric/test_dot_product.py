import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thawrec.models.numeric.dot_product import compute_dot_product


@given(st.lists(st.integers(0, 50), min_size=3, max_size=3).map(sorted))
def test_dot_product_equals_numpy_on_any_range(bounds):
    start, stop, length = bounds
    first, second = np.random.default_rng(0).normal(size=(2, length)).astype(np.float32)
    expected = first[start:stop] @ second[start:stop]
    assert compute_dot_product(first, second, start, stop) == pytest.approx(expected, abs=1e-4)

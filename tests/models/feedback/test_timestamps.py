import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.pipeline import HOUR_MS
from thawrec.models.feedback.timestamps import argsort_by_time, compute_occurrence_index, has_informative_timestamps


@pytest.mark.parametrize(
    ("timestamps_ms", "expected"),
    [
        (np.arange(99) * HOUR_MS, True),
        (np.append(np.zeros(80), np.arange(1, 21) * HOUR_MS), True),
        (np.zeros(0), False),
        (np.zeros(99), False),
        (10**12 + np.arange(9999), False),
        (np.append(10**12 + np.arange(99), [1, 10**15]), False),
    ],
    ids=["hourly", "after a backfill without timestamps", "empty", "no timestamps", "bulk import", "outliers"],
)
def test_timestamps_are_informative_only_with_one_hour_range(timestamps_ms, expected):
    assert has_informative_timestamps(timestamps_ms) is expected


@given(st.lists(st.integers(0, 9)))
def test_argsort_by_time_returns_a_sorting_permutation(days):
    timestamps_ms = np.array(days, np.int64) * 24 * HOUR_MS
    order = np.arange(len(days))[argsort_by_time(timestamps_ms)]
    assert sorted(order) == list(range(len(days)))
    assert timestamps_ms[order].tolist() == sorted(timestamps_ms)


@given(st.lists(st.integers(0, 5)))
def test_occurrence_index_counts_earlier_equal_keys(keys):
    expected = [keys[:index].count(key) for index, key in enumerate(keys)]
    assert compute_occurrence_index(np.array(keys, np.int32)).tolist() == expected

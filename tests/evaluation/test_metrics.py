import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thawrec.evaluation import metrics


@given(st.permutations(range(12)), st.sets(st.integers(0, 11), min_size=1), st.integers(1, 12))
def test_ndcg_and_recall_equal_their_definitions(order, relevant_items, k):
    is_hit, relevant_counts = (
        np.array([[item in relevant_items for item in order[:k]]]),
        np.array([len(relevant_items)]),
    )
    dcg = sum(1 / math.log2(rank + 1) for rank, item in enumerate(order[:k], 1) if item in relevant_items)
    ideal_dcg = sum(1 / math.log2(rank + 1) for rank in range(1, min(k, len(relevant_items)) + 1))
    assert metrics.compute_ndcg(is_hit, relevant_counts) == pytest.approx([dcg / ideal_dcg])
    assert metrics.compute_recall(is_hit, relevant_counts) == pytest.approx(
        [len(relevant_items & set(order[:k])) / len(relevant_items)]
    )


def test_user_without_relevant_items_is_not_scored():
    values = metrics.compute_ndcg(np.zeros((1, 3), bool), np.array([0]))
    assert np.isnan(values).all()
    assert metrics.estimate_mean(np.append(values, 0.5), np.array([0, 1])) == (0.5, 0, 1, 1)


def test_rated_items_ndcg_leaves_two_ranks_undiscounted_and_needs_k_ratings():
    ndcg_at_5, *ndcg_at_larger_cutoffs = metrics.compute_rated_items_ndcg(np.array([3, 4, 1, 2, 1, 4], np.float32))
    dcg = 3 + 4 + 1 / math.log2(3) + 2 / 2 + 1 / math.log2(5)
    assert ndcg_at_5 == pytest.approx(dcg / (4 + 4 + 3 / math.log2(3) + 2 / 2 + 1 / math.log2(5)))
    assert np.isnan(ndcg_at_larger_cutoffs).all()


@pytest.mark.parametrize("user_count", [5, 200])
def test_intervals_contain_the_true_mean_in_95_percent_of_samples(user_count):
    samples = np.random.default_rng(0).beta(4, 6, (1000, user_count))
    estimates = [metrics.estimate_mean(sample, np.arange(user_count)) for sample in samples]
    assert np.mean([low <= 0.4 <= high for _, low, high, _ in estimates]) == pytest.approx(0.95, abs=0.02)


def test_a_user_counts_once_and_one_user_is_not_significant():
    assert metrics.estimate_mean(np.array([0.2, 0.4]), np.array([7, 7])) == pytest.approx((0.3, 0, 1, 1))
    assert not metrics.is_significantly_worse(np.array([0.1]), np.array([0.9]), np.array([7]))


def test_small_consistent_difference_is_significant_and_noise_is_not():
    rng, users = np.random.default_rng(0), np.arange(100)
    best_values = rng.random(100)
    assert metrics.is_significantly_worse(best_values - 0.01 * rng.random(100), best_values, users)
    assert not metrics.is_significantly_worse(rng.permutation(best_values) - 0.01, best_values, users)


@given(st.lists(st.lists(st.integers(-1, 29), min_size=3, max_size=3), min_size=4, max_size=20))
def test_coverage_interval_equals_the_jackknife_estimate(lists):
    def compute_coverage(rows):
        return len({item for row in rows for item in row} - {-1}) / 30

    leave_one_out_coverages = [compute_coverage(lists[:index] + lists[index + 1 :]) for index in range(len(lists))]
    expected = metrics.ConfidenceInterval.from_standard_error(
        compute_coverage(lists), math.sqrt((len(lists) - 1) * np.var(leave_one_out_coverages)), len(lists)
    )
    assert metrics.estimate_coverage(np.array(lists), np.arange(len(lists)), 30) == pytest.approx(expected)

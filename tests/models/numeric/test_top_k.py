import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from thawrec.models.numeric.top_k import TopKCache, mask_top_k


@given(st.lists(st.dictionaries(st.integers(0, 9), st.sampled_from([-np.inf, 0, 1, 2, 3]), max_size=3), max_size=30))
def test_cache_equals_a_full_sort(score_updates):
    scores, cache = np.full(10, -np.inf), TopKCache(3)
    for new_scores in score_updates:
        scores[list(new_scores)] = list(new_scores.values())
        cache.invalidate_items(np.array(list(new_scores), np.int32))
        expected = sorted(np.flatnonzero(scores > -np.inf), key=lambda item: (-scores[item], item))[:3]
        assert cache.get_top_items(scores.__getitem__, 10).tolist() == expected


@given(st.lists(st.integers(-20, 20).map(lambda value: value / 16), max_size=40), st.integers(1, 12))
def test_mask_top_k_equals_a_stable_sort_by_magnitude(values, k):
    masked = np.array(values, np.float32)
    mask_top_k(masked, k)
    top_indices = sorted(range(len(values)), key=lambda index: -abs(values[index]))[:k]
    assert masked.tolist() == [value * (index in top_indices) for index, value in enumerate(values)]

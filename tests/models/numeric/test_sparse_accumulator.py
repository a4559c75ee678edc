from hypothesis import given
from hypothesis import strategies as st

from thawrec.models.numeric.sparse_accumulator import SparseAccumulator, clear_accumulator, find_index, get_or_insert

CAPACITY = 8
colliding_keys = st.builds(lambda high, low: high << 16 | low, st.integers(0, 2**15 - 1), st.integers(0, 2))


@given(st.lists(st.lists(colliding_keys, max_size=3 * CAPACITY), max_size=3))
def test_keys_are_indexed_in_insertion_order_up_to_the_capacity(key_batches):
    accumulator = SparseAccumulator.empty(CAPACITY)
    for keys in key_batches:
        indices = {key: index for index, key in enumerate(list(dict.fromkeys(keys))[:CAPACITY])}
        expected = [indices.get(key, -1) for key in keys]
        assert [get_or_insert(accumulator, key) for key in keys] == expected
        assert [find_index(accumulator, key) for key in keys] == expected
        clear_accumulator(accumulator)
        assert all(find_index(accumulator, key) == -1 for key in keys)

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from thawrec.consumers.publishing.refresh_queue import RefreshPriority, RefreshQueue

enqueue_calls = st.tuples(st.lists(st.integers(0, 30), max_size=10), st.sampled_from(RefreshPriority))


@given(st.lists(enqueue_calls | st.integers(5, 12), max_size=30))
def test_each_enqueued_index_is_dequeued_once(steps):
    queue, expected = RefreshQueue(), set()
    for step in [*steps, 100]:
        if isinstance(step, int):
            dequeued = queue.dequeue(step).tolist()
            assert len(dequeued) == len(set(dequeued)) == min(step, len(expected))
            assert set(dequeued) <= expected
            expected -= set(dequeued)
        else:
            queue.enqueue(np.array(step[0], np.int32), step[1])
            expected |= set(step[0])
        assert len(queue) == len(expected)
    assert not queue.is_full_refresh_running


def test_high_priority_comes_first_and_no_priority_starves():
    queue = RefreshQueue()
    for priority in RefreshPriority:
        queue.enqueue(np.arange(100, dtype=np.int32) + 100 * priority, priority)
    assert np.bincount(queue.dequeue(64) // 100).tolist() == [0, 2, 2, 2, 2, 56]

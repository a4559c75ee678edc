from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition

from thawrec.consumers.processing.repair_state import MAX_RANGE_COUNT, RejectionIndex
from thawrec.stream.events.batch import RejectedEvent

PARTITION = TopicPartition("topic", 2)


def make_event(offset):
    code = "bad_id" if offset % 3 else "bad_json"
    return RejectedEvent(code, "", {"topic": "topic", "partition": 2, "offset": offset}, b"")


@given(st.lists(st.lists(st.integers(0, 60), max_size=20), max_size=4), st.integers(0, 61))
def test_a_split_index_keeps_every_event_and_count(batches, split_offset):
    index = RejectionIndex()
    for offsets in batches:
        index.add_events(map(make_event, offsets))
    index = RejectionIndex.model_validate(index.model_dump(mode="json"))
    removed, offsets = index.remove_from({PARTITION: split_offset}), [offset for batch in batches for offset in batch]
    assert index.count_by_code() + removed.count_by_code() == Counter(make_event(offset).code for offset in offsets)
    for offset in range(62):
        assert index.has_event(make_event(offset)) == (offset in offsets and offset < split_offset)
        assert removed.has_event(make_event(offset)) == (offset in offsets and offset >= split_offset)


def test_the_number_of_ranges_is_bounded():
    index, events = RejectionIndex(), [make_event(number**2) for number in range(1000)]
    for event in events:
        index.add_events([event])
    assert len(index.ranges["topic"][2]) <= MAX_RANGE_COUNT
    assert all(map(index.has_event, events))
    assert index.count_by_code().total() == len(events)

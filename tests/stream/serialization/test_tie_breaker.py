"""Undated events of one partition and one millisecond take effect in the order of their offsets."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.factories import make_engine
from tests.support.records import RECORD_TIMESTAMP_MS, make_record
from tests.support.reference_state import SCALE
from thawrec.stream.serialization.json_parser import MIN_ARROW_LINES
from thawrec.stream.serialization.record_decoder import RecordDecoder

CASES = {
    "rating": ("ratings", {"user": "zoe", "item": "i1", "rating": 5}, lambda store: len(store.ratings)),
    "seen": ("ratings", {"user": "zoe", "item": "i1", "seen": True}, lambda store: len(store.seen)),
    "interaction": ("interactions", {"user": "zoe", "item": "i1"}, lambda store: len(store.feedback.interactions)),
    "link": ("social", {"user": "zoe", "friend": "fred"}, lambda store: len(store.links)),
    "item": ("items", {"item": "i1", "title": "Up"}, lambda store: store.item_profiles.present.any()),
    "user": ("users", {"user": "zoe", "attributes": {"age": "9"}}, lambda store: store.user_profiles.present.any()),
    "filter": ("users", {"user": "zoe", "filter": ["age:9"]}, lambda store: store.user_filters.has_value.any()),
    "stock": ("items", {"item": "i1", "available": True}, lambda store: not store.out_of_stock.has_value.any()),
}
STEPS = st.lists(st.tuples(st.booleans(), st.sampled_from([0, 0, 1])), min_size=1, max_size=6)


def make_deletion(event):
    if "available" in event:
        return event | {"available": False}
    return {name: event[name] for name in event.keys() & {"user", "item", "friend"}} | {"deleted": True}


def read_polls(event_type, polls):
    """Return the store after `polls`, with the decoder restored from its JSON state before each."""
    engine, state = make_engine(strategy="popularity"), {}
    for records in polls:
        state = json.loads(json.dumps(state))
        batch = RecordDecoder(SCALE, recent_deletions=state).decode({event_type: records})
        assert not batch.rejected_events
        engine.process_batch(batch)
    return engine.store


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=30)
@given(STEPS, st.sets(st.integers(1, 5)))
def test_the_last_offset_wins_whatever_the_polls(case, steps, poll_starts):
    event_type, event, is_present = CASES[case]
    records, timestamp = [], RECORD_TIMESTAMP_MS
    for is_deletion, elapsed_ms in steps:
        timestamp += elapsed_ms
        records.append(make_record(make_deletion(event) if is_deletion else event, timestamp=timestamp))
    polls = [records[start:end] for start, end in pairwise([0, *sorted(poll_starts), None])]
    assert bool(is_present(read_polls(event_type, polls))) == (not steps[-1][0])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("line_count", [1, MIN_ARROW_LINES])
def test_the_last_line_of_a_record_wins(case, line_count):
    event_type, event, is_present = CASES[case]
    assert is_present(read_polls(event_type, [[make_record(make_deletion(event), *[event] * line_count)]]))


@pytest.mark.parametrize(("fields", "partition"), [({}, 3), ({"ts": RECORD_TIMESTAMP_MS - 1}, 2)])
def test_a_deletion_still_wins_across_partitions_and_between_dated_events(fields, partition):
    event_type, event, is_present = CASES["rating"]
    records = [make_record(make_deletion(event) | fields), make_record(event | fields, partition=partition)]
    for ordered_records in records, records[::-1]:
        assert not is_present(read_polls(event_type, [ordered_records]))


def test_the_state_names_nobody_and_expires():
    decoder = RecordDecoder(SCALE, recent_deletions=(state := {}))
    decoder.decode({"users": [make_record({"user": "zoe", "deleted": True})]})
    assert state and "zoe" not in json.dumps(state)
    decoder.decode({"users": [make_record({"user": "ann"}, timestamp=RECORD_TIMESTAMP_MS + 4000)]})
    assert not state

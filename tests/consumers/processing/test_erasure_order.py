"""An erasure or a withdrawal deletes what was sent before it, under wrong clocks and in any read order."""

from datetime import UTC, datetime
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.factories import make_engine
from tests.support.records import make_record
from tests.support.reference_state import SCALE, get_live_edges
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.models.numeric.arrays import decode_json_array
from thawrec.models.state.store import StateSnapshot, StateStore
from thawrec.stream.events.batch import MISSING_TIMESTAMP
from thawrec.stream.serialization.json_parser import MIN_ARROW_LINES
from thawrec.stream.serialization.record_decoder import RecordDecoder

DECODER = RecordDecoder(SCALE)
START_MS = 1_700_000_000_000
HOUR_MS = 3_600_000
CREATE_TIME, LOG_APPEND_TIME = 0, 1


def make_zoneless_clock(offset_ms):
    return lambda now: datetime.fromtimestamp((now + offset_ms) / 1000, UTC).replace(tzinfo=None).isoformat()


CLOCKS = {
    "exact": lambda now: now,
    "whole seconds": lambda now: now // 1000,
    "2 s fast": lambda now: now + 2000,
    "20 h fast": lambda now: now + 20 * HOUR_MS,
    "UTC+9": make_zoneless_clock(9 * HOUR_MS),
    "UTC-8": make_zoneless_clock(-8 * HOUR_MS),
}
ERASURE_CLOCKS = CLOCKS | {"2 s slow": lambda now: now - 2000, "undated": lambda now: None}


def make_entry(event_type, elapsed_ms, clock=CLOCKS["exact"], timestamp_type=LOG_APPEND_TIME, **fields):
    """Return (event type, record) for an event that is sent `elapsed_ms` after the start, and dated by `clock`."""
    now = START_MS + elapsed_ms
    return event_type, make_record(fields | {"ts": clock(now)}, timestamp=now, timestamp_type=timestamp_type)


def read_entries(entries):
    engine = make_engine(strategy="popularity")
    for event_type, record in entries:
        batch = DECODER.decode({event_type: [record]})
        assert not batch.rejected_events
        engine.process_batch(batch)
    return engine


def get_user_data(store):
    profiles = {user_id: store.user_profiles.get(user) for user, user_id in enumerate(store.users.ids) if user_id}
    return (
        get_live_edges(store.ratings, store.users, store.items),
        get_live_edges(store.links, store.users, store.users),
        profiles,
    )


@pytest.mark.parametrize("erasure_clock", ERASURE_CLOCKS)
@pytest.mark.parametrize("event_clock", CLOCKS)
def test_an_erasure_deletes_earlier_events_and_keeps_a_later_sign_up(event_clock, erasure_clock):
    entries = [
        make_entry("ratings", 200, CLOCKS[event_clock], user="zoe", item="before", rating=5),
        make_entry("users", 700, ERASURE_CLOCKS[erasure_clock], user="zoe", deleted=True),
        make_entry("ratings", 1100, CLOCKS[event_clock], user="zoe", item="after", rating=4),
    ]
    for order in permutations(entries):
        assert get_user_data(read_entries(order).store)[0] == {("zoe", "after"): 4}


def test_with_producer_time_an_erasure_allows_for_clock_skew():
    entries = [
        make_entry("ratings", 2000, timestamp_type=CREATE_TIME, user="zoe", item="from a fast clock", rating=5),
        make_entry("users", 0, timestamp_type=CREATE_TIME, user="zoe", deleted=True),
        make_entry("ratings", 3001, timestamp_type=CREATE_TIME, user="zoe", item="after", rating=4),
    ]
    for order in permutations(entries):
        assert get_user_data(read_entries(order).store)[0] == {("zoe", "after"): 4}


def test_a_replayed_erasure_keeps_the_events_that_are_dated_after_it():
    entries = [
        make_entry("ratings", 0, lambda now: now - HOUR_MS + 1000, user="zoe", item="after", rating=4),
        make_entry("users", 1, lambda now: now - HOUR_MS, user="zoe", deleted=True),
    ]
    assert get_user_data(read_entries(entries).store)[0] == {("zoe", "after"): 4}


@pytest.mark.parametrize("withdrawal_clock", CLOCKS)
@pytest.mark.parametrize("event_clock", CLOCKS)
def test_a_withdrawal_overrides_an_earlier_profile_until_a_later_one(event_clock, withdrawal_clock):
    entries = [
        make_entry("items", 200, CLOCKS[event_clock], item="i1", title="before"),
        make_entry("items", 700, CLOCKS[withdrawal_clock], item="i1", deleted=True),
        make_entry("items", 1100, CLOCKS[event_clock], item="i1", title="after"),
    ]
    for count, expected in (2, None), (3, {"title": "after"}):
        for order in permutations(entries[:count]):
            assert read_entries(order).store.item_profiles.get(0) == expected


@pytest.mark.parametrize("line_count", [1, MIN_ARROW_LINES])
def test_a_like_that_is_dated_ahead_counts_from_the_time_of_its_record(line_count):
    events = [{"user": user, "item": "i1", "rating": 5, "ts": START_MS + 20 * HOUR_MS} for user in range(line_count)]
    assert set(DECODER.decode({"ratings": [make_record(*events, timestamp=START_MS)]}).ratings.ts) == {START_MS}


USER_ROWS = [
    ("ratings", {"user": "zoe", "item": "old", "rating": 5}),
    ("social", {"user": "fred", "friend": "zoe"}),
    ("users", {"user": "zoe", "attributes": {"town": "Zurich"}}),
]


def make_entries(elapsed_ms, ts):
    return [make_entry(name, elapsed_ms, lambda _: ts, **fields) for name, fields in USER_ROWS]


ERASURE = make_entry("users", 10_000, user="zoe", deleted=True)
RESENT_ENTRIES = [*make_entries(0, ts=None), ERASURE, *make_entries(HOUR_MS, ts=MISSING_TIMESTAMP)]


@given(st.permutations(RESENT_ENTRIES), st.integers(0, len(RESENT_ENTRIES)))
def test_undated_file_rows_that_are_sent_again_do_not_restore_an_erased_user(entries, restart_index):
    engine = restart_engine(read_entries(entries[:restart_index]))
    for event_type, record in entries[restart_index:]:
        engine.process_batch(DECODER.decode({event_type: [record]}))
    assert get_user_data(engine.store) == ({}, {}, {"fred": None})


@given(st.permutations([*RESENT_ENTRIES, *make_entries(2 * HOUR_MS, ts=None)]))
def test_live_events_without_ts_create_a_new_user_after_an_erasure(entries):
    assert get_user_data(read_entries(entries).store) == get_user_data(read_entries(make_entries(0, ts=None)).store)


def test_deletions_after_an_erasure_leave_no_item_or_friend_in_the_checkpoint():
    entries = [
        make_entry("ratings", 0, user="fred", item="shared", rating=5),
        make_entry("ratings", 0, user="zoe", item="private", rating=5),
        ERASURE,
        *(make_entry("ratings", HOUR_MS, user="zoe", item=item, deleted=True) for item in ("private", "shared")),
        make_entry("social", HOUR_MS, user="zoe", friend="fred", deleted=True),
    ]
    state = dict(read_entries(entries).store.create_snapshot().iter_arrays())
    assert [len(state[f"{table}.source"]) for table in ("ratings", "seen", "links")] == [1, 0, 0]
    assert decode_json_array(state["ids"])["items"] == ["shared", None]
    assert get_user_data(StateStore(StateSnapshot.from_state(state)))[0] == {("fred", "shared"): 5}


def restart_engine(engine):
    snapshot = engine.create_snapshot()
    stored = StateSnapshot.from_state(dict(snapshot.store.iter_arrays()))
    return RecommenderEngine(engine.settings, SCALE, snapshot._replace(store=stored))


@pytest.mark.parametrize(
    ("event_type", "fields"),
    [
        ("ratings", {"user": "zoe", "item": "i1", "rating": 5}),
        ("ratings", {"user": "zoe", "item": "i1", "seen": True}),
        ("interactions", {"user": "zoe", "item": "i1", "type": "view"}),
        ("social", {"user": "zoe", "friend": "fred"}),
        ("social", {"user": "fred", "friend": "zoe", "mutual": False}),
    ],
)
def test_a_retraction_after_an_erasure_survives_restarts(event_type, fields):
    retraction = make_entry(event_type, 30_000, **fields, deleted=True)
    for order in permutations([ERASURE, make_entry(event_type, 20_000, **fields), retraction]):
        engine = make_engine(strategy="popularity")
        for entry_type, record in order:
            engine.process_batch(DECODER.decode({entry_type: [record]}))
            engine = restart_engine(restart_engine(engine))
        assert "zoe" not in list(engine.store.users.ids)
        engine.process_batch(DECODER.decode({event_type: [make_entry(event_type, 30_001, **fields)[1]]}))
        assert "zoe" in list(engine.store.users.ids)

import json
import time
import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.records import (
    RECORD_TIMESTAMP_MS,
    Record,
    encode_event,
    get_alias_rows,
    get_interaction_rows,
    get_link_rows,
    get_rating_rows,
    make_record,
)
from thawrec.stream.events import limits
from thawrec.stream.events.batch import ProfileEvent
from thawrec.stream.events.event_types import EVENT_SPECS
from thawrec.stream.serialization.record_decoder import RecordDecoder
from thawrec.stream.settings import EVENT_TYPES

DECODER = RecordDecoder((1, 5))
VALID_EVENTS = {
    "interactions": {"user": "zoe", "item": "i1", "type": "view"},
    "ratings": {"user": "zoe", "item": "i1", "rating": 5},
    "social": {"user": "zoe", "friend": "fred"},
    "users": {"user": "zoe"},
    "items": {"item": "i1"},
}
RATING = VALID_EVENTS["ratings"]


def decode_events(event_type, *events):
    return DECODER.decode({event_type: [make_record(*events)]})


def test_decodes_each_event_type():
    batch = DECODER.decode(
        {
            "ratings": [make_record(RATING | {"ts": 1700000000, "unknown": [1]})],
            "social": [make_record(VALID_EVENTS["social"], VALID_EVENTS["social"] | {"mutual": False, "weight": 0.5})],
            "users": [make_record({"user": "zoe", "attributes": {"age": 25, "x": None}, "perception": [0.1, 1]})],
            "items": [make_record({"item": "i1", "title": "Algebra I", "categories": [["Books", "Maths"]]})],
        }
    )
    assert get_rating_rows(batch) == [("zoe", "i1", 5, 1700000000000)]
    assert get_link_rows(batch) == [
        ("zoe", "fred", 1, True, RECORD_TIMESTAMP_MS),
        ("zoe", "fred", 0.5, False, RECORD_TIMESTAMP_MS),
    ]
    assert batch.users == [
        ProfileEvent("zoe", RECORD_TIMESTAMP_MS, {"attributes": {"age": "25"}, "perception": [0.1, 1]})
    ]
    assert batch.items == [
        ProfileEvent("i1", RECORD_TIMESTAMP_MS, {"title": "Algebra I", "categories": [["Books", "Maths"]]})
    ]
    assert not batch.rejected_events


def test_decodes_seen_and_deletion_events():
    pair = {"user": "zoe", "item": "i1"}
    batch = decode_events(
        "ratings", pair | {"seen": True}, pair | {"deleted": True, "rating": 0}, RATING | {"seen": True}
    )
    assert [row[2] for row in get_rating_rows(batch)] == ["seen", "deleted", 5]
    assert get_link_rows(decode_events("social", VALID_EVENTS["social"] | {"deleted": True}))[0][2] == "deleted"
    assert [user.fields for user in decode_events("users", {"user": 1}, {"user": 1, "deleted": True}).users] == [
        {},
        None,
    ]


def test_ids_are_converted_to_strings():
    batch = decode_events("users", *({"user": user} for user in [42, "42", "042", 10**30, " é\n"]))
    assert [user.id for user in batch.users] == ["42", "42", "042", str(10**30), " é\n"]


@pytest.mark.parametrize("categories", ["A > B|7", ["A > B", 7], [["A", "B"], [], [7]]])
def test_category_formats_are_equivalent(categories):
    assert decode_events("items", {"item": 1, "categories": categories}).items[0].fields == {
        "categories": [["A", "B"], ["7"]]
    }


@pytest.mark.parametrize(
    ("ts", "ms"),
    [
        (1704067200, 1704067200000),
        (1704067200.25, 1704067200250),
        (1704067200123, 1704067200123),
        ("1704067200", 1704067200000),
        ("2024-01-01", 1704067200000),
        ("20240101", 1704067200000),
        ("2024-01-01T00:00:00.123Z", 1704067200123),
        ("2024-01-01 02:00:00+02:00", 1704067200000),
        ("1970-01-02T00:00:00", 86400000),
        (1704067200123000, 1704067200123),
        (1704067200123000000, 1704067200123),
        ("1704067200123000000", 1704067200123),
        (20240101000001, 1704067201000),
        ("Mon, 01 Jan 2024 00:00:00 GMT", 1704067200000),
        (0, 0),
        (None, RECORD_TIMESTAMP_MS),
    ],
)
def test_timestamp_is_converted_to_milliseconds(ts, ms):
    assert get_rating_rows(decode_events("ratings", RATING | {"ts": ts}))[0][3] == ms


def test_record_without_timestamp_gets_current_time():
    batch = DECODER.decode({"ratings": [make_record(RATING, timestamp=-1)]})
    assert batch.ratings.ts[0] / 1000 == pytest.approx(time.time(), abs=60)


@pytest.mark.parametrize(
    ("event_type", "overrides", "code"),
    [
        ("ratings", {"rating": 5.01}, "out_of_scale"),
        ("ratings", {"rating": 1e39}, "out_of_scale"),
        ("ratings", {"rating": None}, "missing_field"),
        *(("ratings", {"rating": invalid}, "bad_field") for invalid in [float("nan"), True, "SECRET", 10**400]),
        *(
            ("ratings", {"user": invalid}, "bad_id")
            for invalid in ["", None, 1.5, True, ["SECRET"], "x" * 257, 10**256]
        ),
        *(("ratings", {"ts": invalid}, "bad_time") for invalid in [-1, "1969-12-31", "05-10-2020", "SECRET", True]),
        *(
            ("ratings", {"ts": invalid}, "future_time")
            for invalid in [9e10, 9e15, 253402300799000, 1e308, "9999-01-01"]
        ),
        ("ratings", {"deleted": "maybe"}, "bad_field"),
        ("ratings", {"item": "\ud800"}, "bad_json"),
        ("ratings", {"padding": "x" * limits.MAX_EVENT_BYTES}, "too_large"),
        ("social", {"friend": "zoe"}, "self_link"),
        ("social", {"weight": -1}, "bad_field"),
        ("users", {"attributes": {"SECRET": {"a": 1}}}, "bad_field"),
        ("users", {"attributes": dict.fromkeys(range(limits.MAX_ATTRIBUTES + 1), "x")}, "too_large"),
        ("users", {"perception": [0] * (limits.MAX_VECTOR_LENGTH + 1)}, "too_large"),
        ("users", {"perception": [1e30]}, "bad_field"),
        ("items", {"categories": [["x"] * (limits.MAX_CATEGORY_DEPTH + 1)]}, "too_large"),
        ("items", {"categories": ["x"] * (limits.MAX_CATEGORIES + 1)}, "too_large"),
        ("items", {"title": "x" * (limits.MAX_TITLE_CHARS + 1)}, "too_large"),
    ],
    ids=lambda value: str(value)[:30].encode("unicode_escape").decode(),
)
@pytest.mark.filterwarnings("error")
def test_invalid_event_is_rejected_alone(event_type, overrides, code):
    invalid = encode_event(VALID_EVENTS[event_type] | overrides)
    batch = decode_events(event_type, VALID_EVENTS[event_type], invalid, VALID_EVENTS[event_type])
    (rejected_event,) = batch.rejected_events
    assert len(batch) == 2
    assert (rejected_event.code, rejected_event.payload) == (code, invalid[: limits.MAX_EVENT_BYTES])
    assert rejected_event.source_location == {"topic": "topic", "partition": 2, "offset": 7, "line": 2}
    assert "SECRET" not in rejected_event.reason


def test_nesting_limit_matches_max_nesting():
    def make_nested_event(depth):
        return b'{"user": 1, "x": ' + b"[" * (depth - 1) + b"1" + b"]" * (depth - 1) + b"}"

    assert len(decode_events("users", make_nested_event(limits.MAX_NESTING))) == 1
    assert decode_events("users", make_nested_event(limits.MAX_NESTING + 1)).rejected_events[0].code == "too_large"


def test_single_pretty_printed_and_multi_event_records_mix():
    values = [
        encode_event(RATING),
        json.dumps(RATING, indent=2).encode(),
        encode_event(RATING) + b"\r\n\r\n" + encode_event(RATING) + b"\n",
    ]
    batch = DECODER.decode({"ratings": [Record(value, timestamp=index) for index, value in enumerate(values)]})
    assert (batch.ratings.ts.tolist(), batch.rejected_events) == ([0, 1, 2, 2], [])


@pytest.mark.parametrize("value", [b"", b" \n", b"[]", b"\xff", b'{\n "user": "zoe",\n', b'[\n{"user": "zoe"}\n]'])
def test_malformed_record_is_rejected_once(value):
    batch = DECODER.decode({"users": [Record(value)]})
    assert (len(batch), [rejected_event.code for rejected_event in batch.rejected_events]) == (0, ["bad_json"])


def test_two_records_never_join_into_one_event():
    batch = DECODER.decode({"users": [Record(b'{"user":'), Record(b'"zoe"}')]})
    assert (len(batch), len(batch.rejected_events)) == (0, 2)


@pytest.mark.parametrize("fragment", [b"\n", b"x\n", b"[", b"[1],"])
def test_oversized_record_is_rejected_in_bounded_memory(fragment):
    record = Record(fragment * (limits.MAX_RECORD_BYTES // len(fragment)))
    tracemalloc.start()
    batch = DECODER.decode({"ratings": [record, make_record(RATING)]})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(batch), [rejected_event.code for rejected_event in batch.rejected_events]) == (1, ["too_large"])
    assert peak < 2 * limits.MAX_RECORD_BYTES


def test_rejected_events_per_record_are_capped():
    batch = decode_events("ratings", *[b"x"] * 5000, RATING)
    assert (len(batch), len(batch.rejected_events)) == (1, limits.MAX_RECORD_REJECTS + 1)
    assert batch.rejected_events[-1].reason.startswith("4,000 more")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.datetimes().map(str),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@given(st.sampled_from(EVENT_TYPES), st.data())
def test_result_is_independent_of_record_boundaries(event_type, data):
    override_list = st.dictionaries(st.sampled_from(list(EVENT_SPECS[event_type].fields)), VALUES, max_size=2)
    events = [
        VALID_EVENTS[event_type] | overrides for overrides in data.draw(st.lists(override_list, min_size=1, max_size=6))
    ]
    multi_event_batch, single_event_batch = (
        decode_events(event_type, *events),
        DECODER.decode({event_type: list(map(make_record, events))}),
    )
    row_masks = multi_event_batch.source_masks.values()  # a `users` event may be both a profile and an alias
    accepted_count = np.count_nonzero(np.any([*row_masks], axis=0)) if row_masks else len(multi_event_batch)
    assert accepted_count + len(multi_event_batch.rejected_events) == len(events)
    for get_rows in (
        get_rating_rows,
        get_interaction_rows,
        get_alias_rows,
        get_link_rows,
        lambda b: b.users + b.items,
        lambda b: [ratings.payload for ratings in b.rejected_events],
    ):
        assert get_rows(multi_event_batch) == get_rows(single_event_batch)
    assert all(value in ("seen", "deleted") or 1 <= value <= 5 for _, _, value, _ in get_rating_rows(multi_event_batch))
    assert all(
        np.isfinite(np.float32((user.fields or {}).get("perception", []))).all() for user in multi_event_batch.users
    )


@given(st.sampled_from(EVENT_TYPES), st.binary(max_size=40) | st.text('{}[]",:\n\r \\1', max_size=12).map(str.encode))
def test_arbitrary_bytes_do_not_affect_other_events(event_type, garbage):
    valid = VALID_EVENTS[event_type]
    assert (
        len(
            DECODER.decode(
                {event_type: [make_record(valid), Record(garbage), make_record(garbage, valid, garbage, valid)]}
            )
        )
        == 3
    )


@given(
    st.lists(
        st.lists(
            st.sampled_from(
                [*(b'{"user":"u%d","item":1,"rating":%d}' % (n, n) for n in (1, 2, 9)), b"{x}", b"", b"{", b"}"]
            ),
            min_size=1,
            max_size=4,
        ),
        min_size=1,
        max_size=4,
    )
)
def test_vectorized_split_matches_per_record_split(values):
    records = [Record(b"\n".join(lines), timestamp=n, offset=n) for n, lines in enumerate(values)]
    actual = RecordDecoder((1, 5)).decode({"ratings": records})
    with patch("thawrec.stream.serialization.record_decoder._try_split_json_lines", return_value=None):
        expected = RecordDecoder((1, 5)).decode({"ratings": records})
    assert (get_rating_rows(actual), actual.rejected_events) == (get_rating_rows(expected), expected.rejected_events)

"""Interactions, and the `alias` field of `users` events, as they are read from a topic."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.records import (
    RECORD_TIMESTAMP_MS,
    Record,
    get_alias_rows,
    get_interaction_rows,
    get_rating_rows,
    make_record,
)
from thawrec.stream.events.batch import ProfileEvent
from thawrec.stream.events.field_mapping import MappingSettings
from thawrec.stream.events.id_columns import ArrowIdColumn
from thawrec.stream.serialization.json_parser import MIN_ARROW_LINES
from thawrec.stream.serialization.record_decoder import RecordDecoder
from thawrec.stream.setting_types import UNKNOWN_SCALE

PAIR = {"user": "zoe", "item": "i1", "ts": 1_700_000_000}
PAIR_MS = 1_700_000_000_000


def decode_events(event_type, *events, scale=(1, 5), **settings):
    return RecordDecoder(scale, MappingSettings(**settings).mapping).decode({event_type: [make_record(*events)]})


def get_codes(batch):
    return [event.code for event in batch.rejected_events]


@pytest.mark.parametrize(
    ("fields", "expected_type"),
    [
        ({}, "click"),
        ({"type": None}, "click"),
        ({"type": " Purchase "}, "purchase"),
        ({"event": "VIEW"}, "view"),
        ({"eventType": "cart", "event_id": 7}, "cart"),
        ({"action": "like", "type": "play"}, "play"),
        ({"behavior": "dislike"}, "dislike"),
        ({"type": "purchase", "value": "12,000 EUR", "rating": [1]}, "purchase"),
    ],
)
def test_type_is_normalized_and_defaults_to_click(fields, expected_type):
    batch = decode_events("interactions", PAIR | fields)
    assert get_interaction_rows(batch) == [("zoe", "i1", expected_type, PAIR_MS, False)]
    assert not batch.ratings and not batch.rejected_events


def test_unknown_type_is_rejected_alone_and_ignored_type_is_dropped():
    events = [PAIR | {"type": name} for name in ("secret", "Scroll", "share", 3)] + [PAIR | {"event": {"name": "view"}}]
    batch = decode_events("interactions", *events, interaction_type=["scroll=ignore", "Share=4", "3=2"])
    assert list(batch.interactions.type) == ["share", "3"]
    assert get_codes(batch) == ["unknown_type", "bad_field"]
    assert "--interaction-type" in batch.rejected_events[0].reason
    assert "secret" not in batch.rejected_events[0].reason


def test_deleted_event_and_tombstone_retract_one_type():
    batch = decode_events("interactions", PAIR | {"type": "cart", "deleted": True})
    assert get_interaction_rows(batch) == [("zoe", "i1", "cart", PAIR_MS, True)]
    decoder = RecordDecoder(None, MappingSettings(null_records="delete").mapping)
    batch = decoder.decode({"interactions": [Record(None, b'{"user":"zoe","item":"i1","type":"like"}')]})
    assert get_interaction_rows(batch) == [("zoe", "i1", "like", RECORD_TIMESTAMP_MS, True)]


def test_timestamp_is_bounded_by_the_record_time():
    batch = decode_events("interactions", PAIR | {"ts": RECORD_TIMESTAMP_MS + 60_000})
    assert batch.interactions.ts.tolist() == [RECORD_TIMESTAMP_MS]


def test_rate_event_is_a_rating_unless_a_setting_names_its_type():
    events = [PAIR | {"type": "rate"} | fields for fields in ({"value": 4}, {"deleted": True}, {}, {"rating": 9})]
    batch = decode_events("interactions", *events)
    assert get_rating_rows(batch) == [("zoe", "i1", 4, PAIR_MS), ("zoe", "i1", "deleted", PAIR_MS)]
    assert (batch.interactions, get_codes(batch)) == (None, ["missing_field", "out_of_scale"])
    batch = decode_events("interactions", *events, interaction_type=["rate=2"])
    assert (len(batch.interactions), batch.ratings, batch.rejected_events) == (4, None, [])


def test_only_ratings_need_a_scale():
    batch = decode_events("interactions", PAIR, PAIR | {"type": "rate", "rating": 4}, scale=UNKNOWN_SCALE)
    assert (len(batch), get_codes(batch)) == (1, ["no_scale"])
    batch = decode_events("ratings", PAIR | {"seen": True}, PAIR | {"rating": 4}, scale=UNKNOWN_SCALE)
    assert (len(batch), get_codes(batch)) == (1, ["no_scale"])


@given(
    st.lists(
        st.fixed_dictionaries(
            {"type": st.sampled_from(["view", " CART", "", None, "scroll", "unknown", "rate"])},
            optional={"deleted": st.booleans(), "rating": st.sampled_from([None, 0, 4.5])},
        ),
        min_size=1,
        max_size=4,
    )
)
def test_arrow_and_pydantic_agree(overrides):
    events, repeat_count = [PAIR | fields for fields in overrides], MIN_ARROW_LINES // len(overrides) + 1
    expected = decode_events("interactions", *events, interaction_type=["scroll=ignore"])
    actual = decode_events("interactions", *events * repeat_count, interaction_type=["scroll=ignore"])
    for get_rows in get_interaction_rows, get_rating_rows, get_codes:
        assert get_rows(actual) == get_rows(expected) * repeat_count
    assert not actual.interactions or isinstance(actual.interactions.user, ArrowIdColumn)


@pytest.mark.parametrize(
    ("fields", "expected_profiles", "expected_aliases"),
    [
        ({"alias": 17}, [], ["17"]),
        ({"alias": "v", "attributes": None, "interests": []}, [], ["v"]),
        ({"alias": "v", "attributes": {"age": "25"}}, [{"attributes": {"age": "25"}}], ["v"]),
        ({"alias": "v", "deleted": True}, [None], ["v"]),
        ({"alias": "zoe"}, [], []),
        ({"alias": None}, [{}], []),
        ({"alias": ""}, [{}], []),
    ],
)
def test_alias_is_stored_apart_from_the_profile(fields, expected_profiles, expected_aliases):
    batch = decode_events("users", {"user": "zoe"} | fields)
    assert list(batch.users) == [ProfileEvent("zoe", RECORD_TIMESTAMP_MS, profile) for profile in expected_profiles]
    assert get_alias_rows(batch) == [("zoe", alias, RECORD_TIMESTAMP_MS) for alias in expected_aliases]
    assert not batch.rejected_events


def test_alias_among_many_profiles_is_read():
    profiles = [{"user": "ann"}] * MIN_ARROW_LINES
    batch = decode_events("users", *profiles, {"user": "zoe", "alias": "v"}, {"user": "bob", "alias": ["v"]})
    assert (len(batch.users), get_codes(batch)) == (len(profiles), ["bad_id"])
    assert get_alias_rows(batch) == [("zoe", "v", RECORD_TIMESTAMP_MS)]

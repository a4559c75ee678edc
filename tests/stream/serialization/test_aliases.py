"""Aliases and quoted values on topics."""

import pytest

from tests.support.records import RECORD_TIMESTAMP_MS, get_link_rows, get_rating_rows, make_record
from thawrec.stream.serialization.record_decoder import RecordDecoder

DECODER = RecordDecoder((1, 5))
PAIR = {"user": "zoe", "item": "i1"}
RATING = PAIR | {"rating": 4}
SECONDS, MILLISECONDS = 1704067200, 1704067200000


def decode_events(event_type, *events):
    return DECODER.decode({event_type: [make_record(*events)]})


@pytest.mark.parametrize(
    ("event", "value", "ts"),
    [
        ({"User-ID": "zoe", "movieId": "i1", "stars": 4, "timestamp": SECONDS}, 4, MILLISECONDS),
        (
            {"user_id": "zoe", "movie": "A title", "movie_id": "i1", "rating": "4.5", "date": 20240101},
            4.5,
            MILLISECONDS,
        ),
        (RATING | {"updated_at": "", "created_at": "2024-01-01"}, 4, MILLISECONDS),
        (RATING | {"updated_at": SECONDS, "created_at": "2020-01-01"}, 4, MILLISECONDS),
        (RATING | {"is_deleted": 1}, "deleted", RECORD_TIMESTAMP_MS),
        (RATING | {"is_deleted": "false"}, 4, RECORD_TIMESTAMP_MS),
        (RATING | {"created_at": "2020-01-01", "deleted_at": "2024-01-01"}, "deleted", MILLISECONDS),
        *((RATING | {"deleted_at": live}, 4, RECORD_TIMESTAMP_MS) for live in [None, "", 0, "9999-12-31"]),
    ],
)
def test_aliases_supply_missing_fields(event, value, ts):
    assert get_rating_rows(decode_events("ratings", event)) == [("zoe", "i1", value, ts)]


@pytest.mark.parametrize(
    ("event", "extra_fields"),
    [
        (RATING | {"ts": 5}, {"user_id": "other", "product": "other", "score": 0.9, "timestamp": SECONDS}),
        (RATING | {"deleted": False}, {"is_deleted": True, "deleted_at": SECONDS}),
        (PAIR | {"seen": True}, {"score": 2}),
        (PAIR | {"deleted": True}, {"score": "high"}),
        *((RATING, {"time": value}) for value in [37, "evening", {"hour": 1}, "2999-01-01"]),
    ],
)
def test_aliases_do_not_change_a_documented_event(event, extra_fields):
    (expected,) = get_rating_rows(decode_events("ratings", event))
    assert get_rating_rows(decode_events("ratings", event | extra_fields)) == [expected]


def test_null_id_does_not_fall_back_to_alias():
    batch = decode_events("ratings", RATING | {"item": None, "app": "ios"})
    assert [event.code for event in batch.rejected_events] == ["bad_id"]


def test_link_aliases():
    batch = decode_events("social", {"followee_id": 2, "follower_id": 1, "is_mutual": "no", "strength": "0.5"})
    assert get_link_rows(batch) == [("1", "2", 0.5, False, RECORD_TIMESTAMP_MS)]


def test_commas_split_categories_only_under_an_alias():
    events = {"id": 1, "name": "Up", "genres": "Kids, Comedy"}, {"item": 2, "categories": "Kids, Comedy"}
    assert [item.fields for item in decode_events("items", *events).items] == [
        {"title": "Up", "categories": [["Kids"], ["Comedy"]]},
        {"categories": [["Kids, Comedy"]]},
    ]


def test_only_demographic_keys_become_attributes():
    event = {"user": "zoe", "age": 30, "country": "FR", "email": "zoe@example.org", "request_id": "r1"}
    assert [user.fields for user in decode_events("users", event, event | {"attributes": {"plan": "free"}}).users] == [
        {"attributes": {"age": "30", "country": "FR"}},
        {"attributes": {"plan": "free"}},
    ]

import pytest
from pydantic import ValidationError

from tests.support.records import RECORD_TIMESTAMP_MS, Record, get_link_rows, get_rating_rows, make_record
from thawrec.stream.events.batch import ProfileEvent
from thawrec.stream.events.field_mapping import MappingSettings
from thawrec.stream.serialization.record_decoder import RecordDecoder


def decode_records(event_type, *records, **settings):
    return RecordDecoder((1, 5), MappingSettings(**settings).mapping).decode({event_type: records})


def test_mapped_and_standard_events_share_a_topic():
    custom_event = {"who": [{"id": 7}], "book": {"isbn": "0-1"}, "review.stars": 4, "at": 10}
    standard_event = {"user": "zoe", "item": "i1", "rating": 5, "ts": 20}
    rules = "ratings.user=who.0.id ratings.item=book.isbn ratings.rating=review.stars ratings.ts=at"
    batch = decode_records("ratings", make_record(custom_event, standard_event, {"book": 3}), map=rules)
    assert get_rating_rows(batch) == [("7", "0-1", 4, 10_000), ("zoe", "i1", 5, 20_000)]
    assert [rejected_event.reason for rejected_event in batch.rejected_events] == ["user: is missing"]


def test_null_source_falls_back_to_next_source():
    events = make_record({"a": None, "b": {"id": 1}, "new": None, "old": 20, "item": 1, "rating": 3})
    batch = decode_records("ratings", events, map="ratings.user=a ratings.user=b.id ratings.ts=new ratings.ts=old")
    assert get_rating_rows(batch) == [("1", "1", 3, 20_000)]


def test_disabled_field_ignores_its_name_and_aliases():
    events = make_record({"user": 1, "item": 1, "rating": 3, "ts": 5, "timestamp": 1700000000})
    assert get_rating_rows(decode_records("ratings", events, map="ratings.ts=-")) == [
        ("1", "1", 3, RECORD_TIMESTAMP_MS)
    ]


def test_swapped_fields_do_not_fall_back_on_each_other():
    events = make_record({"user": "a", "friend": "b"}, {"user": "a"})
    batch = decode_records("social", events, map="social.user=friend social.friend=user", directed=True)
    assert get_link_rows(batch) == [("b", "a", 1, False, RECORD_TIMESTAMP_MS)]
    assert batch.rejected_events[0].code == "missing_field"


def test_change_feed_with_deletion_markers():
    row = {"id": 1, "age": 30, "email": "a@example.org"}
    events = make_record(
        {"op": "c", "after": row}, {"op": "d", "after": None, "before": row}, {"user": 2, "deleted": True}
    )
    rules = "users.user=after.id users.user=before.id users.attributes.age=after.age"
    batch = decode_records("users", events, map=rules, deleted_if="users.op=d")
    assert [(user.id, user.fields) for user in batch.users] == [
        ("1", {"attributes": {"age": "30"}}),
        ("1", None),
        ("2", None),
    ]


def test_deletion_marker_may_be_number_boolean_or_string():
    override_list = [{"rating": 0}, {"rating": 0.0}, {"rating": "removed"}, {"rating": 3, "live": False}, {"rating": 3}]
    events = make_record(*({"user": 1, "item": 1} | overrides for overrides in [*override_list, {"rating": "other"}]))
    batch = decode_records("ratings", events, deleted_if="ratings.rating=0 ratings.rating=removed ratings.live=false")
    assert [row[2] for row in get_rating_rows(batch)] == ["deleted"] * 4 + [3]
    assert len(batch.rejected_events) == 1


def test_null_record_erases_a_user_by_default_and_deletes_an_item_only_if_configured():
    null = Record(None, key=b"zoe")
    assert decode_records("users", null).users == [ProfileEvent("zoe", RECORD_TIMESTAMP_MS, None)]
    for batch in (decode_records("users", null, null_records="reject"), decode_records("items", null)):
        assert (batch.users, batch.items, [event.code for event in batch.rejected_events]) == ([], [], ["null_record"])
    assert decode_records("items", null, null_records="delete").items == [
        ProfileEvent("zoe", RECORD_TIMESTAMP_MS, None)
    ]
    ignored = decode_records("users", null, null_records="ignore")
    assert (ignored.users, ignored.rejected_events) == ([], [])
    assert decode_records("users", null, make_record({"user": "ann"}), null_records="delete").users == [
        ProfileEvent("zoe", RECORD_TIMESTAMP_MS, None),
        ProfileEvent("ann", RECORD_TIMESTAMP_MS, {}),
    ]


@pytest.mark.parametrize("key", [None, b'{"name": "zoe"}', b"{zoe", b"\x00\x00\x00\x2a", b"Struct{id=42}", b"\xff"])
def test_tombstone_whose_key_names_no_user_is_rejected_as_null_record(key):
    batch = decode_records("users", Record(None, key))
    assert (batch.users, [event.code for event in batch.rejected_events]) == ([], ["null_record"])


def test_a_null_rating_needs_a_key_that_names_both_ids():
    keys = [b'{"user": "zoe", "item": 1}', b"zoe", b'{"user": "zoe"}', None]
    batch = decode_records("ratings", *(Record(None, key) for key in keys), null_records="delete")
    assert (get_rating_rows(batch), len(batch.rejected_events)) == ([("zoe", "1", "deleted", RECORD_TIMESTAMP_MS)], 3)


@pytest.mark.parametrize(
    ("rule", "message"), [("item=isbn", "write it like"), ("ratings.item", "write it like"), ("ratings.x=y", "fields")]
)
def test_invalid_rule_raises_validation_error(rule, message):
    with pytest.raises(ValidationError, match=message):
        MappingSettings(map=[rule])

"""The fields `filter` and `available`, and item attributes, from a topic to the store."""

import numpy as np
import pytest

from tests.support.factories import make_engine
from tests.support.records import make_record
from thawrec.stream.serialization.json_parser import MIN_ARROW_LINES
from thawrec.stream.serialization.record_decoder import RecordDecoder


def decode_events(event_type, *events):
    return RecordDecoder((1, 5)).decode({event_type: [make_record(*events)]})


def test_a_filter_and_a_profile_are_stored_separately():
    engine = make_engine()
    for ts, (fields, expected_filters, expected_profile) in enumerate(
        [
            ({"attributes": {"age": "7"}}, (), {"attributes": {"age": "7"}}),
            ({"filter": ["a:1", "-b:2"]}, (("a:1", "-b:2"),), {"attributes": {"age": "7"}}),
            ({"interests": ["X"], "filter": None}, (("a:1", "-b:2"),), {"interests": [["X"]]}),
            ({"filter": []}, (), {"interests": [["X"]]}),
            ({"filter": "a:3|a:4", "interests": ["Y"]}, (("a:3", "a:4"),), {"interests": [["Y"]]}),
        ],
        1,
    ):
        engine.process_batch(decode_events("users", {"user": "kid", "ts": ts, **fields}))
        assert (engine.store.get_filters(0), engine.store.user_profiles.get(0)) == (expected_filters, expected_profile)


@pytest.mark.parametrize("repeat_count", [1, MIN_ARROW_LINES])
def test_availability_and_a_description_are_stored_separately(repeat_count):
    engine = make_engine()
    for ts, (fields, is_available, title) in enumerate(
        [
            ({"title": "A"}, True, "A"),
            ({"available": False}, False, "A"),
            ({"title": "B"}, False, "B"),
            ({"available": True, "title": "C"}, True, "C"),
        ],
        1,
    ):
        engine.process_batch(decode_events("items", *[{"item": "i1", "ts": ts, **fields}] * repeat_count))
        assert engine.store.item_profiles.get(0) == {"title": title}
        assert engine.recommender.recommend(np.array([-1], np.int32)).size[0] == is_available


def test_item_attributes_may_be_lists_and_are_never_inferred():
    attributes = {"region": ["DE", 7], "year": 1999, "kids": True, "none": None, "empty": []}
    batch = decode_events("items", {"item": "i1", "attributes": attributes}, {"item": "i2", "country": "DE"})
    expected = {"attributes": {"region": ["DE", "7"], "year": "1999", "kids": "true"}}
    assert [item.fields for item in batch.items] == [expected, {}]


@pytest.mark.parametrize(
    ("event_type", "event"),
    [
        ("users", {"user": "kid", "filter": ["secret"]}),
        ("users", {"user": "kid", "filter": {"secret": "1"}}),
        ("users", {"user": "kid", "filter": ["secret:1"] * 65}),
        ("items", {"item": "i1", "available": "secret"}),
        ("items", {"item": "i1", "attributes": {"secret": {"a": 1}}}),
    ],
)
def test_an_invalid_value_is_a_dead_letter_that_names_only_the_field(event_type, event):
    batch = decode_events(event_type, event)
    (rejected,) = batch.rejected_events
    assert not len(batch)
    assert rejected.reason.startswith(f"{list(event)[1]}: ")
    assert "secret" not in rejected.reason

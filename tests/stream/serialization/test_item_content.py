import numpy as np
import orjson
import pytest

from tests.support.factories import make_engine
from tests.support.reference_state import ItemEvent
from thawrec.stream.events.field_mapping import FieldMapping
from thawrec.stream.events.limits import MAX_DESCRIPTION_CHARS, MAX_EMBEDDING_SIZE
from thawrec.stream.files.loader import load_dataset
from thawrec.stream.files.settings import FileSettings
from thawrec.stream.serialization.json_parser import MIN_ARROW_LINES, JsonEventParser


def create_parser(embedding_size=None):
    return JsonEventParser("items", None, FieldMapping(embedding_size=embedding_size), live=True)


def parse_events(parser, events):
    return parser.parse(list(map(orjson.dumps, events)), np.ones(len(events), np.int64))


@pytest.mark.parametrize("event_count", [1, MIN_ARROW_LINES])
@pytest.mark.parametrize(
    ("fields", "expected_fields"),
    [
        ({"description": 'A "flying" house'}, {"description": 'A "flying" house'}),
        ({"description": "x" * 5000}, {"description": "x" * MAX_DESCRIPTION_CHARS}),
        ({"title": "Up", "description": {"en": "A house"}}, {"title": "Up"}),
        ({"embedding": [1, -0.5]}, {"embedding": [1.0, -0.5]}),
    ],
)
def test_content_fields_are_parsed(fields, expected_fields, event_count):
    batch, failures = parse_events(create_parser(), [{"item": "i", **fields}] * event_count)
    assert not failures
    assert [event.fields for event in batch.items] == [expected_fields] * event_count


@pytest.mark.parametrize(
    ("embedding", "expected_code"),
    [([0.0] * (MAX_EMBEDDING_SIZE + 1), "too_large"), ([1e30], "bad_field"), (["a"], "bad_field")],
)
def test_invalid_embedding_is_rejected(embedding, expected_code):
    _, failures = parse_events(create_parser(), [{"item": "i", "embedding": embedding}])
    assert failures[0].code == expected_code


def test_embedding_size_is_inferred_from_the_first_batch():
    parser = create_parser()
    events = [{"item": str(index), "embedding": [1.0] * size} for index, size in enumerate([2, 3, 3, 0])]
    assert list(parse_events(parser, events)[1]) == [0]
    batch, failures = parse_events(parser, [events[0], events[0] | {"deleted": True}])
    assert [event.fields for event in batch.items] == [None]
    assert failures[0].code == "bad_embedding_size"
    assert "has 2 components, expected 3" in failures[0].reason


def test_embedding_size_setting_takes_precedence():
    assert list(parse_events(create_parser(2), [{"item": "i", "embedding": [1.0] * 3}])[1]) == [0]


def test_delimited_file_has_descriptions_and_embeddings(tmp_path):
    (ratings := tmp_path / "ratings.csv").write_text("user,item,rating\nu,a,1\nv,a,5\n")
    (items := tmp_path / "items.csv").write_text('item,title,description,embedding\na,Up,"Old, wise","[0.5, 1]"\n')
    (event,) = load_dataset(FileSettings(ratings=ratings, items=items)).batch.items
    assert event.fields == {"title": "Up", "description": "Old, wise", "embedding": [0.5, 1.0]}


def test_changed_embedding_replaces_the_stored_one():
    events = [
        ItemEvent("i", ts=1, fields={"embedding": [1.0, 2.0]}),
        ItemEvent("i", ts=2, fields={"embedding": [3.0, 4.0]}),
    ]
    profiles = make_engine(events).store.item_profiles
    assert profiles.perception.rows.get_row(0).tolist() == [3, 4]
    assert profiles.get_vector_size() == 2

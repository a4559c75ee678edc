"""Profiles serialized by Arrow must equal those parsed by pydantic, as events and as engine state."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.stream.serialization.test_arrow_parser import VALUES, format_line
from tests.support.factories import make_engine
from thawrec.stream.events import limits
from thawrec.stream.events.batch import ProfileColumns
from thawrec.stream.events.field_mapping import FieldMapping
from thawrec.stream.serialization import json_parser

VALID_EVENTS = {
    "users": {"user": '"zoe"', "attributes": '{"b":"x","a":1}', "interests": '[["A","B"]]', "perception": "[0.5,1]"},
    "items": {"item": "7", "title": '"Algebra"', "categories": '[["A","B"],["C"]]', "ts": "5"},
}
VALUE_TEMPLATES = [
    "%s",
    "[%s]",
    "[1,%s]",
    "[[%s]]",
    '[["A",%s]]',
    '[["A"],%s]',
    '{"a":%s}',
    '{"b":%s}',
    '{"b":"x","b":%s}',
]
BOUNDARY_VALUES = [
    *(["x"] * size for size in (limits.MAX_CATEGORY_DEPTH, limits.MAX_CATEGORY_DEPTH + 1)),
    *([["x"]] * size for size in (limits.MAX_CATEGORIES, limits.MAX_CATEGORIES + 1)),
    *([0.1] * size for size in (limits.MAX_VECTOR_LENGTH, limits.MAX_VECTOR_LENGTH + 1)),
    *("x" * size for size in (limits.MAX_TITLE_CHARS, limits.MAX_TITLE_CHARS + 1)),
    *({f"{n}": "x" for n in range(size)} for size in (limits.MAX_ATTRIBUTES, limits.MAX_ATTRIBUTES + 1)),
    *({"x" * size: "x"} for size in (0, limits.MAX_LABEL_CHARS, limits.MAX_LABEL_CHARS + 1)),
    *(1e9, 1.1e9, "A > B|C"),
]

labels = st.text('aé"\\/ \x7f\u2028😀', max_size=3)
paths = st.lists(st.lists(labels.filter(bool), min_size=1, max_size=3), max_size=2)
PROFILE_STRATEGIES = {
    "users": {
        "attributes": st.dictionaries(st.sampled_from(["b", "a", 'é"', "😀", "\uffff"]), labels | st.none()),
        "interests": paths,
        "perception": st.lists(st.floats(-1e9, 1e9) | st.integers(-9, 9), max_size=3),
    },
    "items": {"title": labels, "categories": paths},
}


def parse_lines(event_type, lines, min_arrow_lines):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_parser, "MIN_ARROW_LINES", min_arrow_lines)
        return json_parser.JsonEventParser(event_type, None, FieldMapping(), live=True).parse(
            lines, np.arange(len(lines))
        )


@pytest.mark.parametrize(
    ("event_type", "name"), [(event_type, name) for event_type in VALID_EVENTS for name in VALID_EVENTS[event_type]]
)
def test_unusual_field_value_is_parsed_as_by_pydantic(event_type, name):
    arrow_batch_count = 0
    for value in (
        template % value for template in VALUE_TEMPLATES for value in [*VALUES, *map(json.dumps, BOUNDARY_VALUES)]
    ):
        unusual = format_line((VALID_EVENTS[event_type] | {name: value}).items())
        for lines in ([format_line(VALID_EVENTS[event_type].items()), unusual], [unusual, unusual]):
            actual, failures = parse_lines(event_type, lines, 1)
            if isinstance(profiles := getattr(actual, event_type), ProfileColumns):
                expected, expected_failures = parse_lines(event_type, lines, 99)
                assert (list(profiles), failures) == (getattr(expected, event_type), expected_failures), unusual
                arrow_batch_count += 1
    assert arrow_batch_count > 5


@settings(max_examples=150)
@given(st.sampled_from(list(VALID_EVENTS)), st.data())
def test_profile_columns_give_same_engine_state_as_events(event_type, data):
    optional = {name: values | st.none() for name, values in PROFILE_STRATEGIES[event_type].items()}
    optional |= {"ts": st.integers(-1, 4), "deleted": st.booleans()}
    events = st.fixed_dictionaries({event_type[:-1]: st.sampled_from("abc")}, optional=optional)
    engines = make_engine(), make_engine()
    for chunk in data.draw(st.lists(st.lists(events, min_size=1, max_size=6), min_size=1, max_size=3)):
        (actual, failures), (expected, expected_failures) = (
            parse_lines(event_type, [json.dumps(e).encode() for e in chunk], n) for n in (1, 99)
        )
        assert isinstance(getattr(actual, event_type), ProfileColumns)
        assert failures == expected_failures
        np.testing.assert_equal(engines[0].process_batch(actual), engines[1].process_batch(expected))
    np.testing.assert_equal(*(dict(engine.create_snapshot().iter_arrays()) for engine in engines))

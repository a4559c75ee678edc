import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.records import get_link_rows, get_rating_rows
from thawrec.stream.events.attribute_names import is_demographic_name
from thawrec.stream.events.event_types import EVENT_SPECS
from thawrec.stream.events.field_mapping import FieldMapping
from thawrec.stream.serialization import json_parser
from thawrec.stream.serialization.arrow_parser import parse_with_arrow
from thawrec.stream.serialization.source_resolver import SourceResolver

VALID_EVENTS = {
    "ratings": {"user": '"zoe"', "item": "7", "rating": "4.5", "ts": "1700000000", "extra": '"x"'},
    "social": {"user": '"zoe"', "friend": '"fred"', "mutual": "false", "extra": "1.5"},
}
FIELD_NAMES = [*VALID_EVENTS["ratings"], "friend", "mutual", "weight", "seen", "deleted", "other"]
VALUES = [
    *("null", "true", "false", "0", "-0", "1", "01", "3", "3.0", "1e0", "1.", "-1", "9", "1e999", "1e-999", "9" * 30),
    *("NaN", "Inf", "Infinity", "-Infinity", "[]", "{}", "", "1700000000123"),
    *('""', '"5"', '"zoe"', '"2020-01-01"', r'"\ud800"', r'"\udc00"', r'"\u0000"', r'"\ud83d\ude00"', '"\t"', '"é"'),
    *(json.dumps("x" * 256), json.dumps("x" * 257), '"\udcff"'),
]
ALIASES = ["user", "uid", "rating", "seen", "ts", "timestamp", "created_at", "deleted", "is_deleted", "deleted_at"]
ALIAS_VALUES = ["null", "true", "false", "3", "20240105", "1700000000", "1700000001000000", '""']
LINE_ENDINGS = ["", "", "", "", "\n", "\r\n", " ", "{}", "\0}", "\x0c", ",", "\n{}", '{"user":"a","item":1,"rating":1}']


def format_line(fields, ending=""):
    text = "{" + ",".join(f'"{name}":{value}' for name, value in fields) + "}" + ending
    return text.encode(errors="surrogateescape")


def parse_lines(event_type, lines, min_arrow_lines):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_parser, "MIN_ARROW_LINES", min_arrow_lines)
        batch, failures = json_parser.JsonEventParser(event_type, (1, 5), FieldMapping(), live=True).parse(
            lines, np.arange(len(lines))
        )
    return get_rating_rows(batch), get_link_rows(batch), failures


def is_parsed_by_arrow(event_type, lines):
    resolver = SourceResolver(event_type, FieldMapping(), is_demographic_name)
    return parse_with_arrow(EVENT_SPECS[event_type], resolver, lines) is not None


def assert_parsers_agree(event_type, lines):
    assert parse_lines(event_type, lines, 1) == parse_lines(event_type, lines, 99)


@pytest.mark.parametrize("event_type", VALID_EVENTS)
def test_unusual_field_value_is_parsed_as_by_pydantic(event_type):
    valid, arrow_batch_count = format_line(VALID_EVENTS[event_type].items()), 0
    for name in FIELD_NAMES:
        for value in VALUES:
            unusual = format_line((VALID_EVENTS[event_type] | {name: value}).items())
            for lines in ([valid, unusual], [unusual, unusual]):
                assert_parsers_agree(event_type, lines)
                arrow_batch_count += is_parsed_by_arrow(event_type, lines)
    assert arrow_batch_count > 100


@settings(max_examples=300)
@given(st.sampled_from(list(VALID_EVENTS)), st.data())
def test_unusual_lines_are_parsed_as_by_pydantic(event_type, data):
    extra_field_lists = st.lists(st.tuples(st.sampled_from(FIELD_NAMES), st.sampled_from(VALUES)), max_size=1)
    fields = st.builds(
        lambda dropped_count, extra_fields: list(VALID_EVENTS[event_type].items())[dropped_count:] + extra_fields,
        st.sampled_from([0, 0, 0, 1]),
        extra_field_lists,
    )
    assert_parsers_agree(
        event_type,
        data.draw(st.lists(st.builds(format_line, fields, st.sampled_from(LINE_ENDINGS)), min_size=1, max_size=3)),
    )


def test_carriage_return_inside_line_disables_arrow():
    valid = format_line(VALID_EVENTS["ratings"].items())
    assert is_parsed_by_arrow("ratings", [valid + b"\r"] * 2)
    assert not is_parsed_by_arrow("ratings", [valid, valid.replace(b",", b",\r")])


def test_aliases_are_parsed_by_arrow():
    lines = [b'{"user_id":1,"movieId":"m","stars":4,"timestamp":1700000000,"is_deleted":false}'] * 2
    assert is_parsed_by_arrow("ratings", lines)
    assert parse_lines("ratings", lines, 1) == ([("1", "m", 4, 1700000000000)] * 2, [], {})


@settings(max_examples=300)
@given(
    st.lists(
        st.dictionaries(st.sampled_from(ALIASES), st.sampled_from(ALIAS_VALUES), max_size=3), min_size=1, max_size=3
    )
)
def test_mixed_aliases_are_parsed_as_by_pydantic(override_list):
    event = {"user_id": '"zoe"', "item": "7", "stars": "4"}
    assert_parsers_agree("ratings", [format_line((event | overrides).items()) for overrides in override_list])

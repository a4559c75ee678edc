import pytest
from hypothesis import given
from hypothesis import strategies as st

from thawrec.stream.events.text_values import detect_list_delimiter, parse_list, parse_vector


@pytest.mark.parametrize(
    "text",
    [
        "Crime|Film Noir",
        '["Crime", "Film Noir"]',
        "['Crime', 'Film Noir']",
        "['Crime' 'Film Noir']",
        "('Crime', 'Film Noir')",
        "{'Crime', 'Film Noir'}",
        '{Crime,"Film Noir",NULL}',
        "[Crime, Film Noir]",
    ],
)
def test_list_formats_are_equivalent(text):
    assert parse_list(text) == ["Crime", "Film Noir"]


@given(st.lists(st.text("ab ,'\"\\[]é\n", max_size=5), max_size=4))
def test_python_list_round_trips(values):
    assert parse_list(repr(values)) == values


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Crime, Drama", "Comedy"], ","),
        (["Food, Coffee & Tea", "Food"], ","),
        (["Action;Indie"], ";"),
        (["Crime, Drama|Comedy"], "|"),
        (["Patio, Lawn & Garden > Tools", "Patio, Lawn & Garden > Seeds", "Books"], "|"),
        (["Toys &amp; Games", "['a', 'b']"], None),
    ],
)
def test_list_delimiter_is_detected(texts, expected):
    assert detect_list_delimiter(texts) == expected


@pytest.mark.parametrize("text", ["0.5|1", "0,5;1", "0.5, 1", "[0.5, 1]", "{0.5,1}", "[0.5 1. ]"])
def test_vector_formats_are_equivalent(text):
    assert parse_vector(text) == [0.5, 1]

import csv
import io
import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.records import get_rating_rows
from thawrec.stream.errors import ThawrecError
from thawrec.stream.events.limits import MAX_EVENT_BYTES
from thawrec.stream.files import block_reader
from thawrec.stream.files.loader import _argsort_stable, load_dataset
from thawrec.stream.files.settings import FileSettings
from thawrec.stream.settings import EVENT_TYPES

HEADER = "user,item,rating,ts\n"


def make_rating_lines(*values):
    return "".join(f"u{index},i,{value}\n" for index, value in enumerate(values))


@pytest.mark.parametrize("chunk_chars", [64, 1 << 20])
@pytest.mark.parametrize(
    ("invalid_line", "reason"),
    [
        ("u,i,five,1", "rating: should be a number"),
        ('u,i,"1,234",1', "thousands separator"),
        ("u,i,nan,1", "rating: is missing"),
        ("u,i,inf,1", "rating: "),
        ("u,i", "rating: is missing"),
        ("u,i,6,1", "outside the scale 1 to 5"),
        (",i,3,1", "user: is missing"),
        ("u,i,3,-5", "before 1970"),
        ("u,i,3,99999999999", "in the future"),
        ("u,i,3,1,x", "over 4 cells"),
        ('u,"i,3,1', "quote that is not closed"),
        pytest.param("u" * 257 + ",i,3,1", "1 to 256 characters", id="long id"),
        pytest.param("u" * 3 * MAX_EVENT_BYTES, "over 262,144 bytes", id="long line"),
    ],
)
def test_invalid_row_is_rejected_alone_with_its_line_number(load_text, monkeypatch, chunk_chars, invalid_line, reason):
    monkeypatch.setattr(block_reader, "CHUNK_CHARS", chunk_chars)
    valid_lines = "u,i,3,1\n" * 20
    dataset = load_text(
        f'Title\n{HEADER}\n"two\nlines",i,3,1\n{valid_lines}{invalid_line}\n{valid_lines}', scale=(1, 5)
    )
    (error,) = dataset.reports[0].format_errors()
    assert error.startswith("line 26: ")
    assert reason in error
    assert len(dataset.batch) == dataset.reports[0].accepted_count == 41


def test_json_lines_are_numbered_as_in_the_file(load_text):
    valid_lines = b'{"user": 1, "item": 1, "rating": 3}\n'
    dataset = load_text(valid_lines * 20 + b'\n{"user": "\xff"}\n' + valid_lines.replace(b"3", b"30") + valid_lines)
    assert [error[:8] for error in dataset.reports[0].format_errors()] == ["line 22:", "line 23:"]
    assert len(dataset.batch) == 21


def test_too_many_rejected_rows_raise(load_text):
    text = make_rating_lines(*[3] * 80, *["x"] * 20)
    with pytest.raises(ThawrecError, match=r"(?s)80 accepted and 20 rejected.*lines 81, 82, 83, 84, 85 and 15 more"):
        load_text(text)
    assert len(load_text(text, max_rejected=0.2).batch) == 80


def test_undated_rows_come_first_and_ties_keep_their_order(load_text):
    dataset = load_text(HEADER + "a,i,1,20\nb,i,1,10\nc,i,1,\nd,i,1,10\n")
    assert [(row[0], row[3]) for row in get_rating_rows(dataset.batch)] == [
        ("c", 0),
        ("b", 10000),
        ("d", 10000),
        ("a", 20000),
    ]


@given(st.lists(st.sampled_from([0, 1000, 1001, 1_700_000_000_000, 2**62]), min_size=1, max_size=20))
def test_argsort_is_stable(times):
    assert _argsort_stable(np.array(times)).tolist() == sorted(range(len(times)), key=times.__getitem__)


def test_undated_deletions_give_a_warning(load_text):
    assert (
        "undated deletions (1)"
        in load_text("user,friend,deleted\nzoe,bob,true\nann,bob,\n", "social").reports[0].notes[-1]
    )


@pytest.mark.parametrize("text", [make_rating_lines(1, 2), '{"user": 1, "item": 1234, "rating": 3}\n' * 2])
def test_equal_ids_are_one_object(load_text, text):
    first, second = load_text(text.replace(",i,", ",item,")).batch.ratings.item
    assert first is second


@pytest.mark.parametrize(
    ("values", "scale", "rejected"),
    [
        ([0.5, 4, 3], (0.5, 4), 0),
        ([4, 5], (1, 5), 0),
        ([1, 1], (0, 1), 0),
        ([-1] + [1] * 99, (-1, 1), 0),
        ([0.1, 4.9], (0.1, 4.9), 0),
        ([0] + [7, 8, 10] * 30, (0, 10), 0),
        ([1, 3, 5] * 10 + [55], (1, 5), 1),
        ([1, 3, 5] * 30 + [-1, 9, 999], (1, 5), 3),
    ],
)
def test_inferred_scale_excludes_outliers(load_text, values, scale, rejected):
    dataset = load_text(make_rating_lines(*values))
    assert (dataset.scale, dataset.reports[0].rejected_count) == (scale, rejected)


def test_json_array_spans_chunks(load_text, monkeypatch):
    monkeypatch.setattr(block_reader, "CHUNK_CHARS", 1000)
    events = [{"user": index, "item": "]", "rating": 3, "review": "x" * 500} for index in range(1000)]
    events[900]["rating"] = "high"
    dataset = load_text(json.dumps(events, indent=1))
    assert (len(dataset.batch), dataset.reports[0].format_errors()[0][:10]) == (999, f"line {900 * 6 + 2}:")


def test_counts_are_not_taken_for_ratings(load_text):
    with pytest.raises(ThawrecError, match="--play-counts"):
        load_text(make_rating_lines(3, 250, 9000))


def test_play_counts_are_ranked_within_each_user(load_text):
    text = "user,artist,plays\na,x,900\nb,x,2\na,y,5\na,z,70\nb,y,1\nb,z,3\nc,x,1\nc,y,0\n"
    assert [row[2] for row in get_rating_rows(load_text(text, play_counts=True).batch)] == [5, 4, 3, 4, 3, 5, 5, "seen"]


def is_unambiguous_id(text):
    """Return False for an id that is padded, starts like a comment, or holds what looks like further rows."""
    return (
        text == text.strip()
        and not text.startswith(("# ", "% ", "// "))
        and not re.search(r"(?s)[,;\t].*\n|\n.*\n", text)
    )


IDS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0"), min_size=1, max_size=6)
ROWS = st.lists(st.tuples(*[IDS.filter(is_unambiguous_id)] * 2, st.integers(1, 5)), min_size=1, max_size=8)


@given(ROWS, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_csv_and_json_round_trip(load_text, rows, separator, quoting):
    names, text = ["user", "item", "rating"], io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([names, *rows])
    lines = "\n".join(json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False) for row in rows)
    for content in text.getvalue(), lines:
        assert get_rating_rows(load_text(content).batch) == [(*row, 0) for row in rows]


TOKENS = ["user", "item", "friend", "rating", "ts", "1", "4,5", "1e999", "2020-10-05", "é", '{"user":', "}", "[", "#"]
GARBAGE = st.binary(max_size=30) | st.lists(st.sampled_from([*TOKENS, *',,,;\t |"\n\n\r', "::"])).map("".join).map(
    str.encode
)


@given(st.sampled_from(EVENT_TYPES), GARBAGE, st.booleans())
def test_no_file_crashes_the_reader(load_text, event_type, garbage, play_counts):
    with suppress(ThawrecError):
        dataset = load_text(garbage, event_type, play_counts=play_counts, max_rejected=1)
        low, high = dataset.scale
        assert low < high
        assert all(row[2] == "seen" or low - 1e-5 <= row[2] <= high + 1e-5 for row in get_rating_rows(dataset.batch))


@given(GARBAGE, st.sampled_from([(HEADER, "good,i,3,1\n"), ("", '{"user": "good", "item": 1, "rating": 3}\n')]))
def test_arbitrary_bytes_do_not_affect_other_rows(load_text, garbage, file_format):
    header, valid_lines = (text.encode() for text in file_format)
    dataset = load_text(header + valid_lines * 9 + garbage + b"\n" + valid_lines * 9, scale=(1, 5), max_rejected=1)
    assert dataset.batch.ratings.user.count("good") == 18


@pytest.mark.parametrize(
    ("event_type", "name", "rows", "scale"),
    [
        ("ratings", "filmtrust/ratings.txt", 35_497, (0.5, 4)),
        ("social", "filmtrust/trust.txt", 1_853, None),
        ("ratings", "lastfm/user_artists.dat", 92_834, (1, 5)),
        ("social", "lastfm/user_friends.dat", 25_434, None),
        ("ratings", "ml-latest-small/ratings.csv", 100_836, (0.5, 5)),
        ("items", "ml-latest-small/movies.csv", 9_742, None),
        ("ratings", "movietweetings/ratings.dat", 100_000, (0, 10)),
        ("items", "movietweetings/movies.dat", 10_506, None),
        ("items", "ciao/catalog_ciao.txt", 28, None),
    ],
)
def test_public_data_loads_unchanged(public_data_directory, event_type, name, rows, scale):
    dataset = load_dataset(
        FileSettings(**{event_type: public_data_directory / name}, play_counts="lastfm" in name, max_rejected=0)
    )
    assert len(dataset.batch) == rows
    assert scale in (None, dataset.scale)

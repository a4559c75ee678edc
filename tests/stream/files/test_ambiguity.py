"""An ambiguous file raises an error that names a flag, and that flag settles it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.records import get_rating_rows
from thawrec.stream.errors import ThawrecError

HEADER = "user,item,rating\n"


def get_values(dataset):
    return [row[2] for row in get_rating_rows(dataset.batch)]


def make_ratings(*values):
    return HEADER + "".join(f"u{index},i,{value}\n" for index, value in enumerate(values))


@pytest.mark.parametrize("code", [0, -1, 99])
def test_unrated_code(load_text, code):
    text = make_ratings(code, code, 9, 5, 9)
    with pytest.raises(ThawrecError, match=rf"line 2: is {code} a rating\?.*--unrated={code}.*--scale.*--deleted-if"):
        load_text(text)
    assert get_values(load_text(text, unrated=code)) == [7, 7, 9, 5, 9]
    assert get_values(load_text(text, scale=(-1, 99))) == [code, code, 9, 5, 9]
    assert get_values(load_text(text, deleted_if=f"ratings.rating={code}")) == ["deleted", "deleted", 9, 5, 9]


def test_zero_is_questioned_only_if_overrepresented(load_text):
    assert load_text(make_ratings(*[0, 1, 2, 3, 4, 5] * 20, 0, 0)).scale == (0, 5)
    with pytest.raises(ThawrecError, match="is 0 a rating"):
        load_text(make_ratings(*[0, 0, 0, 1, 2, 3, 4, 5] * 20))


def test_unrated_row_does_not_replace_a_rating(load_text):
    assert get_values(load_text(HEADER + "a,i,1\na,i,0\nb,i,5\n", unrated=0)) == [1, 5]


@pytest.mark.parametrize(
    "text",
    [
        "user,item,my_score,score\na,i,2,8.7\n",
        "user,item,my_score,rating\na,i,2,8.7\n",
        json.dumps({"user": "a", "item": "i", "my_score": 2, "score": 8.7}),
    ],
)
def test_two_rating_columns(load_text, text):
    with pytest.raises(ThawrecError, match=r"--map ratings\.rating=my_score or --map"):
        load_text(text)
    assert get_values(load_text(text, map="ratings.rating=my_score")) == [2]


def test_documented_rating_column_takes_precedence_over_an_alias(load_text):
    assert get_values(load_text("user,item,score,rating\na,i,87,2\n")) == [2]


def test_a_rating_column_of_averages_does_not_take_precedence(load_text):
    with pytest.raises(ThawrecError, match=r"--map ratings\.rating=score or --map"):
        load_text("user,item,score,rating\na,i,2,8.5\na,j,9,6.13\n")
    assert get_values(load_text("user,item,score,rating\na,i,87,2.50\na,j,20,4.0\n")) == [2.5, 4]


def test_implausible_timestamps(load_text):
    text = "0,11,1,5\n1,11,2,4\n2,12,1,5\n"
    with pytest.raises(ThawrecError, match=r"'column 4' are implausible.*--map ratings\.ts=-"):
        load_text(text)
    assert get_values(load_text(text, map="ratings.user=2 ratings.item=3 ratings.rating=4")) == [5, 4, 5]
    assert load_text(text, map="ratings.ts=-").batch.ratings.ts.tolist() == [0, 0, 0]
    assert load_text(text, map="ratings.ts=4").batch.ratings.ts.tolist() == [4000, 5000, 5000]


@pytest.mark.parametrize("dates", [("2/1/2024", "13/1/2024"), ("01/02/2024 0:00", "01/13/2024 12:00 AM")])
def test_day_over_twelve_determines_date_order(load_text, dates):
    text = "user,item,rating,date\n" + "".join(f"a,i,3,{date}\n" for date in dates)
    assert load_text(text).batch.ratings.ts.tolist() == [1704153600000, 1705104000000]


@pytest.mark.parametrize("item_ids", [["9.78044E+12", "1"], [f"12345678901234{digit}000" for digit in range(5)]])
def test_rounded_ids(load_text, item_ids):
    text = HEADER + "".join(f"a,{item},5\n" for item in item_ids)
    with pytest.raises(ThawrecError, match=r"spreadsheet has rounded item ids.*--skip-id-checks"):
        load_text(text)
    assert list(load_text(text, skip_id_checks=True).batch.ratings.item) == item_ids


@pytest.mark.parametrize(
    ("item_ids", "message"),
    [
        ("a b", r"no item id matches .*'1'.*'a'"),
        ("001 002", r"no item id matches .*'1'.*'001'.*leading zeros"),
        ("001 002 100", r"2 item ids do not match .*leading zeros"),
    ],
)
def test_item_ids_that_do_not_match(load_text, tmp_path, item_ids, message):
    items_path, text = tmp_path / "items.csv", HEADER + "a,1,5\na,2,4\na,100,3\n"
    items_path.write_text("\n".join(["item", *item_ids.split()]))
    with pytest.raises(ThawrecError, match=message):
        load_text(text, items=items_path)
    assert get_values(load_text(text, items=items_path, skip_id_checks=True)) == [5, 4, 3]


def test_soft_deletion_is_dated_by_deleted_at(load_text):
    text = "user,item,rating,created_at,deleted_at\na,1,5,2024-01-01,0000-00-00 00:00:00\na,2,5,2024-01-01,2024-01-02\n"
    assert get_rating_rows(load_text(text).batch) == [
        ("a", "1", 5, 1704067200000),
        ("a", "2", "deleted", 1704153600000),
    ]


def test_json_play_counts(load_text):
    events = [{"user": "a", "item": item, "plays": count} for item, count in [("x", 9), ("y", 1), ("z", 4)]]
    assert get_values(load_text(json.dumps(events), play_counts=True)) == [5, 3, 4]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("wxyz"), st.integers(-1, 4)), min_size=1, max_size=12))
def test_repeated_play_counts_equal_their_sums(load_text, rows):
    """A count of -1 is a deletion, which discards the earlier counts of its pair."""
    totals = {}
    for user, item, count in rows:
        totals[user, item] = -1 if count < 0 else max(totals.get((user, item), 0), 0) + count

    def load_counts(count_rows):
        lines = (f"{user},{item},{count},{ts}\n" for ts, (user, item, count) in enumerate(count_rows, 1))
        dataset = load_text("user,item,plays,ts\n" + "".join(lines), play_counts=True, deleted_if="ratings.plays=-1")
        return sorted(row[:3] for row in get_rating_rows(dataset.batch))

    assert load_counts(rows) == load_counts([(*pair, total) for pair, total in totals.items()])

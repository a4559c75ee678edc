"""Files of interactions, and the `alias` column of a users file."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.records import get_alias_rows, get_interaction_rows, get_rating_rows
from thawrec.stream.errors import ThawrecError
from thawrec.stream.files.loader import load_dataset
from thawrec.stream.files.settings import FileSettings

MIXED_CSV = """customer,sku,action,event_value,timestamp
ann,a,rate,5,1700000004
ann,b,Purchase,"1,299",1700000003
bob,a,rate,2,1700000002
bob,b,,,1700000001
"""
MIXED_JSON = """{"customer":"ann","sku":"a","action":"rate","event_value":5,"timestamp":1700000004}
{"customer":"ann","sku":"b","action":"Purchase","event_value":"1,299","timestamp":1700000003}
{"customer":"bob","sku":"a","action":"rate","event_value":2,"timestamp":1700000002}
{"customer":"bob","sku":"b","timestamp":1700000001}
"""


@pytest.fixture
def load_texts(tmp_path):
    def load(texts_by_type, **settings):
        for event_type, text in texts_by_type.items():
            (tmp_path / event_type).write_text(text)
        return load_dataset(FileSettings(**{name: tmp_path / name for name in texts_by_type}, **settings))

    return load


@pytest.mark.parametrize(
    ("text", "expected_type"),
    [
        ("user,item,time\nann,a,1700000001\n", "click"),
        ("ann\ta\t1700000001\n", "click"),
        ("ann,a,view,1700000001\n", "view"),
        ("session_id;product_id;event_type;event_time\nann;a;CART;2023-11-14 22:13:21\n", "cart"),
        ('[{"userId": "ann", "itemId": "a", "event": "like", "timestamp": 1700000001}]', "like"),
    ],
)
def test_reads_interactions_without_a_scale(load_texts, text, expected_type):
    dataset = load_texts({"interactions": text})
    assert get_interaction_rows(dataset.batch) == [("ann", "a", expected_type, 1_700_000_001_000, False)]
    assert dataset.rating_scale is None


def test_reads_parquet(tmp_path):
    path = tmp_path / "events.parquet"
    pq.write_table(pa.table({"user": [1, 2], "item": ["a", "b"], "type": ["view", None]}), path)
    batch = load_dataset(FileSettings(interactions=path)).batch
    assert get_interaction_rows(batch) == [("1", "a", "view", 0, False), ("2", "b", "click", 0, False)]


@pytest.mark.parametrize("text", [MIXED_CSV, MIXED_JSON])
def test_rate_rows_are_ratings(load_texts, text):
    dataset = load_texts({"interactions": text})
    assert [row[:3] for row in get_interaction_rows(dataset.batch)] == [("bob", "b", "click"), ("ann", "b", "purchase")]
    assert [row[:3] for row in get_rating_rows(dataset.batch)] == [("bob", "a", 2), ("ann", "a", 5)]
    assert dataset.rating_scale == (1, 5)


@pytest.mark.parametrize(("text", "line_number"), [(MIXED_CSV, 4), (MIXED_JSON, 3)])
def test_rating_outside_the_scale_is_reported_with_its_line(load_texts, text, line_number):
    (report,) = load_texts({"interactions": text}, scale=(3, 5)).reports
    assert report.format_errors() == [f"line {line_number}: rating: is outside the scale 3 to 5"]
    assert report.accepted_count == 3


def test_ratings_of_two_files_are_merged_in_time_order(load_texts):
    batch = load_texts({"ratings": "cy,a,5,1700000003\ncy,b,1,1700000005\n", "interactions": MIXED_CSV}).batch
    assert [row[0] for row in get_rating_rows(batch)] == ["bob", "cy", "ann", "cy"]


def test_unknown_type_is_named_with_the_flag_that_accepts_it(load_texts):
    texts = {"interactions": "user,item,event\nann,a,Add To Cart\nann,b,scroll\nann,c,view\n"}
    with pytest.raises(ThawrecError, match=r"line 2: .* --interaction-type 'add to cart'=WEIGHT"):
        load_texts(texts)
    (report,) = load_texts(texts, interaction_type=["add to cart=4", "scroll=ignore"]).reports
    assert "types: 1 add to cart, 1 view, 1 ignored" in report.notes
    assert not report.rejected_count


@pytest.mark.parametrize(
    "text", ["user,item,time\nann,a,1700000001\n", "ann,a,1700000001\n", "ann,a\n", '{"user":"ann","item":"a"}\n']
)
def test_ratings_file_without_ratings_points_to_interactions(load_texts, text):
    with pytest.raises(ThawrecError, match="--interactions"):
        load_texts({"ratings": text})


@pytest.mark.parametrize(
    "text",
    [
        "user,alias,age\nzoe,,25\nzoe,17.0,\nann,18.0,30\n",
        '{"user":"zoe","age":25}\n{"user":"zoe","alias":17}\n{"user":"ann","alias":"18","age":30}\n',
    ],
)
def test_alias_row_leaves_the_profile(load_texts, text):
    batch = load_texts({"users": text}).batch
    assert [(user.id, user.fields["attributes"]) for user in batch.users] == [
        ("zoe", {"age": "25"}),
        ("ann", {"age": "30"}),
    ]
    assert get_alias_rows(batch) == [("zoe", "17", 0), ("ann", "18", 0)]

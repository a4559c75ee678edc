"""The columns `filter` and `available`, and item attributes."""

import orjson
import pytest

from thawrec.producers.json_encoder import JsonEventEncoder


def encode_events(batch):
    return [orjson.loads(line) for part in JsonEventEncoder().encode(batch) for line in part.lines.to_pylist()]


@pytest.mark.parametrize(
    "text",
    [
        "item,title,available,region,url\ni1,A,no,DE|AT,x\ni2,B,,FR,y\n",
        '{"item": "i1", "title": "A", "available": false, "region": ["DE", "AT"], "url": "x"}\n'
        '{"item": "i2", "title": "B", "region": "FR"}\n',
    ],
)
def test_an_items_file_has_availability_and_mapped_attributes(load_text, text):
    dataset = load_text(text, "items", map=["items.attributes.region=region"])
    assert encode_events(dataset.batch) == [
        {"item": "i1", "title": "A", "attributes": {"region": ["DE", "AT"]}, "ts": None},
        {"item": "i2", "title": "B", "attributes": {"region": "FR"}, "ts": None},
        {"item": "i1", "available": False, "ts": None},
    ]
    assert "not used: url" in dataset.reports[0].notes


@pytest.mark.parametrize(
    "text",
    [
        "user,filter\nkid,certificate:U|-category:Horror\nteen,[]\nzoe,\n",
        '{"user": "kid", "filter": ["certificate:U", "-category:Horror"]}\n{"user": "teen", "filter": []}\n'
        '{"user": "zoe"}\n',
    ],
)
def test_a_users_file_has_filters(load_text, text):
    assert encode_events(load_text(text, "users").batch) == [
        {"user": "zoe", "ts": 0},
        {"user": "kid", "filter": ["certificate:U", "-category:Horror"], "ts": 0},
        {"user": "teen", "filter": [], "ts": 0},
    ]

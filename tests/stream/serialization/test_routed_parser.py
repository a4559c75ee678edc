import json

import pytest
from pydantic import ValidationError

from tests.support.mapping_examples import create_decoder, get_alias_rows, get_interaction_rows, read_example
from tests.support.records import RECORD_TIMESTAMP_MS, Record, get_rating_rows, make_record
from thawrec.stream.errors import ThawrecError
from thawrec.stream.events.limits import MAX_ARRAY_EVENTS
from thawrec.stream.files.loader import load_dataset
from thawrec.stream.files.settings import FileSettings

EXAMPLE_TIME_MS = 1_740_823_200_000
ORDER_RULES = {"explode": ["interactions=order.lines"], "map": ["interactions.item=order.lines.sku"]}


def decode_events(*events, event_type="interactions", **options):
    records = [make_record(event, topic=f"thawrec.{event_type}", offset=offset) for offset, event in enumerate(events)]
    return create_decoder(**options).decode({event_type: records})


def list_rejections(batch):
    return [(event.source_location["offset"], event.code, event.reason) for event in batch.rejected_events]


def parse_flags(flags):
    options = {}
    for argument in flags:
        if argument.startswith("--"):
            values = options.setdefault(argument[2:].replace("-", "_"), [])
        else:
            values.append(argument)
    scalar_names = ("state_dir", "null_records", "interactions_topic", "ratings_topic")
    return {name: values[0] if name in scalar_names else values for name, values in options.items()}


@pytest.fixture(params=["topic", "file"])
def run_example(request, tmp_path):
    def run_example(heading, event_type):
        lines, flags = read_example(heading)
        options = parse_flags(flags)
        if request.param == "topic":
            records = [Record(line, topic=options[f"{event_type}_topic"]) for line in lines]
            batch = create_decoder(**options).decode({event_type: records})
            assert not batch.rejected_events
            return batch
        (path := tmp_path / "events.jsonl").write_bytes(b"\n".join(lines))
        options = {name: value for name, value in options.items() if name in FileSettings.model_fields}
        options["route"] = [route.partition(":")[0] for route in options.get("route", [])]
        files = {event_type: path} | ({"users": path} if heading == "Segment" else {})
        dataset = load_dataset(FileSettings(**options, **files))
        assert not any(report.rejected_count for report in dataset.reports)
        return dataset.batch

    return run_example


def test_segment_example(run_example):
    batch = run_example("Segment", "interactions")
    expected = [("a-17", "p1", "view"), ("zoe", "p2", "cart"), ("zoe", "p2", "purchase"), ("zoe", "p3", "purchase")]
    assert get_interaction_rows(batch) == expected
    assert (batch.interactions.ts - EXAMPLE_TIME_MS).tolist() == [0, 240_000, 300_000, 300_000]
    assert get_alias_rows(batch) == [("zoe", "a-17"), ("zoe", "guest-4")]
    assert not batch.users


def test_snowplow_example(run_example):
    batch = run_example("Snowplow", "interactions")
    assert get_interaction_rows(batch) == [("d-9", "p1", "view"), ("zoe", "p2", "purchase"), ("zoe", "p3", "purchase")]
    assert (batch.interactions.ts - EXAMPLE_TIME_MS).tolist() == [0, 300_000, 300_000]


def test_debezium_example(run_example):
    assert get_rating_rows(run_example("Debezium", "ratings")) == [
        ("7", "b1", 5, EXAMPLE_TIME_MS),
        ("7", "b2", 4, EXAMPLE_TIME_MS + 60_000),
        ("7", "b1", "deleted", EXAMPLE_TIME_MS + 300_000),
    ]


def test_constant_follows_sources_and_precedes_own_name():
    events = {"user": "u", "item": "a", "type": "track"}, {"user": "u", "item": "b", "kind": "cart"}
    batch = decode_events(*events, map=["interactions.type:=view", "interactions.type=kind"])
    assert get_interaction_rows(batch) == [("u", "a", "view"), ("u", "b", "cart")]


def test_released_rules_that_resemble_constants_keep_their_meaning():
    event = {"=id": "zoe", "years": 30}
    batch = decode_events(event, event_type="users", map=["users.user==id", "users.attributes.age:=years"])
    assert [(user.id, user.fields) for user in batch.users] == [("zoe", {"attributes": {"age:": "30"}})]


@pytest.mark.parametrize(
    ("options", "expected_items"),
    [
        ({"select": ["interactions.a.b=1", "interactions.a.b=x"]}, "01"),
        ({"select": ["interactions.a.b=1", "interactions.a.b=x", "interactions.is_bot=true"]}, "1"),
        ({"ignore": ["interactions.is_bot=true"]}, "0234"),
        ({"ignore": ["interactions.a.b=null"]}, "012"),
    ],
)
def test_unselected_records_are_not_rejected(options, expected_items):
    fields = [{"a": {"b": 1}}, {"a": {"b": "x"}, "is_bot": True}, {"a": {"b": [1]}}, {"a": {"b": None}}, {}]
    events = [{"user": "u", "item": item} | extra for item, extra in enumerate(fields)]
    batch = decode_events(*events, {"is_bot": True}, **options)
    assert "".join(item for _, item, _ in get_interaction_rows(batch)) == expected_items
    assert not batch.rejected_events


def test_array_gives_one_event_per_valid_selected_element():
    lines = [{"sku": "a"}, {}, 3, {"sku": "gift", "is_free": True}, {"sku": "b"}]
    orders = [{"lines": lines}, {"lines": []}, {"lines": {"sku": "c"}}, None]
    events = [{"user_id": "u", "order": order} for order in orders]
    batch = decode_events(*events, ignore=["interactions.order.lines.is_free=true"], **ORDER_RULES)
    assert [item for _, item, _ in get_interaction_rows(batch)] == ["a", "b", "c"]
    assert list_rejections(batch) == [
        (0, "missing_field", "item: is missing"),
        (3, "missing_field", "item: is missing"),
    ]
    assert json.loads(batch.rejected_events[0].payload) == events[0]


def test_array_of_ids_needs_no_mapping():
    batch = decode_events({"user": "u", "item": [1, 2]}, explode=["interactions=item"])
    assert get_interaction_rows(batch) == [("u", "1", "click"), ("u", "2", "click")]


def test_array_over_the_limit_is_rejected_only_if_selected():
    events = [
        {"user": user, "order": {"lines": [{"sku": 1}] * (MAX_ARRAY_EVENTS + excess)}}
        for user, excess in [("u", 0), ("v", 1), ("bot", 1)]
    ]
    batch = decode_events(*events, ignore=["interactions.user=bot"], **ORDER_RULES)
    assert len(batch) == MAX_ARRAY_EVENTS
    assert list_rejections(batch) == [(1, "too_large", "order.lines: has over 1,000 elements")]


def test_each_topic_has_its_own_rules():
    decoder = create_decoder(
        route=["views=interactions:a", "orders=interactions:b"],
        map=["interactions.item=code", "views.type:=view", "orders.type:=purchase", "orders.item=ean"],
    )
    event = {"user": "u", "code": "c", "ean": "e"}
    records = [make_record(event, topic=topic) for topic in ("a", "thawrec.interactions", "b", "a")]
    expected = [("u", "c", "click"), ("u", "c", "view"), ("u", "c", "view"), ("u", "e", "purchase")]
    assert get_interaction_rows(decoder.decode({"interactions": records})) == expected


@pytest.mark.parametrize("null_records", ["erase", "delete"])
def test_mixed_topic_rejects_a_record_once_and_deletes_nothing_for_a_tombstone(null_records):
    decoder = create_decoder(
        route=["people=users:all", "reviews=ratings:all"],
        select=["people.kind=person", "reviews.kind=review"],
        null_records=null_records,
    )
    review = {"kind": "review", "user": "u", "item": "i"}
    values = [b"{", review | {"rating": 3}, review, {"kind": "person", "user": "v"}]
    records = [make_record(value, topic="all", offset=offset) for offset, value in enumerate(values)]
    batch = decoder.decode({"users": [*records, Record(None, b"v", topic="all")]})
    assert get_rating_rows(batch) == [("u", "i", 3, RECORD_TIMESTAMP_MS)]
    assert [(user.id, user.fields) for user in batch.users] == [("v", {})]
    rejections = sorted(list_rejections(batch))
    assert [rejection[:2] for rejection in rejections] == [(0, "bad_json"), (2, "missing_field"), (7, "null_record")]
    assert rejections[1][2] == "route reviews: rating: is missing"


def test_selection_never_discards_an_erasure():
    records = [make_record({"user": "u", "deleted": True}), Record(None, b"v"), make_record({"user": "w"})]
    decoder = create_decoder(select=["users.kind=person"], users_topic="topic")
    assert [(user.id, user.fields) for user in decoder.decode({"users": records}).users] == [("u", None), ("v", None)]


def test_file_report_has_the_line_of_an_element_and_the_ignored_count(tmp_path):
    orders = [[{"sku": sku, "stars": 4} for sku in "abc"], [], [{"sku": "d", "stars": 9}]]
    (path := tmp_path / "orders.jsonl").write_text(
        "\n".join(json.dumps({"user": 1, "lines": lines}) for lines in orders)
    )
    rules = {"explode": ["ratings=lines"], "map": ["ratings.item=lines.sku", "ratings.rating=lines.stars"]}
    (report,) = load_dataset(FileSettings(ratings=path, scale=(1, 5), **rules)).reports
    assert (report.accepted_count, list(report.failure_lines.values())) == (3, [[3]])
    assert "1 records were not selected, or have an empty array" in report.notes


@pytest.mark.parametrize(
    ("rules", "expected_types"), [([], ["view", "view"]), (["interactions.type=event"], ["cart", "view"])]
)
def test_delimited_file_accepts_a_constant(tmp_path, rules, expected_types):
    (path := tmp_path / "views.csv").write_text("user,item,event\n1,a,cart\n2,b,\n")
    dataset = load_dataset(FileSettings(interactions=path, map=["interactions.type:=view", *rules]))
    assert [row[2] for row in get_interaction_rows(dataset.batch)] == expected_types


def test_delimited_file_refuses_selection(tmp_path):
    (path := tmp_path / "ratings.csv").write_text("user,item,rating\n1,2,3\n")
    with pytest.raises(ThawrecError, match="apply only to JSON"):
        load_dataset(FileSettings(ratings=path, select=["ratings.user=1"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"route": ["a=clicks"]}, "expected NAME=KIND"),
        ({"route": ["users=items:a"]}, "already the name"),
        ({"route": ["a=items:thawrec.dead-letters"]}, "the dead-letter topic"),
        ({"select": ["a.kind=x"]}, "starting with one of"),
        ({"explode": ["items"]}, "write it like"),
        ({"explode": ["items=a", "items=b"]}, "already has an array"),
        ({"map": ["interactions.type:=veiw"]}, "expected one of"),
        ({"map": ["interactions.type:=view", "interactions.type:=cart"]}, "already has a constant"),
        ({"map": ["ratings.type:=view"]}, "the fields of ratings are"),
    ],
)
def test_invalid_rule_is_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        create_decoder(**options)

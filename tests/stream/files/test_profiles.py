"""Attributes and categories in users and items files."""

import json

import pytest

from thawrec.stream.events.limits import MAX_CATEGORIES

USER = {
    "id": "u1",
    "First Name": "Zoe",
    "name": "Zoe Doe",
    "E-Mail": "none given",
    "contact": "zoe@example.org",
    "phone_number": "5550100",
    "lastLoginIP": "unknown",
    "date_of_birth": "1990-01-01",
    "age": "25",
    "country_name": "France",
    "email_verified": "yes",
    "plan": "free",
}


def get_fields(events):
    return [event.fields for event in events]


@pytest.mark.parametrize("text", [json.dumps(USER), f"{','.join(USER)}\n{','.join(USER.values())}\n"])
def test_identifying_columns_are_excluded_and_reported(load_text, text):
    dataset = load_text(text, "users")
    expected = {name: USER[name] for name in ("age", "country_name", "email_verified", "plan")}
    assert get_fields(dataset.batch.users) == [{"attributes": expected}]
    (note,) = dataset.reports[0].notes
    assert all(name in note for name in USER.keys() - expected.keys() - {"id"})
    mapped_dataset = load_text(text, "users", map="users.attributes.name=name")
    assert get_fields(mapped_dataset.batch.users) == [{"attributes": {"name": "Zoe Doe"}}]


def test_identifying_values_are_excluded_without_a_header(load_text):
    users = load_text("1,Zoe Doe,zoe@example.org,25\n2,Ann Roe,,25\n", "users").batch.users
    assert get_fields(users) == [{"attributes": {"column 4": "25"}}] * 2


def test_unique_text_is_excluded_under_any_name(load_text):
    text = "user,kunde,stufe\n" + "".join(f"{index},K{index},gold\n" for index in range(60))
    assert get_fields(load_text(text, "users").batch.users) == [{"attributes": {"stufe": "gold"}}] * 60


def test_total_row_is_rejected(load_text):
    dataset = load_text("user,age\nTotal,20\nzoe,25\nTotal,45\n", "users")
    assert get_fields(dataset.batch.users) == [{"attributes": {"age": "20"}}, {"attributes": {"age": "25"}}]
    assert dataset.reports[0].format_errors() == ["line 4: is a spreadsheet's total row"]


def test_explicit_attributes_are_kept(load_text):
    event = {"user": "u1", "attributes": {"name": "Zoe"}, "trace": "t1"}
    assert get_fields(load_text(json.dumps(event), "users").batch.users) == [{"attributes": {"name": "Zoe"}}]


@pytest.mark.parametrize(
    "text",
    [
        "item,category,updated_at\n1,A,2024-01-01\n1,B,2024-01-02\n",
        "item,title,category\n1,Old,A\n1,New,B\n",
        "item,categories\n1,A|C\n1,B\n",
        '{"item": 1, "categories": ["A"]}\n{"item": 1, "categories": ["B"]}\n',
    ],
)
def test_update_replaces_categories(load_text, text):
    assert load_text(text, "items").batch.items[-1].fields["categories"] == [["B"]]


def test_merged_categories_are_limited(load_text):
    dataset = load_text("item,tag\n" + "".join(f"1,t{index}\n" for index in range(MAX_CATEGORIES + 1)), "items")
    assert len(dataset.batch.items[0].fields["categories"]) == dataset.reports[0].accepted_count == MAX_CATEGORIES
    assert dataset.reports[0].rejected_count == 1


def test_list_delimiter_overrides_detection(load_text):
    items = load_text('item,category\n1,"Arts, Crafts"\n', "items", list_delimiter="|").batch.items
    assert get_fields(items) == [{"categories": [["Arts, Crafts"]]}]


@pytest.mark.parametrize(
    "text",
    ["item,created_at,updated_at\n1,2024-01-01,\n", '{"item": 1, "created_at": "2024-01-01", "updated_at": null}'],
)
def test_empty_updated_at_falls_back_to_created_at(load_text, text):
    assert load_text(text, "items").batch.items[0].ts == 1704067200000

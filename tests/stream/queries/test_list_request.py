import pytest

from thawrec.stream.queries.item_filter import FilterTerm, parse_filter
from thawrec.stream.queries.list_request import InvalidRequestError, ListRequest


def test_terms_on_one_attribute_are_grouped_without_letter_case():
    parsed = parse_filter(["Certificate:U", "certificate: pg", "ratio:16:9", "-category:Film > HORROR"])
    assert parsed.required == {
        frozenset({FilterTerm("certificate", "u"), FilterTerm("certificate", "pg")}),
        frozenset({FilterTerm("ratio", "16:9")}),
    }
    assert parsed.excluded == {FilterTerm("category", "film > horror")}


def test_a_category_list_is_narrowed_and_not_widened_by_a_category_term():
    request = ListRequest("named", "category:Comedy", filter=["category:Drama"])
    assert len(request.item_filter.required) == 2


def test_an_empty_user_id_is_accepted_as_an_unknown_user():
    assert ListRequest("user", "").key == ""


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({"kind": "other"}, "kind"),
        ({"key": "x" * 257}, "user"),
        ({"kind": "similar", "key": ""}, "item"),
        ({"kind": "similar", "key": "x" * 257}, "item"),
        ({"kind": "named", "key": "best"}, "name"),
        ({"kind": "named", "key": "category:"}, "name"),
        ({"k": 0}, "k"),
        ({"k": True}, "k"),
        ({"offset": 1001}, "offset"),
        ({"exclude": "i1"}, "exclude"),
        ({"exclude": ["\ud800"]}, "exclude"),
        ({"seed": ["i1"] * 51}, "seed"),
        ({"kind": "similar", "seed": ["i1"]}, "seed"),
        ({"candidate": [1]}, "candidate"),
        *(({"filter": [term]}, "filter") for term in ("", "horror", ":x", "a:", "-:x", "--a:x", "a:" + "x" * 1024)),
        ({"filter": ["a:b"] * 65}, "filter"),
    ],
)
def test_an_invalid_request_names_its_parameter(arguments, parameter):
    with pytest.raises(InvalidRequestError, match=f"^{parameter}: "):
        ListRequest(**{"kind": "user", "key": "zoe"} | arguments)

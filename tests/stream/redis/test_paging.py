import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.redis_lists import make_payload
from thawrec.stream.errors import UnavailableError
from thawrec.stream.redis.in_memory import InMemoryStore
from thawrec.stream.redis.stored_lists import filter_list

ITEMS = list("abcdefghij")


def make_document(items):
    return json.loads(make_payload(*items)) | {"because": [f"cause-{item}" for item in items]}


@given(st.permutations(ITEMS), st.integers(0, 10), st.integers(1, 11), st.sets(st.sampled_from(ITEMS)))
def test_pages_cover_the_ranking_once_even_if_the_stored_list_is_stale(live_items, stored_count, k, exclude):
    store = InMemoryStore(lambda query: filter_list(make_document(live_items), query.k, query.exclude, query.offset))
    stored_items = ITEMS[:stored_count]
    store.write_lists(["zoe"], [make_payload(*stored_items)], 0)
    pages = [store.get("zoe", k, exclude, offset=offset) for offset in range(0, len(ITEMS), k)]
    expected = [item for item in dict.fromkeys([*stored_items, *live_items]) if item not in exclude]
    assert [item for page in pages for item in page["items"]] == expected
    for page in pages:
        assert page["reasons"] == [f"r-{item}" for item in page["items"]]
        causes = [None if item in stored_items else f"cause-{item}" for item in page["items"]]
        assert page.get("because", [None] * len(causes)) == causes


def test_only_a_query_needs_a_consumer():
    store = InMemoryStore()
    store.write_lists(["zoe"], [make_payload(*ITEMS)], 0)
    assert store.get("zoe", 50)["items"] == ITEMS
    assert store.get("zoe", 2, ["a"], offset=2)["items"] == ["d", "e"]
    assert store.get("zoe", candidate=[])["items"] == store.get_list("category:none")["items"] == []
    for options in ({"offset": 9}, {"filter": ["a:b"]}, {"seed": ["a"]}, {"candidate": ["a"]}):
        with pytest.raises(UnavailableError):
            store.get("zoe", 2, **options)


@pytest.mark.parametrize(("exclude", "expected"), [((), ["cause-a", "cause-b"]), ("a", ["cause-b", "cause-c"])])
def test_because_is_filtered_with_the_items(exclude, expected):
    assert filter_list(make_document(ITEMS), 2, exclude)["because"] == expected

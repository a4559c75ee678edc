"""Compiled filters, stored filters and availability, against brute force."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support.reference_state import AliasEvent, ItemEvent, UserEvent, apply_events, make_model
from thawrec.models.state import filter_index
from thawrec.models.state.expiry import ExpiryRule, expire_snapshot
from thawrec.models.state.filter_index import Restriction
from thawrec.models.state.store import StateSnapshot, StateStore
from thawrec.stream.queries.item_filter import parse_filter

ITEM_COUNT = 100
COLORS = "red", "green", "blue"


def find_matches(model, terms):
    masks = model.filter_index.create_masks(np.array([-1], np.int32), [Restriction(parse_filter(terms))])
    bits = np.unpackbits(masks.bitsets[0].view(np.uint8), bitorder="little")
    return {item_id for item, item_id in enumerate(model.store.items.ids) if bits[item]}


def restore_store(store):
    return StateStore(StateSnapshot.from_state(dict(store.create_snapshot().iter_arrays())))


@given(st.lists(st.tuples(st.integers(0, 2 * ITEM_COUNT), st.lists(st.sampled_from(COLORS), max_size=2)), max_size=12))
def test_cached_filters_follow_item_updates(updates):
    model, colors = make_model(), {f"i{index}": [COLORS[index % 3]] for index in range(ITEM_COUNT)}
    apply_events(model, [ItemEvent(item, {"attributes": {"color": values}}) for item, values in colors.items()])
    for ts, (index, values) in enumerate(updates, 1):
        colors[f"i{index}"] = values
        apply_events(model, [ItemEvent(f"i{index}", {"attributes": {"Color": list(map(str.upper, values))}}, ts)])
        assert find_matches(model, ["color:red"]) == {item for item in colors if "red" in colors[item]}
        assert find_matches(model, ["-color:blue"]) == {item for item in colors if "blue" not in colors[item]}


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(filter_index, "MAX_CACHED_FILTERS", 4)
    model = make_model()
    apply_events(model, [ItemEvent(str(index), {"attributes": {"n": str(index)}}) for index in range(10)])
    assert [find_matches(model, [f"n:{index}"]) for index in range(10)] == [{str(index)} for index in range(10)]
    assert len(model.filter_index._cache) == 4


@given(st.lists(st.sampled_from([("a:1",), ("a:2",), (), None]), min_size=1, max_size=5), st.randoms())
def test_a_stored_filter_is_independent_of_order_and_is_erased(values, rng):
    store, events = StateStore(), list(enumerate(values, 1))
    for ts, terms in rng.sample(events * 2, 2 * len(events)):
        if terms is None:
            store.upsert_users(["kid"], [ts], [None])
        else:
            store.apply_filters(["kid"], [terms], np.array([ts]))
    for actual in (store, restore_store(store)):
        assert actual.get_filters(0) == ((values[-1],) if values[-1] else ())
        assert actual.has_filter(np.array([0, -1], np.int32)).tolist() == [bool(values[-1]), False]
    if values[-1] is None:
        assert store.users.ids[0] is None


def test_a_filter_binds_aliases_and_survives_profiles_and_expiry():
    model = make_model()
    apply_events(model, [UserEvent("inactive", {}, 1), AliasEvent("kid", "visitor", 1)])
    change_set = model.store.apply_filters(["kid"], [["a:1"]], np.array([2]))
    assert {model.store.users.ids[user] for user in change_set.affected_users} == {"kid", "visitor"}
    apply_events(model, [UserEvent("kid", {"attributes": {"age": "7"}}, 3)])
    store = StateStore(expire_snapshot(model.store.create_snapshot(), ExpiryRule(100)).snapshot)
    assert list(store.users.ids) == ["kid", "visitor"]
    assert store.get_filters(0) == store.get_filters(1) == (("a:1",),)


def test_availability_is_stored_apart_from_the_description():
    store, items = StateStore(), np.zeros(1, np.int32)
    store.apply_availability(["i1", "i1"], np.array([False, True]), np.array([5, 4]))
    store.upsert_items(["i1"], [9], [{"title": "T"}])
    store = restore_store(store)
    assert not store.is_available(items)[0]
    assert store.apply_availability(["i1"], np.array([True]), np.array([6])).updated_items.tolist() == [0]
    assert store.is_available(items)[0]
    assert store.item_profiles.get(0) == {"title": "T"}

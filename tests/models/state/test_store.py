from itertools import chain, compress

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support.reference_state import (
    DELETED,
    SEEN,
    LinkEvent,
    RatingEvent,
    ReferenceState,
    UserEvent,
    apply_events,
    batches,
    get_live_edges,
    make_model,
)
from thawrec.models.model import Model
from thawrec.models.numeric.arrays import decode_json_array
from thawrec.models.state.store import StateSnapshot, StateStore


def assert_matches_reference(store, reference):
    assert get_live_edges(store.ratings, store.users, store.items) == reference.ratings
    assert get_live_edges(store.seen, store.users, store.items) == reference.seen
    assert get_live_edges(store.links, store.users, store.users) == reference.links
    assert (len(store.ratings), len(store.links)) == (len(reference.ratings), len(reference.links))
    assert set(store.users.ids) - {None} == reference.known_users
    for table, vocabulary, expected in (
        (store.user_profiles, store.users, reference.users),
        (store.item_profiles, store.items, reference.items),
    ):
        profiles = {key: table.get(index) for index, key in enumerate(vocabulary.ids)}
        assert {key: fields for key, fields in profiles.items() if fields is not None} == expected
    is_available = store.is_available(np.arange(len(store.items), dtype=np.int32))
    assert set(compress(store.items.ids, is_available)) == reference.available_items


def get_store_state(model):
    return dict(model.store.create_snapshot().iter_arrays())


def drop_tombstones_of_erased_users(events):
    """Backdate the ratings and links of users who are still erased, whose tombstones a checkpoint omits."""
    erased_users = {event.user for event in events if isinstance(event, UserEvent)} - ReferenceState(events).known_users
    return [
        event._replace(ts=0)
        if isinstance(event, RatingEvent | LinkEvent) and erased_users & {event.user, getattr(event, "friend", None)}
        else event
        for event in events
    ]


@given(batches, batches)
def test_the_store_matches_the_reference_across_a_checkpoint(earlier_batches, later_batches):
    model = make_model()
    apply_events(model, chain(*earlier_batches))
    assert_matches_reference(model.store, ReferenceState(list(chain(*earlier_batches))))

    stored_events = drop_tombstones_of_erased_users(list(chain(*earlier_batches)))
    snapshot = StateSnapshot.from_state(get_store_state(model))
    model = Model(model.settings, model.scale, snapshot, model.prepare_state()())
    for batch in later_batches:
        apply_events(model, batch)
    assert_matches_reference(model.store, ReferenceState([*stored_events, *chain(*later_batches)]))


def test_seeing_an_item_again_keeps_its_rating():
    model = make_model()
    apply_events(model, [RatingEvent("zoe", "i1", 5, 1), RatingEvent("zoe", "i1", SEEN, 2)])
    assert len(model.store.ratings) == 1


def test_no_data_of_an_erased_user_is_stored():
    model = make_model()
    profile = {"attributes": {"town": "Zurich"}, "interests": [["Zen"]], "perception": [0.25]}
    apply_events(model, [UserEvent("zoe", profile, 1), RatingEvent("zoe", "i1", 5, 1)])
    apply_events(model, [RatingEvent("zoe", "i2", DELETED, 1), LinkEvent("fred", "zoe")])
    apply_events(model, [UserEvent("zoe", None, 5), RatingEvent("zoe", "i3", 4, 5), LinkEvent("zoe", "fred", ts=2)])
    state = get_store_state(model)
    assert decode_json_array(state["ids"])["users"] == [None, "fred"]
    assert decode_json_array(state["user_profiles.documents"]) == [None, None]
    keys = ["ratings.source", "seen.source", "links.source"]
    keys += [f"user_profiles.{column}.values" for column in ("attributes", "topics", "perception")]
    assert [len(state[key]) for key in keys] == [0] * len(keys)


def test_a_retraction_after_an_erasure_does_not_restore_the_user_id():
    model = make_model()
    apply_events(model, [RatingEvent("zoe", "i1", 5, 1), UserEvent("zoe", None, 5)])
    apply_events(model, [RatingEvent("zoe", "i1", DELETED, 9)])
    assert model.store.users.active_count == 0


def test_looking_up_an_unknown_id_adds_nothing():
    store = StateStore()
    assert store.users.find_indices(["nobody"]).tolist() == [-1]
    assert len(store.users) == 0


@given(batches, batches)
def test_a_snapshot_excludes_events_applied_after_it_was_prepared(earlier_batches, later_batches):
    model = make_model()
    apply_events(model, chain(*earlier_batches))
    expected, copy_snapshot = get_store_state(model), model.store.prepare_snapshot()
    apply_events(model, chain(*later_batches))
    np.testing.assert_equal(dict(copy_snapshot().iter_arrays()), expected)


def list_user_data(snapshot):
    """Return the ratings, profiles and links of `snapshot`, by user id."""
    ids, profiles = snapshot.users, StateStore(snapshot).user_profiles
    ratings, links = (zip(*edges.drop_tombstones(), strict=True) for edges in (snapshot.ratings, snapshot.links))
    return (
        [(ids[user], item, value) for user, item, value, _ in ratings],
        [
            (user_id, profiles.get(user), profiles.attributes.rows.get_row(user).tolist())
            for user, user_id in enumerate(ids)
            if user_id
        ],
        [(ids[user], ids[friend]) for user, friend, *_ in links],
    )


@given(batches, st.randoms(use_true_random=False))
def test_select_users_keeps_exactly_the_data_of_the_selected_users(event_batches, random):
    model = make_model()
    apply_events(model, chain(*event_batches))
    snapshot = model.store.create_snapshot()
    is_selected = np.array([random.random() < 0.7 for _ in snapshot.users], bool)
    selected_ids, (ratings, profiles, links) = set(compress(snapshot.users, is_selected)), list_user_data(snapshot)
    assert list_user_data(snapshot.select_users(is_selected)) == (
        [row for row in ratings if row[0] in selected_ids],
        [row for row in profiles if row[0] in selected_ids],
        [row for row in links if selected_ids.issuperset(row)],
    )

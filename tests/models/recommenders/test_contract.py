"""The behavior that every recommender must have."""

import io
import itertools
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import reference_state
from tests.support.reference_state import (
    DELETED,
    SCALE,
    SEEN,
    InteractionEvent,
    ItemEvent,
    LinkEvent,
    RatingEvent,
    ReferenceState,
    UserEvent,
    apply_events,
    rebuild_clusters,
)
from tests.support.synthetic_data import (
    GENRES,
    convert_to_interactions,
    generate_genre_events,
    get_lists,
    train_recommender,
)
from thawrec.models.model import Model
from thawrec.models.numeric.arrays import NO_INDICES, flatten_state, get_substate
from thawrec.models.ranking.ranked_lists import UNKNOWN_USER
from thawrec.models.ranking.reasons import Reason
from thawrec.models.recommenders.registry import create_recommender
from thawrec.models.settings import ModelSettings, StrategyName
from thawrec.models.state.store import StateSnapshot

PERSONALIZED_REASONS = {
    Reason.FRIENDS,
    Reason.NETWORK,
    Reason.CLUSTER,
    Reason.NEIGHBORS,
    Reason.CATEGORY,
    Reason.INTERESTS,
}
PERSONALIZED_REASONS |= {Reason.ATTRIBUTES, Reason.PERCEPTION}


@pytest.fixture(params=get_args(StrategyName))
def strategy_name(request):
    return request.param


@pytest.fixture(params=["ratings", "clicks", "repeatable clicks"])
def train_on_feedback(request, strategy_name):
    """Return a function that trains the strategy on its events, with the ratings as each kind of feedback."""
    convert_events = list if request.param == "ratings" else convert_to_interactions
    recommend_again = ["click"] if request.param == "repeatable clicks" else []
    return lambda events: train_recommender(
        convert_events(events), strategy=strategy_name, recommend_again=recommend_again
    )


def get_all_users(recommender):
    return np.arange(UNKNOWN_USER, len(recommender.model.store.users), dtype=np.int32)


def assert_lists_equal(first, second):
    assert np.array_equal(first.items, second.items)
    assert np.array_equal(first.reasons, second.reasons)
    np.testing.assert_allclose(first.scores, second.scores, rtol=1e-4, atol=1e-5)


def restore_recommender(recommender):
    model, buffer = recommender.model, io.BytesIO()
    np.savez(
        buffer,
        **flatten_state(
            store=dict(model.store.create_snapshot().iter_arrays()),
            model=model.prepare_state()(),
            recommender=recommender.get_state(),
        ),
    )
    state = dict(np.load(io.BytesIO(buffer.getvalue()), allow_pickle=False))
    restored_model = Model(
        model.settings, SCALE, StateSnapshot.from_state(get_substate(state, "store")), get_substate(state, "model")
    )
    return create_recommender(restored_model, get_substate(state, "recommender") or None)


@pytest.mark.parametrize("strategy_name", get_args(StrategyName))
@pytest.mark.parametrize("support_floor", [True, False])
@settings(max_examples=25)
@given(reference_state.batches)
def test_lists_are_full_sorted_and_eligible_after_any_events(strategy_name, support_floor, batches):
    recommender = train_recommender(
        [], strategy=strategy_name, support_floor=support_floor, cold_ratings=1, clusters=2, top_k=4
    )
    store, events = recommender.model.store, []
    for step, batch in enumerate(batches):
        apply_events(recommender.model, batch, recommender)
        if step % 4 == 2:
            rebuild_clusters(recommender.model, recommender)
        events += batch
        reference, lists = ReferenceState(events), recommender.recommend(get_all_users(recommender))
        for row, user in enumerate([None, *store.users.ids]):
            eligible_items = reference.available_items - {
                item for rater, item in [*reference.ratings, *reference.seen] if rater == user
            }
            items = [store.items.ids[item] for item in lists.items[row, : lists.size[row]]]
            assert len(set(items)) == len(items) == min(4, len(eligible_items))
            assert set(items) <= eligible_items
            scores = lists.scores[row, : len(items)]
            assert np.isfinite(scores).all()
            assert (np.diff(scores) <= 0).all()
    all_items = np.arange(len(store.items), dtype=np.int32)
    for user in get_all_users(recommender).tolist():
        assert np.isfinite(recommender.score_items(user, all_items)).all()


interaction_events = st.builds(
    InteractionEvent,
    reference_state.user_ids,
    st.sampled_from("ijklmn"),
    st.sampled_from(["view", "click", "dislike", "impression"]),
    st.sampled_from([False, False, False, True]),
)


@pytest.mark.parametrize("strategy_name", get_args(StrategyName))
@pytest.mark.parametrize("recommend_again", [[], ["view"]])
@settings(max_examples=10)
@given(st.lists(st.lists(interaction_events, min_size=1, max_size=12), min_size=1, max_size=6))
def test_lists_are_full_sorted_and_eligible_after_any_interactions(strategy_name, recommend_again, batches):
    recommender = train_recommender(
        [], strategy=strategy_name, recommend_again=recommend_again, cold_ratings=1, clusters=2, top_k=4
    )
    store, timestamps_ms, is_deleted = recommender.model.store, itertools.count(1), {}
    for batch in batches:
        apply_events(recommender.model, [event._replace(ts=next(timestamps_ms)) for event in batch], recommender)
        rebuild_clusters(recommender.model, recommender)
        is_deleted |= {event[:3]: event.deleted for event in batch if event.type != "impression"}
        triples = [triple for triple in is_deleted if not is_deleted[triple]]
        lists = recommender.recommend(get_all_users(recommender))
        for row, user in enumerate([None, *store.users.ids]):
            eligible_items = {item for _, item, _ in triples} - {
                item for sender, item, type_name in triples if sender == user and type_name not in recommend_again
            }
            items = [store.items.ids[item] for item in lists.items[row, : lists.size[row]]]
            assert len(set(items)) == len(items) == min(4, len(eligible_items))
            assert set(items) <= eligible_items
            assert np.isfinite(lists.scores[row]).all()
            assert (np.diff(lists.scores[row, : len(items)]) <= 0).all()


@pytest.mark.parametrize(
    ("scale", "options"),
    [
        ((0.0, 1e9), {"factors": 256, "clusters": 1, "top_k": 1000}),
        ((-10.0, 10.0), {"factors": 1, "clusters": 256, "top_k": 1, "cold_ratings": 0}),
    ],
)
def test_lists_are_valid_with_extreme_settings(strategy_name, scale, options):
    model = Model(ModelSettings(strategy=strategy_name, **options), scale)
    recommender, events = (
        create_recommender(model),
        [*generate_genre_events(), LinkEvent("new user", "sci-fi fan 1", 1e9)],
    )
    events = [
        event._replace(value=np.interp(event.value, SCALE, scale)) if isinstance(event, RatingEvent) else event
        for event in events
    ]
    apply_events(model, events, recommender)
    rebuild_clusters(model, recommender)
    if recommender.is_trainable:
        recommender.load_training_result(recommender.train(model.store.create_snapshot()))
    lists = recommender.recommend(get_all_users(recommender))
    unrated_counts = len(model.store.items) - np.append(
        0, model.store.ratings.by_source.degrees[: len(model.store.users)]
    )
    assert lists.size.tolist() == np.minimum(unrated_counts, options["top_k"]).tolist()
    assert np.isfinite(lists.scores).all()


def test_an_empty_model_gives_empty_lists(strategy_name):
    recommender = train_recommender([], strategy=strategy_name)
    assert recommender.recommend(get_all_users(recommender)).size.tolist() == [0]
    assert not len(recommender.recommend(NO_INDICES).size)
    assert not len(recommender.score_items(UNKNOWN_USER, NO_INDICES))


def test_a_catalog_smaller_than_k_is_listed_completely(strategy_name):
    recommender = train_recommender([RatingEvent("ann", "one", 5.0), ItemEvent("two", {})], strategy=strategy_name)
    assert get_lists(recommender, "ann", "unknown user") == [["two"], ["one", "two"]]


def test_an_unknown_user_gets_a_full_list_and_is_not_stored(train_on_feedback):
    recommender = train_on_feedback(generate_genre_events())
    users = len(recommender.model.store.users)
    lists = recommender.recommend(recommender.model.store.users.find_indices(["unknown user"]))
    assert lists.size.tolist() == [20]
    assert not PERSONALIZED_REASONS & set(lists.reasons[0].tolist())
    assert len(recommender.model.store.users) == users


@pytest.mark.parametrize("user", ["new user", "sci-fi fan 0"])
def test_rated_seen_and_withdrawn_items_are_excluded_immediately_and_reversibly(train_on_feedback, user):
    recommender = train_on_feedback([*generate_genre_events(), LinkEvent("new user", "sci-fi fan 1")])
    rated, seen, withdrawn = get_lists(recommender, user)[0][:3]
    apply_events(
        recommender.model,
        [RatingEvent(user, rated, 5.0, 1), RatingEvent(user, seen, SEEN, 1), ItemEvent(withdrawn, None, 1)],
        recommender,
    )
    remaining_items = get_lists(recommender, user, k=1000)[0]
    assert not {rated, seen, withdrawn} & set(remaining_items)
    assert len(get_lists(recommender, user)[0]) == 20
    apply_events(
        recommender.model,
        [RatingEvent(user, rated, DELETED, 2), RatingEvent(user, seen, DELETED, 2), ItemEvent(withdrawn, {}, 2)],
        recommender,
    )
    assert set(get_lists(recommender, user, k=1000)[0]) == {*remaining_items, rated, seen, withdrawn}


def test_ties_are_broken_by_item_index(strategy_name):
    items = [f"item {index}" for index in (3, 1, 4, 0, 2)]
    recommender = train_recommender(
        [*(ItemEvent(item, {}) for item in items), UserEvent("ann", {})], strategy=strategy_name
    )
    assert get_lists(recommender, "ann", "unknown user") == [items, items]


def test_lists_are_deterministic_and_independent_of_the_batch(train_on_feedback):
    first, second = (train_on_feedback(generate_genre_events()) for _ in range(2))
    users = get_all_users(first)
    lists = first.recommend(users)
    assert_lists_equal(lists.take(np.arange(len(users))[::-1]), second.recommend(users[::-1].copy()))
    assert_lists_equal(lists.take(np.array([7])), first.recommend(users[7:8]))


def test_restored_recommender_gives_equal_lists_before_and_after_new_events(train_on_feedback):
    first = train_on_feedback([*generate_genre_events(), LinkEvent("new user", "romance fan 1")])
    second = restore_recommender(first)
    assert_lists_equal(first.recommend(get_all_users(first)), second.recommend(get_all_users(second)))
    for recommender in (first, second):
        apply_events(
            recommender.model,
            [RatingEvent("new user", "sci-fi 3", 5.0, 1), RatingEvent("late", "new item", 4.0, 1)],
            recommender,
        )
    assert_lists_equal(first.recommend(get_all_users(first)), second.recommend(get_all_users(second)))


def test_an_erased_user_gets_the_list_of_an_unknown_user(train_on_feedback):
    recommender = train_on_feedback(generate_genre_events())
    users = np.append(recommender.model.store.users.find_indices(["sci-fi fan 0"]), np.int32(UNKNOWN_USER))
    apply_events(recommender.model, [UserEvent("sci-fi fan 0", None, 1)], recommender)
    for tested_recommender in (recommender, restore_recommender(recommender)):
        erased_user_items, unknown_user_items = tested_recommender.recommend(users).items
        assert erased_user_items.tolist() == unknown_user_items.tolist()


@pytest.mark.parametrize("genre", GENRES)
def test_the_preferred_genre_is_recommended(strategy_name, genre):
    """The new user has followees and ratings of one genre, so every strategy has an input that indicates it."""
    other_genre = GENRES[1 - GENRES.index(genre)]
    new_user_events = [LinkEvent("new user", f"{genre} fan {index}") for index in range(3)]
    new_user_events += [RatingEvent("new user", f"{genre} {index}", 5.0) for index in range(4)] + [
        RatingEvent("new user", f"{other_genre} 0", 1.0)
    ]
    recommender = train_recommender(
        generate_genre_events(popular_genre=genre if strategy_name in ("popularity", "trending") else other_genre),
        strategy=strategy_name,
    )
    apply_events(recommender.model, new_user_events, recommender)
    for items in get_lists(recommender, "new user", f"{genre} fan 0", k=5):
        assert sum(item.startswith(genre) for item in items) >= 4, items


@pytest.mark.parametrize("followee_count", [1, 4])
def test_list_does_not_disclose_the_likes_of_a_few_one_way_followees(strategy_name, followee_count):
    # The followees have no links, because their own followees would count as a second, larger set.
    events = [event for event in generate_genre_events() if not isinstance(event, LinkEvent)]
    recommender = train_recommender(events, strategy=strategy_name)
    followers = [f"{genre} follower" for genre in GENRES]
    for genre, follower in zip(GENRES, followers, strict=True):
        links = [LinkEvent(follower, f"{genre} fan {index}", mutual=False) for index in range(followee_count)]
        apply_events(recommender.model, links, recommender)
    first_list, second_list = get_lists(recommender, *followers)
    assert first_list == second_list

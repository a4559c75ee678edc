from collections import Counter, defaultdict
from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.reference_state import (
    DELETED,
    SCALE,
    SEEN,
    AliasEvent,
    InteractionEvent,
    RatingEvent,
    UserEvent,
    apply_events,
    get_live_edges,
    make_model,
)
from thawrec.models.model import Model
from thawrec.models.state.interaction_table import MAX_OCCASIONS, OCCASION_MS
from thawrec.models.state.snapshot import StateSnapshot
from thawrec.stream.events.interaction_types import DEFAULT_INTERACTION_WEIGHTS as WEIGHTS

DAY_MS = 86_400_000

users, items = st.sampled_from("abcd"), st.sampled_from("xy")
timestamps = st.integers(0, 24).map(lambda step: step * OCCASION_MS // 2)
types = st.sampled_from(["view", "view", "view", "like", "purchase", "dislike", "impression"])
interactions = st.builds(InteractionEvent, users, items, types, st.sampled_from([False] * 7 + [True]), timestamps)
# The value follows from the timestamp, because two ratings with one key and timestamp depend on their order.
ratings = st.builds(
    lambda user, item, ts: RatingEvent(user, item, [1.0, 5.0, SEEN, 3.0, DELETED][ts // (OCCASION_MS // 2) % 5], ts),
    users,
    items,
    timestamps,
)
aliases = st.builds(AliasEvent, users, users, timestamps).filter(lambda event: event.user != event.alias)
erasures = st.builds(UserEvent, users, st.none(), timestamps)
event_lists = st.lists(
    st.sampled_from([interactions] * 5 + [ratings, aliases, aliases, erasures]).flatmap(lambda events: events),
    min_size=4,
    max_size=40,
)


def compute_erasure_times(events):
    erased_at = defaultdict(lambda: -1)
    for event in chain.from_iterable([events] * 5):
        if isinstance(event, UserEvent):
            erased_at[event.user] = max(erased_at[event.user], event.ts)
        elif isinstance(event, AliasEvent):
            erased_at[event.alias] = max(erased_at[event.alias], erased_at[event.user])
    return erased_at


def find_account(user, events, erased_at):
    account = user
    for _ in range(9):
        claims = {event for event in events if isinstance(event, AliasEvent) and event.alias == account}
        newest = [claim for claim in claims if claim.ts == max(other.ts for other in claims)]
        if len(newest) != 1 or newest[0].ts <= erased_at[account]:
            return account
        account = newest[0].user
    return user


def compute_occasions(events, erased_at):
    """Return the retained timestamps of each (user, item, type)."""
    occasions = {}
    events = [event for event in events if isinstance(event, InteractionEvent)]
    for triple in {event[:3] for event in events}:
        own_events = sorted((event for event in events if event[:3] == triple), key=lambda event: event.ts)
        cutoff = max([erased_at[triple[0]], *(event.ts for event in own_events if event.deleted)])
        if newest := {event.ts // OCCASION_MS: event.ts for event in own_events if event.ts > cutoff}:
            occasions[triple] = list(newest.values())[-MAX_OCCASIONS:]
    return occasions


def infer_rating(weighted_timestamps):
    disliked_at = max((ts for weight, ts in weighted_timestamps if weight < 0), default=None)
    if disliked_at is not None and not any(weight >= 4 and ts > disliked_at for weight, ts in weighted_timestamps):
        return SCALE[0]
    occasions = {(weight, ts // OCCASION_MS) for weight, ts in weighted_timestamps}
    weight, occasion_count = max(Counter(weight for weight, _ in occasions).items())
    return 1 + 4 * (0.8 + 2**-16 - 0.1 / (weight * (1.45 - 0.45 / min(occasion_count, MAX_OCCASIONS))))


def compute_expected_feedback(events):
    erased_at = compute_erasure_times(events)
    occasions, weighted_timestamps = compute_occasions(events, erased_at), defaultdict(list)
    for (user, item, type_name), own_timestamps in occasions.items():
        if weight := WEIGHTS[type_name]:
            weighted_timestamps[find_account(user, events, erased_at), item] += [(weight, ts) for ts in own_timestamps]
    expected = {pair: infer_rating(history) for pair, history in weighted_timestamps.items()}
    rating_events = [event for event in events if isinstance(event, RatingEvent) and event.ts > erased_at[event.user]]
    explicit = {
        (find_account(event.user, events, erased_at), event.item): event.value
        for event in sorted(rating_events, key=lambda event: event.ts)
        if event.value != SEEN
    }
    return expected | {pair: value for pair, value in explicit.items() if value != DELETED}, occasions


def get_ratings(model):
    return get_live_edges(model.store.ratings, model.store.users, model.store.items)


def restore_model(model):
    snapshot = StateSnapshot.from_state(dict(model.store.create_snapshot().iter_arrays()))
    return Model(model.settings, SCALE, snapshot, model.prepare_state()())


def infer_from_events(*events, **model_settings):
    model = make_model(**model_settings)
    apply_events(model, events)
    return get_ratings(model).get(("a", "x"))


@settings(max_examples=200)
@given(event_lists, st.data())
def test_feedback_matches_the_reference_under_any_order_redelivery_and_restart(events, data):
    expected_ratings, occasions = compute_expected_feedback(events)
    delivered = data.draw(st.permutations(events + events[::3]))
    restart_index, model = data.draw(st.integers(0, len(delivered))), make_model()
    apply_events(model, delivered[:restart_index])
    model = restore_model(model)
    apply_events(model, delivered[restart_index:])

    store = model.store
    assert get_ratings(model) == pytest.approx(expected_ratings)
    assert len(store.feedback.interactions) == len(occasions)
    impression_counts = Counter(item for _, item, type_name in occasions if type_name == "impression")
    like_counts = Counter(item for (_, item), value in expected_ratings.items() if value > 3.7)
    for index, item in enumerate(store.items.ids):
        assert store.feedback.impression_counts[index] == impression_counts[item]
        assert model.item_statistics.like_counts[index] == like_counts[item]


def test_only_the_newest_occasions_are_stored():
    model = make_model()
    apply_events(
        model, [InteractionEvent("a", "x", ts=day * DAY_MS) for day in np.random.default_rng(0).permutation(30)]
    )
    assert sorted(model.store.feedback.interactions.rows.ts // DAY_MS) == list(range(30 - MAX_OCCASIONS, 30))


def test_a_later_occasion_counts_but_views_never_outrank_a_purchase():
    views = [InteractionEvent("a", "x", "view", ts=day * DAY_MS) for day in range(1, 30)]
    purchase = InteractionEvent("a", "x", "purchase")
    assert infer_from_events(views[0]) == infer_from_events(views[0], views[0]) < infer_from_events(*views[:2])
    assert infer_from_events(*views) < infer_from_events(purchase) == infer_from_events(purchase, *views)


def test_an_occasion_counts_once_across_aliases_and_types_of_equal_weight():
    view, like = InteractionEvent("a", "x", "view", ts=1), InteractionEvent("a", "x", "like", ts=1)
    assert infer_from_events(view, view._replace(user="b"), AliasEvent("a", "b", 2)) == infer_from_events(view)
    assert infer_from_events(like, InteractionEvent("a", "x", "cart", ts=2)) == infer_from_events(like)

    views = [InteractionEvent("abc"[day % 3], "x", "view", ts=day * DAY_MS) for day in range(30)]
    merged_rating = infer_from_events(*views, AliasEvent("a", "b", 2), AliasEvent("a", "c", 2))
    assert merged_rating == infer_from_events(*(view._replace(user="a") for view in views))


def test_a_training_snapshot_has_the_impressions_of_an_alias_under_the_account():
    model = make_model()
    apply_events(model, [InteractionEvent("visitor", "x", "impression", ts=1), AliasEvent("zoe", "visitor", 2)])
    snapshot = model.store.prepare_snapshot(for_training=True)()
    assert [snapshot.users[user] for user in snapshot.interactions.user.tolist()] == ["zoe"]


def test_settings_add_types_and_change_weights():
    share, purchase = InteractionEvent("a", "x", "share"), InteractionEvent("a", "x", "purchase")
    assert infer_from_events(share, interaction_type=["Share=8"]) == infer_from_events(purchase)
    assert infer_from_events(purchase, interaction_type=["purchase=0.2"]) < 3.7
    assert infer_from_events(purchase, interaction_type=["purchase=ignore"]) is None


def test_repeatable_types_do_not_exclude_their_item():
    model = make_model(recommend_again=["view"])
    views = [InteractionEvent("a", item, "view") for item in "xyz"]
    apply_events(model, [*views, InteractionEvent("a", "y", "purchase"), RatingEvent("a", "z", 5.0)])
    for current in (model, restore_model(model)):
        store = current.store
        tables = store.feedback.exclusion_tables
        assert {item for table in tables for _, item in get_live_edges(table, store.users, store.items)} == {"y", "z"}


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 0, 1), (2, 1, 0)])
def test_an_erasure_removes_the_ids_of_the_user_and_their_aliases(order):
    events = InteractionEvent("visitor", "x", ts=1), AliasEvent("zoe", "visitor", 2), UserEvent("zoe", None, 3)
    model = make_model()
    apply_events(model, [events[index] for index in order])
    assert set(model.store.users.ids) == {None}
    assert not len(model.store.create_snapshot().interactions.ts)

    apply_events(model, [InteractionEvent("visitor", "y", ts=4)])
    assert set(get_ratings(model)) == {("visitor", "y")}

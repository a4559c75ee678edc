import gc
import weakref
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.factories import make_batch
from tests.support.reference_state import (
    DELETED,
    SCALE,
    SEEN,
    AliasEvent,
    InteractionEvent,
    ItemEvent,
    LinkEvent,
    RatingEvent,
    UserEvent,
    get_live_edges,
)
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.consumers.processing.engine_snapshot import EngineSnapshot
from thawrec.consumers.processing.offline import run_offline
from thawrec.consumers.retention.compaction import Compaction
from thawrec.consumers.retention.settings import RetentionPolicy
from thawrec.consumers.retention.watermark import QUORUM_SIZE
from thawrec.models.settings import ModelSettings, StrategyName

HOUR_MS = 3_600_000
POLICY = RetentionPolicy(6 * HOUR_MS)
PROFILE = {"attributes": {"town": "p"}}

user_ids, item_ids = st.sampled_from("abcdefgh"), st.sampled_from("uvwxyz")
timestamps = st.integers(0, 20).map(lambda hours: hours * HOUR_MS)  # 0 is an undated row
interactions = st.builds(
    InteractionEvent,
    user_ids,
    item_ids,
    st.sampled_from(["view", "purchase", "impression"]),
    st.sampled_from([False] * 5 + [True]),
    timestamps,
)
# The value follows from the timestamp, because two ratings with one key and timestamp depend on their order.
ratings = st.builds(
    lambda user, item, ts: RatingEvent(user, item, [1.0, 5.0, SEEN, DELETED][ts // HOUR_MS % 4], ts),
    user_ids,
    item_ids,
    timestamps,
)
pair_events = st.one_of(
    st.builds(AliasEvent, user_ids, user_ids, timestamps),
    st.builds(AliasEvent, user_ids, user_ids, timestamps),
    st.builds(LinkEvent, user_ids, user_ids, st.just(1.0), st.booleans(), timestamps),
).filter(lambda event: event[0] != event[1])
profiles = st.builds(UserEvent, user_ids, st.sampled_from([PROFILE, PROFILE, None]), timestamps) | st.builds(
    ItemEvent, item_ids, st.sampled_from([{"title": "t"}, None]), timestamps
)
event_lists = st.lists(
    st.sampled_from([interactions] * 4 + [ratings, pair_events, profiles, profiles]).flatmap(lambda events: events),
    min_size=8,
    max_size=30,
)


def create_engine(events=(), policy=POLICY, snapshot=None, strategy="popularity"):
    engine = RecommenderEngine(ModelSettings(strategy=strategy), SCALE, snapshot, policy)
    engine.process_batch(make_batch(events))
    return engine


def restart(engine, policy):
    return create_engine((), policy, EngineSnapshot.from_state(dict(engine.create_snapshot().iter_arrays())))


def compact(engine, before_build=(), after_build=(), is_caught_up=True):
    compaction = Compaction(engine, engine.watermark.get_expiry_rule(is_caught_up=is_caught_up))
    engine.process_batch(make_batch(before_build))
    generation = compaction.build_generation()
    engine.process_batch(make_batch(after_build))
    return compaction.finish(generation)


def make_recent_views(hours, item="new"):
    return [InteractionEvent(f"recent-{n}", item, "view", ts=hours * HOUR_MS) for n in range(QUORUM_SIZE)]


def get_ids(vocabulary):
    return set(filter(None, vocabulary.ids))


def read_rows(engine):
    """Return each table as a set of (user id, other id, value, timestamp), including tombstones."""
    store = engine.store.create_snapshot().drop_erased_rows()

    def read_table(table, target_ids):
        rows = zip(*(column.tolist() for column in table), strict=True)
        return {(store.users[user], target_ids[target], str(value), ts) for user, target, value, ts in rows}

    type_names = np.array([*store.interaction_types, *[""] * 256])
    codes = store.interactions.type
    names = np.char.add(type_names[codes % 128], np.where(codes >= 128, " retraction", ""))
    users = [user for user in range(len(store.users)) if store.user_profiles.present[user]]
    return {
        "interactions": read_table(store.interactions._replace(type=names), store.items),
        "ratings": read_table(store.ratings, store.items),
        "seen": read_table(store.seen, store.items),
        "links": read_table(store.links, store.users),
        "profiles": {(store.users[user], None, None, int(store.user_profiles.ts[user])) for user in users},
    }


def compute_watermark(events):
    newest = {}
    for event in events:
        if isinstance(event, InteractionEvent | RatingEvent):
            newest[event.user] = max(event.ts, newest.get(event.user, 0))
    return max(sorted([*newest.values(), *[0] * QUORUM_SIZE])[-QUORUM_SIZE] - POLICY.period_ms, 0)


def filter_by_brute_force(events, expires_ratings):
    """Return the rows, user ids, item ids and erasures that must remain of an engine without retention."""
    engine, watermark = create_engine(events, None), compute_watermark(events)
    rows = read_rows(engine)

    def is_recent(ts):
        return ts >= watermark or ts == 0

    for table in ["interactions", *["ratings", "seen"] * expires_ratings]:
        rows[table] = {row for row in rows[table] if is_recent(row[3])}
    feedback = rows["interactions"] | rows["ratings"] | rows["seen"]
    aliases = [event for event in events if isinstance(event, AliasEvent)]
    active = {row[0] for row in feedback} | {user for row in rows["links"] for user in row[:2]}
    active |= {row[0] for row in [*rows["profiles"], *aliases] if is_recent(row[-1])}
    for alias in aliases * len(aliases):
        if active & {alias.user, alias.alias}:
            active |= {alias.user, alias.alias}
    rows["profiles"] = {row for row in rows["profiles"] if row[0] in active}
    items = {row[1] for row in feedback} | {event.item for event in events if isinstance(event, ItemEvent)}
    return rows, active & get_ids(engine.store.users), items, engine.store.create_snapshot().get_erasures()


def drop_retractions_of_erased_users(events):
    """A checkpoint omits a masked user's tombstones, with or without retention, so they depend on restarts."""
    engine = create_engine(events, None)
    erased_at = engine.store.erased_at
    return [
        event
        for event in events
        if not (getattr(event, "deleted", False) or getattr(event, "value", None) == DELETED)
        or erased_at[engine.store.users.intern([event.user])[0]] < 0
    ]


@settings(max_examples=max(settings().max_examples, 100))
@given(event_lists, st.booleans(), st.data())
def test_any_order_with_compactions_and_restarts_equals_a_brute_force_filter(events, expires_ratings, data):
    events, policy = drop_retractions_of_erased_users(events), POLICY._replace(expires_ratings=expires_ratings)
    backfill = [event for event in events if event.ts == 0]
    pending = data.draw(st.permutations([event for event in events + events[:3] if event.ts]))
    engine = create_engine(backfill, policy)
    while pending:
        chunk, pending = pending[:4], pending[4:]
        action = data.draw(st.sampled_from(["apply", "compact", "restart"]))
        if action == "compact":
            compact(engine, chunk[:2], chunk[2:], is_caught_up=False)
        else:
            engine.process_batch(make_batch(chunk))
            engine = restart(engine, policy) if action == "restart" else engine
    compact(engine)

    rows, users, items, erasures = filter_by_brute_force(events, expires_ratings)
    assert engine.watermark.timestamp_ms == compute_watermark(events)
    assert read_rows(engine) == rows
    assert get_ids(engine.store.items) == items
    assert engine.store.create_snapshot().get_erasures() == erasures
    erased_ids = {user for user in users if engine.store.erased_at[engine.store.users.intern([user])[0]] >= 0}
    assert users - erased_ids <= get_ids(engine.store.users) <= users
    assert compact(engine) is None


def test_an_inactive_account_expires_with_its_aliases_and_an_active_one_keeps_them():
    old_events = [UserEvent(user, PROFILE, HOUR_MS) for user in ("inactive", "active")]
    old_events += [AliasEvent(user, f"{user}-visitor", HOUR_MS) for user in ("inactive", "active")]
    old_events += [InteractionEvent("inactive-visitor", "old", ts=HOUR_MS), RatingEvent("rater", "rated", 5, HOUR_MS)]
    engine = create_engine(old_events)
    engine.process_batch(
        make_batch([*make_recent_views(10), InteractionEvent("active-visitor", "new", ts=9 * HOUR_MS)])
    )
    compact(engine)
    store = engine.store
    assert get_ids(store.users) == {"active", "active-visitor", "rater", "recent-0", "recent-1", "recent-2"}
    assert store.items.ids == ["rated", "new"]
    assert ("active", "new") in get_live_edges(store.ratings, store.users, store.items)


def test_a_profile_survives_while_the_topic_with_its_recent_events_is_unread():
    engine = create_engine([UserEvent("zoe", PROFILE, HOUR_MS), InteractionEvent("zoe", "old", ts=HOUR_MS)])
    engine.process_batch(make_batch(make_recent_views(10)))
    assert compact(engine, is_caught_up=False)
    engine.process_batch(make_batch([RatingEvent("zoe", "new", 5, 10 * HOUR_MS)]))
    compact(engine)
    assert engine.store.user_profiles.get(engine.store.users.find_indices(["zoe"])[0]) == PROFILE


def test_an_erasure_outlives_the_expiry_of_a_later_sign_up():
    engine = create_engine([UserEvent("zoe", None, 2 * HOUR_MS), UserEvent("zoe", PROFILE, 3 * HOUR_MS)])
    engine.process_batch(make_batch(make_recent_views(20)))
    expected_users = engine.store.users.find_indices(["zoe"]).tolist()
    assert compact(engine).expired_users.tolist() == expected_users
    engine = restart(engine, POLICY)
    engine.process_batch(make_batch([RatingEvent("zoe", "new", 5, HOUR_MS), LinkEvent("zoe", "recent-0", ts=HOUR_MS)]))
    assert "zoe" not in engine.store.users.ids
    assert not any(read_rows(engine)[table] for table in ("ratings", "links", "profiles"))


def get_checkpoint_size(engine):
    return sum(array.nbytes for _, array in engine.create_snapshot().iter_arrays())


def make_sessions(name, hours):
    rng = np.random.default_rng(hours)
    return [
        InteractionEvent(f"{name}-user-{user}", f"{name}-item-{item}", "view", ts=hours * HOUR_MS + 1000 * user + step)
        for user in range(60)
        for step, item in enumerate(user % 3 * 15 + rng.permutation(15)[: 2 + user % 8])
    ]


@pytest.mark.parametrize("strategy", get_args(StrategyName))
def test_a_compaction_shrinks_the_checkpoint_keeps_the_factors_and_frees_the_old_generation(strategy):
    engine = run_offline(ModelSettings(strategy=strategy), SCALE, make_batch(make_sessions("old", 1)))
    engine = create_engine(make_sessions("new", 10), POLICY, engine.create_snapshot(), strategy)
    size = get_checkpoint_size(engine)
    factors, weights = engine.model.factors.create_snapshot(120, 90), engine.recommender.get_feature_weights()
    old_objects = [weakref.ref(value) for value in (engine.model, engine.store, engine.recommender)]
    gc.disable()  # the service freezes its first generation, so the collector would never free a cycle in it
    try:
        compact(engine)
        assert not any(reference() for reference in old_objects)
    finally:
        gc.enable()

    assert get_checkpoint_size(engine) < size - 30_000  # some tables have a fixed size
    assert (len(engine.store.users), len(engine.store.items)) == (60, 45)
    new_factors = engine.model.factors.create_snapshot(60, 45)
    assert np.array_equal(new_factors.user, factors.user[60:]) and np.array_equal(new_factors.item, factors.item[45:])
    assert engine.recommender.get_feature_weights() == weights
    lists = engine.recommender.recommend(np.arange(60, dtype=np.int32))
    assert (lists.size == 20).all() and lists.items.max() < 45


@pytest.mark.parametrize("period_hours", [598, 1])
def test_a_compaction_keeps_the_trained_parameters_of_the_blend(period_hours):
    rng = np.random.default_rng(0)
    events = [
        InteractionEvent(f"user-{user}", f"item-{item}", "view", ts=HOUR_MS + user * HOUR_MS // 2)
        for user in range(1200)
        for item in user // 20 + rng.zipf(1.5, 4) % 40
    ]
    snapshot = run_offline(ModelSettings(), SCALE, make_batch(events)).create_snapshot()
    engine = create_engine((), RetentionPolicy(period_hours * HOUR_MS), snapshot, "blend")
    assert compact(engine)
    state = engine.recommender.get_state()
    for key in ("components.popularity.forecast_parameters", "components.embeddings.vectors"):
        assert state[key].size and np.array_equal(state[key], snapshot.recommender_state[key])
    assert engine.recommender.recommend(np.array([-1], np.int32)).size[0]

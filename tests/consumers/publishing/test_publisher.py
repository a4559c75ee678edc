import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.factories import make_batch, make_engine, make_rating_grid
from tests.support.reference_state import DELETED, ItemEvent, LinkEvent, RatingEvent, ReferenceState, UserEvent, batches
from thawrec.consumers.core import ServiceCore
from thawrec.consumers.publishing import backlog, invalidation, publisher, user_invalidation
from thawrec.consumers.scheduling.job_runner import JobRunner
from thawrec.stream.errors import UnavailableError
from thawrec.stream.events.batch import EventBatch, FilterColumns
from thawrec.stream.kafka.user_assignor import UserAssignment
from thawrec.stream.redis.lua_scripts import KeyOutcome


class FakeListStore(dict):
    fault = None

    def write_lists(self, user_ids, payloads, fencing_token, group):
        if self.fault == "full":
            return dict.fromkeys(user_ids, KeyOutcome.OUT_OF_MEMORY)
        return self._apply(user_ids, lambda: self.update(zip(user_ids, map(json.loads, payloads), strict=True)))

    def delete_lists(self, user_ids, fencing_token, group):
        return list(self._apply(user_ids, lambda: [self.pop(user_id, None) for user_id in user_ids]))

    def _apply(self, user_ids, operation):
        if self.fault == "outage":
            raise UnavailableError("down")
        if self.fault == "fenced":
            return dict.fromkeys(user_ids, KeyOutcome.RETRY)
        operation()
        return {}


@pytest.fixture(autouse=True, scope="module")
def disable_retry_intervals():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publisher, "_RETRY_INTERVAL_SECONDS", -1)
        patch.setattr(invalidation, "_WITHDRAWAL_SCAN_INTERVAL_SECONDS", -1)
        patch.setattr(user_invalidation, "_FILTER_SCAN_INTERVAL_SECONDS", -1)
        patch.setattr(backlog, "_OUT_OF_MEMORY_BACKOFF_SECONDS", -1)
        yield


def create_core(engine, store, assignment=(0, 1), **options):
    core = ServiceCore(engine, store, JobRunner(background=False), **options)
    core.assign_users(UserAssignment(*assignment))
    return core


def create_drained_core(events):
    core = create_core(make_engine(events), store := FakeListStore())
    drain_backlog(core)
    return core, store


def apply_event(core, event):
    core.invalidator.on_updates(core.engine.process_batch(make_batch([event])))


def drain_backlog(core):
    while core.pending_list_count:
        core.publish_batch(0)


@given(
    batches, st.lists(st.sampled_from([None, "outage", "fenced", "full"]), min_size=1), st.integers(1, 3), st.booleans()
)
def test_store_converges_under_any_fault_schedule(event_batches, fault_schedule, replica_count, cold_only):
    engine, store = make_engine(top_k=3, cold_ratings=2), FakeListStore()
    cores = [create_core(engine, store, (index, replica_count), cold_only=cold_only) for index in range(replica_count)]
    for events, fault in zip(event_batches, itertools.cycle(fault_schedule)):
        store.fault = fault
        change_sets = engine.process_batch(make_batch(events))
        for core in cores:
            core.invalidator.on_updates(change_sets)
            try:
                core.publish_batch(0)
            except UnavailableError:
                assert fault == "outage"
    store.fault = None
    for core in cores:
        drain_backlog(core)

    all_events = list(itertools.chain(*event_batches))
    expected = ReferenceState(all_events)
    warm_users = {user for user in expected.known_users if sum(rater == user for rater, _ in expected.ratings) > 2}
    assert set(store) == expected.known_users - (warm_users if cold_only else set())
    withdrawn_items = {event.item for event in all_events if isinstance(event, ItemEvent)} - expected.available_items
    for user, document in store.items():
        assert not {(user, item) for item in document["items"]} & {*expected.ratings, *expected.seen}
        assert not set(document["items"]) & withdrawn_items


def test_unchanged_list_is_not_rewritten():
    core, _ = create_drained_core(make_rating_grid())
    core.invalidator.enqueue_all_lists()
    drain_backlog(core)
    assert (core.publisher.statistics.ranked_count, core.publisher.statistics.written_count) == (60, 30)


def test_rating_invalidates_only_its_user_and_their_followers():
    links = [LinkEvent("follower", "u1", mutual=False), LinkEvent("u1", "followee", mutual=False)]
    core, store = create_drained_core([*make_rating_grid(), *links])
    ranked_count = core.publisher.statistics.ranked_count
    apply_event(core, RatingEvent("u1", "i0", 5.0, 99_000))
    drain_backlog(core)
    assert core.publisher.statistics.ranked_count - ranked_count == 2
    assert store["u1"]["as_of"] == 99


def test_item_withdrawn_from_many_lists_is_patched_before_ranking(monkeypatch):
    monkeypatch.setattr(invalidation, "_MAX_WITHDRAWAL_RANKING_SECONDS", 0)
    core, store = create_drained_core(make_rating_grid(300))
    statistics = core.publisher.statistics
    items_before = {user: document["items"] for user, document in store.items()}
    apply_event(core, ItemEvent(withdrawn_item := items_before["u0"][0], None, 1))
    ranked_count, statistics.seconds_per_list = statistics.ranked_count, 1
    core.publish_batch(0)
    assert statistics.ranked_count - ranked_count < sum(withdrawn_item in items for items in items_before.values())
    for document in store.values():
        assert len(set(document["items"]) - {withdrawn_item}) == 20
        assert document["scores"] == sorted(document["scores"], reverse=True)
    drain_backlog(core)
    create_core(core.engine, expected := FakeListStore()).publish_batch(0)
    assert all(
        store[user]["items"] == expected[user]["items"] for user in expected if withdrawn_item in items_before[user]
    )


def test_rebalance_drops_the_patches_of_the_previous_assignment(monkeypatch):
    monkeypatch.setattr(invalidation, "_MAX_WITHDRAWAL_RANKING_SECONDS", 0)
    monkeypatch.setattr(publisher, "_PATCH_BATCH_SIZE", 2)
    core, store = create_drained_core(make_rating_grid())
    apply_event(core, ItemEvent(store["u0"]["items"][0], None, 1))
    core.publish_batch(0)
    written_count = core.publisher.statistics.written_count
    core.assign_users(UserAssignment(0, 2**32))
    drain_backlog(core)
    assert core.publisher.statistics.written_count == written_count


def test_user_who_returns_before_the_deletion_keeps_their_key():
    core, store = create_drained_core(make_rating_grid())
    apply_event(core, UserEvent("u1", None, 90_000))
    apply_event(core, RatingEvent("u1", "i0", 5.0, 99_000))
    drain_backlog(core)
    assert store["u1"]["as_of"] == 99
    state = core.engine.store
    assert state.ratings.by_source.degrees[state.users.find_indices(["u1"])].tolist() == [1]


@pytest.mark.parametrize(
    "event", [RatingEvent("popular", "i1", 5.0, 9), UserEvent("popular", None, 9)], ids=["rating", "erasure"]
)
def test_high_fanout_does_not_delay_other_followers(monkeypatch, event):
    monkeypatch.setattr(user_invalidation, "_MAX_FANOUT", 100)
    links = [LinkEvent(f"f{index}", "popular", 1.0, False, 1) for index in range(5000)]
    core, _ = create_drained_core([*make_rating_grid(), *links, LinkEvent("zoe", "u1", 1.0, False, 1)])
    (zoe,) = core.engine.store.users.find_indices(["zoe"])
    core.publisher.statistics.seconds_per_list = 1  # gives the minimum batch size
    for next_event in (event, RatingEvent("u1", "i1", 5.0, 9)):
        apply_event(core, next_event)
        core.cache.invalidate()
        core.publish_batch(0)
    assert core.pending_list_count > 4000
    assert core.cache.event_times[zoe] >= 0


def test_a_warm_user_with_a_filter_keeps_a_list_that_follows_item_changes():
    items = [ItemEvent(f"i{index}", {"attributes": {"certificate": "U"}}) for index in (1, 2)]
    core = create_core(make_engine(make_rating_grid() + items), store := FakeListStore(), cold_only=True)
    batch = EventBatch(filters=FilterColumns(["u0"], ['["certificate:U"]'], np.ones(1, np.int64)))
    core.invalidator.on_updates(core.engine.process_batch(batch))
    drain_backlog(core)
    assert {user_id: sorted(document["items"]) for user_id, document in store.items()} == {"u0": ["i1", "i2"]}
    apply_event(core, ItemEvent("i2", {"attributes": {"certificate": "18"}}, 1))
    drain_backlog(core)
    assert store["u0"]["items"] == ["i1"]


@pytest.mark.parametrize("event", [RatingEvent("zoe", "i1", DELETED, 1), ItemEvent("i1", None, 1)])
def test_a_list_stops_naming_a_retracted_or_withdrawn_item(event):
    events = [ItemEvent(f"i{index}", {"categories": [["X" if index < 3 else "Y"]]}) for index in range(4)]
    events += [RatingEvent("zoe", "i0", 5.0, 9), RatingEvent("zoe", "i1", 5.0, 1)]
    core = create_core(make_engine(events, strategy="taxonomy", top_k=1), store := FakeListStore())
    drain_backlog(core)
    assert store["zoe"]["because"] == ["i1"]
    apply_event(core, event)
    drain_backlog(core)
    assert "i1" not in store["zoe"].get("because", [])

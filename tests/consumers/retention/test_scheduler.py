import numpy as np
import pytest

from tests.support.factories import make_batch
from tests.support.reference_state import SCALE, InteractionEvent, ItemEvent, RatingEvent
from thawrec.consumers.core import ServiceCore
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.consumers.publishing.serialization import serialize_lists
from thawrec.consumers.retention import scheduler
from thawrec.consumers.retention.compaction import Compaction
from thawrec.consumers.retention.settings import RetentionPolicy
from thawrec.consumers.scheduling.job_runner import JobKind, JobRunner
from thawrec.models.settings import ModelSettings
from thawrec.stream.kafka.user_assignor import UserAssignment
from thawrec.stream.redis.in_memory import InMemoryStore

PERIOD_MS = 1_000_000
OLD_USERS, NEW_USERS = ([f"{age}-{n}" for n in range(12)] for age in ("old", "new"))


def create_core(store, assignment=(0, 1), background=False):
    engine = RecommenderEngine(ModelSettings(strategy="popularity", top_k=3), SCALE, None, RetentionPolicy(PERIOD_MS))
    core = ServiceCore(engine, store, JobRunner(background=background))
    core.assign_users(UserAssignment(*assignment))
    return core


def apply_events(core, events):
    change_sets = core.engine.process_batch(make_batch(events))
    core.invalidator.on_updates(change_sets)
    core.title_publisher.on_updates(change_sets)


def make_views(user_ids, item, ts):
    return [InteractionEvent(user, item, ts=ts) for user in user_ids]


def drain_backlog(core):
    while core.pending_list_count:
        core.publish_batch(0)


def get_users_with_lists(store):
    return {user for user in [*OLD_USERS, *NEW_USERS, "latest"] if not store.get(user)["fallback"]}


def test_expired_lists_are_deleted_and_unchanged_lists_are_not_written_again():
    core = create_core(store := InMemoryStore())
    apply_events(core, make_views(OLD_USERS[:1], "old", 1) + make_views(OLD_USERS[1:], "rated-3", 1))
    apply_events(core, [RatingEvent(f"rater-{n}", f"rated-{item}", 5, 1) for item in range(4) for n in range(item + 3)])
    apply_events(core, make_views(NEW_USERS, "rated-3", 2 * PERIOD_MS))
    core.invalidator.enqueue_all_lists()
    drain_backlog(core)
    raters_with_expired_item = sum("old" in store.get(f"rater-{n}")["items"] for n in range(6))
    written_count = core.publisher.statistics.written_count

    core.compaction_scheduler.start_if_due(0, is_caught_up=True)
    drain_backlog(core)
    assert get_users_with_lists(store) == set(NEW_USERS)
    assert core.publisher.statistics.written_count - written_count == raters_with_expired_item > 0


def test_events_and_queued_work_during_a_compaction_reach_the_right_keys():
    store = InMemoryStore()
    for core in (create_core(store, (index, 2), background=True) for index in range(2)):
        apply_events(core, make_views(OLD_USERS, "old", 1))
        drain_backlog(core)
        apply_events(core, [*make_views(NEW_USERS, "new", 2 * PERIOD_MS), ItemEvent("titled", {"title": "T"}, 1)])
        core.compaction_scheduler.start_if_due(0, is_caught_up=True)
        apply_events(core, make_views(["latest", OLD_USERS[5]], "latest", 2 * PERIOD_MS))
        core.jobs.poll_completion(None)
        drain_backlog(core)
        core.title_publisher.publish_batch()

    users = np.arange(len(core.engine.store.users), dtype=np.int32)
    assert get_users_with_lists(store) == {*NEW_USERS, "latest", OLD_USERS[5]}
    lists = serialize_lists(core.engine, core.engine.recommender.recommend(users))
    assert [store.get(user)["items"] for user in core.engine.store.users.ids] == [entry["items"] for entry in lists]
    assert store.titles(["titled"]) == {"titled": "T"}


@pytest.mark.parametrize(
    ("idle_seconds", "is_caught_up", "is_due"), [(0, True, False), (9, False, False), (9, True, True)]
)
def test_a_small_advance_of_the_watermark_is_compacted_only_on_an_idle_stream(idle_seconds, is_caught_up, is_due):
    core = create_core(InMemoryStore())
    apply_events(core, make_views(OLD_USERS, "old", 1))
    apply_events(core, make_views(NEW_USERS, "new", PERIOD_MS + 2))
    core.compaction_scheduler.start_if_due(idle_seconds, is_caught_up=is_caught_up)
    assert len(core.engine.store.users) == (12 if is_due else 24)


def test_a_failed_compaction_is_reported_and_stops_logging_batches(monkeypatch):
    def raise_memory_error(_):
        raise MemoryError

    core = create_core(InMemoryStore(), background=True)
    apply_events(core, make_views(NEW_USERS, "new", 2 * PERIOD_MS))
    monkeypatch.setattr(Compaction, "build_generation", raise_memory_error)
    core.compaction_scheduler.start_if_due(scheduler._IDLE_TIMEOUT_SECONDS, is_caught_up=True)
    core.jobs.poll_completion(None)
    assert JobKind.COMPACTION in core.jobs.errors and core.engine.batch_log is None

import pytest

from tests.support.factories import make_batch, make_engine, make_rating_grid
from tests.support.reference_state import SCALE, InteractionEvent, ItemEvent
from thawrec.consumers.core import ServiceCore
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.consumers.publishing import invalidation, refresh_scheduler
from thawrec.consumers.retention.settings import RetentionPolicy
from thawrec.consumers.scheduling.job_runner import JobRunner
from thawrec.models.settings import ModelSettings
from thawrec.stream.kafka.user_assignor import UserAssignment
from thawrec.stream.redis.in_memory import InMemoryStore

CATALOG = [
    ItemEvent("i0", {"categories": [["Books", "Maths"]]}),
    ItemEvent("i1", {"categories": [["BOOKS"]]}),
    ItemEvent("i2", {"categories": [["Games"]]}),
]


@pytest.fixture(autouse=True)
def disable_intervals(monkeypatch):
    monkeypatch.setattr(invalidation, "_WITHDRAWAL_SCAN_INTERVAL_SECONDS", -1)
    monkeypatch.setattr(refresh_scheduler, "_COOLDOWN_FACTOR", 0)


def create_core(engine, assignment=(0, 1)):
    core = ServiceCore(engine, store := InMemoryStore(), JobRunner(background=False))
    core.assign_users(UserAssignment(*assignment))
    drain_backlog(core)
    return core, store


def drain_backlog(core, *, is_idle=True):
    publisher = core.catalog_publisher
    while publisher.pending_count or (is_idle and publisher.has_changes_since_full_refresh):
        publisher.publish_batch(0, is_idle=is_idle)


def apply_events(core, events, *, is_idle=True):
    core.catalog_publisher.on_updates(core.engine.process_batch(make_batch(events)))
    drain_backlog(core, is_idle=is_idle)


def get_list_ids(store, group):
    prefix = store.keys.format_list_key(group, "")
    return {key.removeprefix(prefix) for key in store._lists if key.startswith(prefix)}


def test_every_level_path_and_spelling_of_a_category_has_a_list_while_it_has_items():
    core, store = create_core(make_engine(CATALOG))
    names = {"Books", "BOOKS", "Maths", "Books > Maths", "Games"}
    assert get_list_ids(store, "category") == names | set(map(str.casefold, names))
    assert set(store.get_list("category:bOOks")["items"]) == {"i0", "i1"}
    apply_events(core, [ItemEvent("i2", {"categories": [["Maths"]]}, 1)])
    assert set(store.get_list("category:Maths")["items"]) == {"i0", "i2"}
    assert not {"Games", "games"} & get_list_ids(store, "category")


@pytest.mark.parametrize("max_ranking_seconds", [0, 60], ids=["patched", "ranked"])
def test_a_withdrawn_item_leaves_every_list_without_a_full_refresh(monkeypatch, max_ranking_seconds):
    monkeypatch.setattr(invalidation, "_MAX_WITHDRAWAL_RANKING_SECONDS", max_ranking_seconds)
    core, store = create_core(make_engine([*CATALOG, *make_rating_grid()], top_k=50))
    monkeypatch.setattr(refresh_scheduler, "_COOLDOWN_FACTOR", 1e12)
    assert "i2" in store.get_similar("i0")["items"]
    apply_events(core, [ItemEvent("i2", None, 1)], is_idle=False)
    assert "i2" not in get_list_ids(store, "item") and "games" not in get_list_ids(store, "category")
    assert not [key for key, payload in store._lists.items() if b'"i2"' in payload]


def test_replicas_divide_the_lists():
    engine = make_engine([*CATALOG, *make_rating_grid()])
    first, second, both = (create_core(engine, assignment)[1]._lists.keys() for assignment in ((0, 2), (1, 2), (0, 1)))
    assert first and second and not first & second
    assert first | second == both


def test_an_expired_item_loses_its_list_and_the_others_keep_theirs():
    core, store = create_core(
        RecommenderEngine(ModelSettings(strategy="popularity"), SCALE, None, RetentionPolicy(10**6))
    )
    apply_events(core, [InteractionEvent(f"u{n}", "old", ts=1) for n in range(12)])
    apply_events(core, [InteractionEvent(f"v{n}", item, ts=2 * 10**6) for n in range(12) for item in "ab"])
    assert get_list_ids(store, "item") == {"old", "a", "b"}
    core.compaction_scheduler.start_if_due(0, is_caught_up=True)
    drain_backlog(core)
    assert {item: store.get_similar(item)["items"] for item in get_list_ids(store, "item")} == {"a": ["b"], "b": ["a"]}

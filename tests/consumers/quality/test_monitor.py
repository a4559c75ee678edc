"""Events are scored against the lists that were published before them."""

import math
import random
import time
from types import SimpleNamespace

import pytest

from tests.support.factories import make_batch, make_rating_grid
from tests.support.reference_state import SCALE, AliasEvent, InteractionEvent, RatingEvent
from thawrec.consumers.core import ServiceCore
from thawrec.consumers.experiments.settings import parse_experiment
from thawrec.consumers.monitoring.status_collector import StatusCollector
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.consumers.publishing.requests import answer_requests
from thawrec.consumers.retention.settings import RetentionPolicy
from thawrec.consumers.retention.watermark import Watermark
from thawrec.consumers.scheduling.job_runner import JobRunner
from thawrec.models.settings import ModelSettings
from thawrec.stream.kafka.user_assignor import UserAssignment
from thawrec.stream.queries.list_request import ListRequest
from thawrec.stream.redis.in_memory import InMemoryStore

TOP_K, HOUR_MS = 5, 3_600_000
NOW_MS = 100 * HOUR_MS
HISTORY = [event._replace(ts=NOW_MS - event.ts) for event in make_rating_grid()]


class Replica:
    def __init__(self, index=0, count=1, split=None, snapshot=None, *, cold_only=False, history=HISTORY):
        settings = ModelSettings(strategy="tosocial", top_k=TOP_K)
        self.engine = RecommenderEngine(settings, SCALE, snapshot, experiment=split and parse_experiment(split))
        self.store = InMemoryStore()
        jobs = JobRunner(background=False)
        self.core = ServiceCore(self.engine, self.store, jobs, cold_only=cold_only, replica_id=str(index))
        self.monitor = self.core.quality_monitor
        self.core.processor.process_batch(make_batch(history))
        self.assign(index, count)
        self.publish()

    def assign(self, index, count):
        self.core.assign_users(UserAssignment(index, count))
        self.monitor.start_measuring(index, count)
        self.monitor.is_live = True

    def publish(self):
        while self.core.has_ready_lists:
            self.core.publish_batch(0)
        self.core.global_key_publisher.publish(0)
        self.monitor.refresh_lists()

    def send(self, *events):
        self.core.processor.process_batch(make_batch(events))
        self.publish()

    def get_items(self, user_id):
        return self.store.get(user_id)["items"]

    def get_status(self):
        return StatusCollector(self.core, "replica").get_status("serving", (0, 1))

    def get_figures(self, *names):
        return [self.get_status().quality[name] for name in names]


def create_aggregate_store():
    store = SimpleNamespace(payload=None, read_quality_aggregate=lambda: store.payload)
    store.write_quality_aggregate = lambda payload: setattr(store, "payload", payload)
    return store


def make_like(user_id, item_id, ts=NOW_MS):
    return RatingEvent(user_id, item_id, 5.0, ts)


def make_interaction(user_id, item_id, type_name, ts=NOW_MS):
    return InteractionEvent(user_id, item_id, type_name, False, ts)


def test_figures_equal_a_brute_force_comparison_with_the_stored_lists():
    replica, rng = Replica(), random.Random(0)
    known_items = {f"u{user}": {event[1] for event in HISTORY if event[0] == f"u{user}"} for user in range(60)}
    names = "events", "hits", "dcg", "trending_hits", "trending_dcg"
    expected = {segment: dict.fromkeys(names, 0) for segment in ("new", "cold", "warm")}
    fallback_count = 0
    for _ in range(40):
        trending = answer_requests(replica.engine, [ListRequest("named", "trending", 100)])[0]["items"]
        events = []
        for user_id in rng.sample(sorted(known_items), 8):
            known, given = known_items[user_id].copy(), replica.store.get(user_id)
            figures = expected["new" if not known else "cold" if len(known) <= 5 else "warm"]
            baseline = [item for item in trending if item not in known][:TOP_K]
            for item in {f"i{rng.randrange(45)}", rng.choice(given["items"])} - known:
                is_like = rng.random() < 0.8
                rating = RatingEvent(user_id, item, 5.0 if is_like else 2.0, NOW_MS)
                events.append(rating)
                known_items[user_id].add(item)
                figures["events"] += is_like
                fallback_count += is_like and given["fallback"]
                for prefix, items in ("", given["items"]), ("trending_", baseline):
                    if is_like and item in items:
                        figures[f"{prefix}hits"] += 1
                        figures[f"{prefix}dcg"] += 1 / math.log2(items.index(item) + 2)
        replica.send(*events, *events[:3])
        replica.send(*events)

    quality = replica.get_status().quality
    for segment, figures in expected.items():
        assert {name: quality["segments"][segment][name] for name in names} == pytest.approx(figures)
        assert 0 < figures["trending_hits"] < figures["events"]
    assert quality["fallback_rate"] == pytest.approx(fallback_count / quality["events"], abs=1e-6)
    assert quality["hit_rate"] == pytest.approx(quality["hits"] / quality["events"], abs=1e-6)


def test_only_the_first_feedback_on_a_pair_is_scored_and_an_alias_does_not_repeat_it():
    replica = Replica()
    item = replica.get_items("visitor")[1]
    replica.send(*(make_interaction("visitor", item, name) for name in ("view", "cart")), make_like("visitor", item))
    replica.send(make_interaction("visitor", item, "purchase"), make_interaction("visitor", "i39", "dislike"))
    replica.send(AliasEvent("zoe", "visitor", NOW_MS))
    assert replica.get_figures("events", "hits", "ndcg") == [1, 1, round(1 / math.log2(3), 6)]


def test_a_backlog_imported_history_and_inherited_lists_are_not_scored():
    replica = Replica()
    replica.send(make_like("u1", "old", NOW_MS - 2 * HOUR_MS))
    replica.monitor.is_live = False
    replica.send(make_like("u1", "backlog"))
    replica.assign(0, 1)
    replica.send(make_like("u1", "before-the-first-write"))
    assert replica.get_figures("events", "hit_rate") == [0, None]
    replica.send(make_like("u1", "live"))
    assert replica.get_figures("events", "hit_rate") == [1, 0]


def test_a_bulk_import_is_not_scored_but_a_current_event_after_it_is():
    replica, now_ms = Replica(history=[]), int(1000 * time.time())
    replica.send(make_like("ann", "i0", now_ms))
    assert replica.get_figures("events") == [0]
    replica = Replica()
    replica.send(make_like("ann", "i0", NOW_MS + 25 * HOUR_MS))
    assert replica.get_figures("events") == [0]
    replica.send(make_like("bob", "i0", now_ms))
    assert replica.get_figures("events") == [1]


def test_scoring_continues_after_a_compaction():
    replica = Replica(split="tosocial=50,popularity=50", history=[make_interaction("gone", "old", "view", 1), *HISTORY])
    replica.engine.watermark = Watermark(RetentionPolicy(24 * HOUR_MS))
    replica.engine.watermark.load_state(None, replica.engine.store.create_snapshot())
    replica.send(make_like("u1", "new-item"))
    variant = replica.store.get("u2")["variant"]
    replica.core.compaction_scheduler.start_if_due(math.inf, is_caught_up=True)
    replica.core.jobs.poll_completion(None)
    assert replica.engine.store.users.find_indices(["gone"]).tolist() == [-1]
    replica.send(make_like("u2", replica.get_items("u2")[0]))
    assert replica.get_figures("events", "hits", "dcg") == [2, 1, 1]
    assert replica.get_status().variants[variant]["hits"] == 1
    assert replica.store.get("u2")["variant"] == variant


def test_a_warm_user_without_a_list_is_scored_against_the_default_list():
    replica = Replica(cold_only=True)
    item = next(item for item in replica.get_items("u0") if int(item[1:]) % 3)
    replica.send(make_like("u0", item))
    assert replica.get_figures("hits", "fallback_rate") == [1, 1]
    assert replica.get_status().quality["segments"]["warm"]["hits"] == 1


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("is_one_batch", [True, False])
def test_impressions_clicks_and_conversions_count_pairs_in_any_order(order, is_one_batch):
    replica = Replica()
    events = [make_interaction("zoe", f"i{item}", "impression", NOW_MS + HOUR_MS) for item in range(5)]
    events += [make_interaction("zoe", "i0", "impression", NOW_MS + 2 * HOUR_MS), make_interaction("zoe", "i4", "view")]
    responses = ("i1", "click"), ("i1", "view"), ("i2", "purchase"), ("i3", "dislike"), ("i9", "purchase")
    events += [make_interaction("zoe", item, name, NOW_MS + HOUR_MS + 1) for item, name in responses]
    for _ in range(2):
        for batch in [events[::order]] if is_one_batch else [[event] for event in events[::order]]:
            replica.send(*batch)
    assert replica.get_figures("impressions", "click_through_rate", "conversion_rate") == [5, 0.4, 0.2]


def test_replicas_add_up_and_a_copied_checkpoint_counts_nothing_twice():
    replicas, aggregate_store = [Replica(index, 2) for index in range(2)], create_aggregate_store()
    for replica in replicas:
        replica.send(*(make_like(f"u{user}", "new-item") for user in range(40)))
    assert all(0 < replica.get_figures("events")[0] < 40 for replica in replicas)
    for replica in replicas * 2:
        replica.monitor.exchange_aggregate(aggregate_store)
    listed_items = {
        item
        for each in replicas
        for user in range(40)
        if not each.store.get(f"u{user}")["fallback"]
        for item in each.get_items(f"u{user}")
    }
    for replica in replicas:
        assert replica.get_figures("events", "coverage") == [40, round(len(listed_items) / 41, 6)]

    replicas[0].monitor.save_aggregate()
    successor = Replica(2, 3, snapshot=replicas[0].engine.create_snapshot())
    assert successor.get_figures("events") == [40]
    successor.monitor.exchange_aggregate(aggregate_store)
    assert successor.get_figures("events") == [40]


def test_a_changed_split_starts_a_new_measurement():
    replica, aggregate_store = Replica(split="tosocial=50,popularity=50"), create_aggregate_store()
    replica.send(make_like("u1", "new-item"), make_like("stranger", "new-item"))
    status = replica.get_status()
    assert (status.quality["events"], sum(variant["events"] for variant in status.variants.values())) == (2, 1)
    assert status.variants[replica.store.get("u1")["variant"]]["events"] == 1
    replica.monitor.exchange_aggregate(aggregate_store)
    replica.monitor.save_aggregate()
    for split, expected_count in ("tosocial=50.0, popularity=50", 2), ("tosocial=60,popularity=40", 0), (None, 0):
        successor = Replica(split=split, snapshot=replica.engine.create_snapshot())
        successor.monitor.exchange_aggregate(aggregate_store)
        assert successor.get_figures("events") == [expected_count]


def test_a_malformed_aggregate_is_replaced():
    replica, aggregate_store = Replica(), create_aggregate_store()
    replica.send(make_like("u1", "new-item"))
    replica.monitor.exchange_aggregate(aggregate_store)
    expected = aggregate_store.payload
    aggregate_store.payload = expected.replace(b'"0":"', b'"0":"AAAA')
    replica.monitor.exchange_aggregate(aggregate_store)
    assert aggregate_store.payload == expected

"""`thawrec repair` gives the state of a deployment whose settings were right from the start."""

import json
import time
from contextlib import closing

import pytest

from tests.service.checkpoint_inspection import find_files_containing, get_counts, read_stored_state
from tests.service.deployment import Deployment
from tests.service.event_generators import generate_genre_ratings
from thawrec.consumers.checkpointing.file_format import Checkpoint
from thawrec.consumers.checkpointing.store import NEWEST_FILENAME
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.consumers.processing.repair_state import RepairState
from thawrec.stream.settings import EVENT_TYPES

pytestmark = pytest.mark.apache_kafka("consumer groups")

WRONG_MAP = ("--map", "ratings.rating=grade", "--map", "ratings.user=who")
RIGHT_MAP = ("--map", "ratings.rating=verdict", "--map", "ratings.user=who")
WARNING = "thawrec repair"


def make_rating(user, item, rating, ts=None, field="verdict"):
    return {"who": user, "item": item, field: rating, "ts": ts}


RATINGS = [
    make_rating(event["user"], event["item"], event["rating"], event["ts"]) for event in generate_genre_ratings()
]


@pytest.fixture
def reference(service, redis_url, tmp_path):
    """A second deployment that reads the topics of `service`."""
    (directory := tmp_path / "reference").mkdir()
    with closing(Deployment(service.kafka, redis_url, f"{service.namespace}-reference", directory)) as deployment:
        deployment.environment |= {f"THAWREC_{name.upper()}_TOPIC": service.get_topic(name) for name in EVENT_TYPES}
        yield deployment


def run_repair(service, *flags):
    output = service.run_command("repair", *flags).stdout
    service.wait_until_settled()
    return output


def test_repair_matches_a_deployment_that_was_right_from_the_start(service, reference, tmp_path):
    (export := tmp_path / "export.csv").write_text(
        "user,item,rating,ts\nann,old,4,1600000000\neve-gone,old,2,1600000000\n"
    )
    for directory in tmp_path / "a", tmp_path / "b", reference.directory / "state":
        service.run_command(
            "replay", "--ratings", export, "--state-dir", directory, "--scale", 1, 5, "--strategy", "tosocial"
        )
    service.create_topic("ratings", partitions=3)
    replicas = [service.fork_replica(*WRONG_MAP, state_name=name) for name in "ab"]
    reference_replica = reference.fork_replica(*RIGHT_MAP)
    service.wait_for_replica_count(2)
    service.send_events("ratings", RATINGS, per_record=50)
    late_ratings = [make_rating(user, "jazz-1", 1) for user in ("zoe", "eve-gone", "visitor-gone")]
    service.send_events("ratings", [*late_ratings, make_rating("ann", "jazz-1", "five")])
    service.send_events("users", [{"user": "eve-gone", "alias": "visitor-gone"}, {"user": "eve-gone", "deleted": True}])
    service.wait_for_replica_count(2, rejected=len(RATINGS) + 4, ratings=1)
    assert WARNING in service.run_command("status").stdout
    ann_items = service.get_items("ann")

    for replica in replicas:
        replica.stop()
    replicas = [service.fork_replica(*RIGHT_MAP, state_name=name) for name in "ab"]
    service.send_events("ratings", [make_rating("zoe", "jazz-1", 5)])
    service.wait_for_replica_count(2, ratings=2)
    assert ann_items is not None and service.get_items("ann") is not None
    assert run_repair(service).count(f"{len(RATINGS) + 3:,} rejected events repaired, 1 rejected again, 0 no") == 2
    assert run_repair(service).count(" 0 rejected events repaired, 1 rejected again") == 2
    assert run_repair(service, "--since", "2001-01-01").count(" 0 rejected events repaired, 1 rejected again") == 2

    expected_counts = get_counts(reference.wait_until_settled(rejected=1))
    assert list(map(get_counts, service.wait_for_replica_count(2, problems={}))) == [expected_counts] * 2
    assert WARNING not in service.run_command("status").stdout
    assert service.get_users_with_lists() == reference.get_users_with_lists()
    assert len(service.read_dead_letters()) == len(RATINGS) + 4
    for replica in *replicas, reference_replica:
        replica.stop()
    expected_state = read_stored_state(reference_replica.state_directory)
    assert (expected_state["ratings"]["zoe", "jazz-1"][0], expected_state["ratings"]["ann", "old"][0]) == (5, 4)
    for replica in replicas:
        assert read_stored_state(replica.state_directory) == expected_state
        assert not find_files_containing(replica.state_directory, "-gone")


def test_a_stopped_service_repairs_at_startup_and_reports_deleted_records(service):
    service.create_topic("ratings")
    replica = service.fork_replica(*WRONG_MAP)
    service.send_events("ratings", RATINGS[:10])
    service.wait_until_settled(rejected=10)
    service.truncate_topic("ratings")
    service.send_events("ratings", RATINGS[10:15])
    service.send_events("interactions", [{"user": "zoe", "item": "i1", "type": "share"}])
    service.wait_until_settled(rejected=16)
    replica.stop()

    assert "No replica is running" in service.run_command("repair").stdout
    service.fork_replica(*RIGHT_MAP, "--interaction-type", "share=4")
    service.wait_until_settled(ratings=5, interactions=1, events=6, rejected=0, problems={})
    result = json.loads(service.run_command("status", "--json").stdout)["replica_statuses"].popitem()[1]["repair"]
    partition = f"{service.get_topic('ratings')} partition 0"
    assert (result["repaired"], result["lost"], result["deleted_before"]) == (6, 10, {partition: 10})
    assert f"deleted the records before offset 10 of {partition}" in run_repair(service, "--since", "2001-01-01")


def test_since_corrects_accepted_values_from_that_time_on(service):
    service.create_topic("ratings")
    replica = service.fork_replica(*WRONG_MAP)
    service.send_events("ratings", [make_rating("zoe", "before", 1) | {"grade": 2}])
    time.sleep(0.01)
    since = time.time_ns() // 1_000_000  # rounded down, as record timestamps are
    service.send_events(
        "ratings", [make_rating("zoe", "after", 5) | {"grade": 2}, make_rating("zoe", "old", 3, field="grade")]
    )
    service.wait_until_settled(ratings=3)
    replica.stop()
    replica = service.fork_replica(*RIGHT_MAP)
    service.wait_for_replica_count(1)
    run_repair(service, "--since", since)
    service.wait_until_settled(ratings=3, events=3, rejected=0)
    replica.stop()
    ratings = read_stored_state(replica.state_directory)["ratings"]
    assert {item: value for (_, item), (value, _) in ratings.items()} == {"before": 2, "after": 5, "old": 3}


def test_a_checkpoint_without_rejected_offsets_is_repaired_from_the_start(service):
    replica = service.fork_replica(*WRONG_MAP)
    service.send_events("ratings", RATINGS[:10])
    service.wait_until_settled(rejected=10)
    replica.stop()
    checkpoint = Checkpoint.read(path := replica.state_directory / NEWEST_FILENAME)
    engine = RecommenderEngine(checkpoint.snapshot.settings, (1, 5), checkpoint.snapshot)
    engine.counters.repair = RepairState()  # as in formats 1 to 3
    checkpoint._replace(snapshot=engine.create_snapshot()).write(path)
    service.fork_replica(*RIGHT_MAP)
    service.wait_for_replica_count(1)
    assert "10 rejected events repaired" in run_repair(service)
    service.wait_until_settled(ratings=10, rejected=0)


@pytest.mark.parametrize(("flags", "message"), [((), "--namespace"), (("--since", "2999-01-01"), "1970 and now")])
def test_repair_refuses_an_unknown_namespace_or_a_future_time(service, flags, message):
    result = service.run_command("repair", *flags, check=False)
    assert result.returncode == 1 and message in result.stderr
    assert not service.get_all_keys()

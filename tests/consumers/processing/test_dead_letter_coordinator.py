"""Losing leadership while dead letters are in flight duplicates none of them."""

import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from tests.servers import wait_until
from tests.servers.fault_proxy import run_fault_proxy
from tests.support.kafka_topics import create_topic
from thawrec.consumers.processing.dead_letter_coordinator import DeadLetterCoordinator
from thawrec.stream.events.batch import RejectedEvent
from thawrec.stream.kafka.dead_letters import read_dead_letters
from thawrec.stream.kafka.settings import KafkaSettings

pytestmark = pytest.mark.apache_kafka("CreateTopics")

OFFSETS = list(range(9))


class Leader:
    """A replica with buffered events, in a group that has committed nothing."""

    def __init__(self, settings):
        self._group = SimpleNamespace(assignment=None, select_uncommitted=list, commit=lambda _: None)
        self.coordinator = DeadLetterCoordinator(settings, self._group)
        source_locations = ({"topic": "ratings", "partition": 0, "offset": offset} for offset in OFFSETS)
        self.coordinator.add(
            [RejectedEvent("json", "not JSON", source_location, b"{") for source_location in source_locations]
        )
        self.gain_leadership()

    def gain_leadership(self):
        self._group.assignment = SimpleNamespace(is_leader=True)
        self.coordinator.sync_commits({})

    def lose_leadership(self):
        self._group.assignment = None
        self.coordinator.sync_commits({})

    def flush_all(self):
        self.coordinator.flush({}, 60)
        assert (self.coordinator.pending_count, self.coordinator.failed_count) == (0, 0)


@pytest.fixture
def settings(kafka, namespace):
    settings = KafkaSettings(kafka=kafka, namespace=namespace)
    create_topic(settings, "dead-letters")
    return settings


@pytest.fixture
def proxy():
    with run_fault_proxy() as proxy:
        yield proxy


@pytest.fixture
def start_leader(settings):
    def start(*options):
        leader = Leader(settings.model_copy(update={"kafka_option": list(options)}))
        stack.enter_context(closing(leader.coordinator))
        return leader

    with ExitStack() as stack:
        yield start


def read_written_offsets(settings):
    return sorted(dead_letter["offset"] for dead_letter in read_dead_letters(settings, 100))


def has_network_thread(client_id):
    return any(thread.name == f"{client_id}-network-thread" for thread in threading.enumerate())


def test_former_leader_does_not_retry_what_the_next_leader_wrote(settings, proxy, start_leader):
    proxy.drop_requests = True
    former = start_leader(proxy.kafka_option, "client_id=former")
    assert proxy.request_received.wait(60)
    assert has_network_thread("former")
    former.lose_leadership()
    start_leader().flush_all()
    proxy.drop_requests = False
    wait_until(lambda: not has_network_thread("former"), "the former leader's producer to end")
    assert read_written_offsets(settings) == OFFSETS


def test_returning_leader_waits_for_its_in_flight_request(settings, proxy, start_leader):
    proxy.forwarding_allowed.clear()
    leader = start_leader(proxy.kafka_option)
    assert proxy.request_received.wait(60)
    leader.lose_leadership()
    leader.gain_leadership()
    leader.coordinator.flush({}, 2)  # long enough to write duplicates, if it did not wait
    proxy.forwarding_allowed.set()
    assert proxy.response_received.wait(60)
    leader.flush_all()
    assert read_written_offsets(settings) == OFFSETS


def test_returning_leader_writes_the_dropped_requests(settings, proxy, start_leader):
    proxy.drop_requests = True
    leader = start_leader(proxy.kafka_option)
    assert proxy.request_received.wait(60)
    leader.lose_leadership()
    proxy.drop_requests = False
    leader.gain_leadership()
    leader.flush_all()
    assert read_written_offsets(settings) == OFFSETS

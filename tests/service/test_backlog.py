"""Shutdown during a backlog, while batches are prefetched but not yet processed."""

import time
from unittest.mock import patch

import pytest

from tests.service.checkpoint_inspection import read_latest_checkpoint
from thawrec.consumers.processing.prefetching_source import PrefetchingSource

pytestmark = pytest.mark.apache_kafka("consumer groups")

RECORD_COUNT, PER_RECORD = 300, 1000


def delay_after_prefetch():
    prefetch = PrefetchingSource._prefetch_batches

    def prefetch_with_delay(source):
        prefetch(source)
        print("prefetched", flush=True)
        time.sleep(0.3)

    patch.object(PrefetchingSource, "_prefetch_batches", prefetch_with_delay).start()


def test_stop_or_crash_during_backlog_processes_each_batch_once(service):
    total = RECORD_COUNT * PER_RECORD
    service.create_topic("ratings")
    ratings = ({"user": n % 1000, "item": n // 1000, "rating": n % 5 + 1} for n in range(total))
    service.send_events("ratings", ratings, per_record=PER_RECORD)
    for shutdown_method in ("stop", "kill", "stop"):
        replica = service.fork_replica("--checkpoint-seconds", 0.01, initializer=delay_after_prefetch)
        service.wait_until(lambda replica=replica: replica.log.count("prefetched") > 3, "prefetching")
        getattr(replica, shutdown_method)()
        checkpoint = read_latest_checkpoint(replica.state_directory)
        [offset] = checkpoint.position[service.get_topic("ratings")]["offsets"]
        assert 0 < len(checkpoint.snapshot.store.ratings.ts) == offset * PER_RECORD < total
    service.fork_replica()
    service.wait_until_settled(ratings=total, events=total)

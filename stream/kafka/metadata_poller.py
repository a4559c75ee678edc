"""Topic metadata and end offsets, polled by a background thread.

A consumer cannot provide them: when a broker is down, its polls are empty and its high watermarks are stale.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from kafka import OffsetSpec, TopicPartition
from kafka.errors import IncompatibleBrokerVersion, KafkaError, LeaderNotAvailableError, TopicAuthorizationFailedError

from ..errors import UnavailableError
from .clients import connect_admin, fetch_topic_configs
from .internals import EpochEnd, fetch_epoch_ends
from .offsets import LeaderEpochs, Offsets, TopicIds
from .settings import KafkaSettings

POLL_INTERVAL_SECONDS = 0.25

_HIGH_WATERMARK_INTERVAL_SECONDS = 1.0
_TOMBSTONE_RETENTION_CONFIG = "delete.retention.ms"
_DEFAULT_TOMBSTONE_RETENTION_MS = 24 * 3600 * 1000  # Kafka's default

logger = logging.getLogger(__name__)


class TopicMetadata(NamedTuple):
    requested_at: float  # monotonic; every record that was readable at that time is below `end_offsets`
    requested_at_epoch_seconds: float
    topic_ids: TopicIds  # of the topics that exist and are authorized; brokers before Kafka 2.8 report no ids
    unauthorized_topics: set[str]  # Kafka does not reveal whether these exist
    leader_ids: dict[TopicPartition, int]
    end_offsets: Offsets  # the last stable offsets, where a read_committed consumer stops
    high_watermarks: Offsets  # requested before `end_offsets`, so only an open transaction makes one larger


class TopicMetadataPoller:
    """Polls the metadata of `topics` after `start`. The `fetch_` methods block, and raise `UnavailableError`.

    Attributes:
        updates: The latest result of the background thread, until the caller removes it.
    """

    def __init__(self, settings: KafkaSettings, topics: list[str]) -> None:
        self.updates: deque[TopicMetadata] = deque(maxlen=1)
        self._bootstrap_servers, self._topics = settings.kafka, topics
        self._admin = connect_admin(settings)
        self._high_watermarks: Offsets = {}
        self._high_watermarks_requested_at = -math.inf
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="thawrec-metadata", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def fetch_metadata(self) -> TopicMetadata:
        requested_at, requested_at_epoch_seconds = time.monotonic(), time.time()
        with self._convert_errors():
            descriptions = self._admin.describe_topics(self._topics)
            if any(topic["error_code"] == LeaderNotAvailableError.errno for topic in descriptions):
                raise LeaderNotAvailableError
        topics = [topic for topic in descriptions if not topic["error_code"]]
        leader_ids = {
            TopicPartition(topic["name"], partition["partition_index"]): partition["leader_id"]
            for topic in topics
            for partition in topic["partitions"]
        }
        if requested_at - self._high_watermarks_requested_at >= _HIGH_WATERMARK_INTERVAL_SECONDS:
            self._high_watermarks = self._fetch_offsets(leader_ids, OffsetSpec.LATEST, "read_uncommitted")
            self._high_watermarks_requested_at = requested_at
        high_watermarks = self._high_watermarks
        return TopicMetadata(
            requested_at,
            requested_at_epoch_seconds,
            {topic["name"]: str(topic["topic_id"]) if topic.get("topic_id") else None for topic in topics},
            {topic["name"] for topic in descriptions if topic["error_code"] == TopicAuthorizationFailedError.errno},
            leader_ids,
            self._fetch_offsets(leader_ids, OffsetSpec.LATEST),
            {partition: high_watermarks.get(partition, 0) for partition in leader_ids},
        )

    def fetch_start_offsets(self, partitions: Iterable[TopicPartition]) -> Offsets:
        return self._fetch_offsets(partitions, OffsetSpec.EARLIEST)

    def fetch_offsets_at(self, partitions: Iterable[TopicPartition], timestamp_ms: int) -> Offsets:
        """Return the offset of the first record from `timestamp_ms` on, for those of `partitions` that have one."""
        offsets = self._fetch_offsets(partitions, timestamp_ms)
        return {partition: offset for partition, offset in offsets.items() if offset >= 0}

    def fetch_epoch_ends(self, leader_epochs: LeaderEpochs, metadata: TopicMetadata) -> dict[TopicPartition, EpochEnd]:
        """Return where each of `leader_epochs` ends in the log of the partition's leader in `metadata`."""
        with self._convert_errors():
            return fetch_epoch_ends(self._admin, leader_epochs, metadata.leader_ids)

    def fetch_tombstone_retention_seconds(self, topics: Collection[str]) -> dict[str, float]:
        """Return `delete.retention.ms` of `topics` in seconds, or Kafka's default where it cannot be read."""
        configs = {}
        with self._convert_errors(), suppress(IncompatibleBrokerVersion):
            configs = fetch_topic_configs(self._admin, topics, [_TOMBSTONE_RETENTION_CONFIG])
        entries = {topic: configs.get(topic, {}).get(_TOMBSTONE_RETENTION_CONFIG) for topic in topics}
        return {
            topic: int(entry["value"] if entry else _DEFAULT_TOMBSTONE_RETENTION_MS) / 1000
            for topic, entry in entries.items()
        }

    def close(self) -> None:
        self._closed.set()
        self._admin.close()

    def _fetch_offsets(
        self,
        partitions: Iterable[TopicPartition],
        offset_spec: OffsetSpec | int,
        isolation_level: str = "read_committed",
    ) -> Offsets:
        with self._convert_errors():
            results = self._admin.list_partition_offsets(dict.fromkeys(partitions, offset_spec), isolation_level)
        return {partition: result.offset for partition, result in results.items()}

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaError as error:
            raise UnavailableError(
                f"Kafka at {self._bootstrap_servers} is unavailable: {type(error).__name__}"
            ) from None

    def _run(self) -> None:
        is_failing = False
        while not self._closed.wait(POLL_INTERVAL_SECONDS):
            try:
                self.updates.append(self.fetch_metadata())
            except Exception as error:  # after any error the source reports a disconnection, and this thread retries
                if not is_failing and not self._closed.is_set():
                    logger.warning("%s", error)
                is_failing = True
            else:
                if is_failing:
                    logger.info("Kafka is available again")
                is_failing = False

"""A second reader of the event topics, which follows the service's own from earlier offsets."""

from contextlib import closing

from kafka import TopicPartition

from ...stream.events.batch import EventBatch
from ...stream.kafka.metadata_poller import TopicMetadataPoller
from ...stream.kafka.offsets import Offsets, Position, rewind_position, to_offsets
from ...stream.kafka.source import KafkaSource
from ...stream.registry.transcoder import create_transcoder
from ...stream.serialization.record_decoder import RecordDecoder
from ..settings import ServiceSettings

_POLL_TIMEOUT_SECONDS = 0.02


class Rereader:
    """Connects to Kafka, which blocks. The constructor and `poll` raise the errors of `KafkaSource`.

    Args:
        settings: The brokers, topics and registry.
        decoder: Decodes the records. No other reader may use it.
        position: The position of the service.
        offsets: Where to start, in each partition to read.
        since_ms: If not None, it replaces `offsets`: every partition starts at its first record from that time on.

    Attributes:
        requested_offsets: Where each partition would start if Kafka had deleted nothing, as far as that is known.
        cursors: The next offset of each partition that has not reached its limit.
        expired_ends: The first available offset of each partition in which requested records may have been deleted.
    """

    def __init__(
        self,
        settings: ServiceSettings,
        decoder: RecordDecoder,
        position: Position,
        offsets: Offsets,
        since_ms: int | None = None,
    ) -> None:
        service_offsets = to_offsets(position)
        with closing(TopicMetadataPoller(settings, list(position))) as poller:
            start_offsets = poller.fetch_start_offsets(service_offsets)
            if since_ms is not None:
                offsets = {
                    # The first available record may have had predecessors from `since_ms` on.
                    partition: offset if offset > start_offsets[partition] else 0
                    for partition, offset in (
                        service_offsets | poller.fetch_offsets_at(service_offsets, since_ms)
                    ).items()
                }
        self.requested_offsets = offsets
        self.expired_ends = {
            partition: start_offsets[partition]
            for partition in offsets
            if offsets[partition] < start_offsets[partition]
        }
        self.cursors = offsets | self.expired_ends
        self._decoder = decoder
        self._source = KafkaSource(
            settings,
            rewind_position(position, self.cursors),
            settings.accept_gap,
            tombstone_event_types=(),
            route_groups=settings.route_groups,
            transcoder=create_transcoder(settings, settings.routes),
        )

    def poll(self, limits: Offsets) -> EventBatch | None:
        """Return the next events before the offsets `limits`, or None if there are none yet.

        A partition is finished once it reaches its limit. Of two events with one timestamp the later wins, so the limit
        must be the service's current offset: stopping earlier would let an old event replace a newer one.
        """
        ends = {partition: limits[partition] for partition in self.cursors}
        records_by_type = {
            event_type: [
                record
                for record in records
                if record.offset < ends.get(TopicPartition(record.topic, record.partition), 0)
            ]
            for event_type, records in self._source.poll(_POLL_TIMEOUT_SECONDS).items()
        }
        offsets = to_offsets(self._source.get_position())
        self.cursors = {partition: offsets[partition] for partition, end in ends.items() if offsets[partition] < end}
        return self._decoder.decode(records_by_type) if any(records_by_type.values()) else None

    def get_problems(self) -> dict[str, str]:
        return self._source.get_problems()

    def close(self) -> None:
        self._source.close()

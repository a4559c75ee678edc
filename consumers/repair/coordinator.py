"""Runs one repair at a time, between the batches of the live stream."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from time import monotonic

from ...stream.errors import ThawrecError
from ...stream.events.batch import EventBatch, RejectedEvent
from ...stream.events.validation import NO_SCALE
from ...stream.kafka.offsets import Offsets, Position, format_partition, to_offsets
from ...stream.redis.writer import RedisWriter
from ...stream.registry.wire_format import PROBLEM_LABEL as REGISTRY_PROBLEM_LABEL
from ...stream.serialization.record_decoder import RecordDecoder
from ...stream.serialization.tie_breaker import RecentDeletions
from ..monitoring.status import RepairStatus
from ..processing.repair_state import NO_REGISTRY, OffsetRange, RejectionIndex, get_cause
from ..processing.stream_processor import StreamProcessor
from ..settings import ServiceSettings
from .missing_settings import format_registry_problem, format_scale_problem
from .requests import RepairRequest, read_pending_requests
from .rereader import Rereader

logger = logging.getLogger(__name__)

_TIME_SLICE_SECONDS = 0.05
"""Several fetches fit into it, so that a repair overtakes a busy live stream."""
_RETRY_INTERVAL_SECONDS = 2


class RepairCoordinator:
    """Tracks the rejected events, and applies their records again, which changes nothing that is already stored.

    Args:
        settings: The service's settings.
        processor: Applies the events. Its engine's counters hold the state.
        writer: Has the requests.
        get_position: Returns the position of the live stream.
        create_decoder: Returns a new decoder for the service's settings.
        request_checkpoint: Called when a repair has changed the state, which the position does not show.
    """

    def __init__(
        self,
        settings: ServiceSettings,
        processor: StreamProcessor,
        writer: RedisWriter,
        get_position: Callable[[], Position],
        create_decoder: Callable[[RecentDeletions], RecordDecoder],
        request_checkpoint: Callable[[], None],
    ) -> None:
        self._settings, self._processor, self._get_position = settings, processor, get_position
        self._writer, self._create_decoder, self._request_checkpoint = writer, create_decoder, request_checkpoint
        self._counters, self._state = processor.engine.counters, processor.engine.counters.repair
        self._executor = ThreadPoolExecutor(1, "thawrec-repair")
        self._connection: Future[Rereader] | None = None
        self._reader: Rereader | None = None
        self._request: RepairRequest | None = None  # not started yet
        self._error: str | None = None
        self._retry_at = 0.0
        self._has_skipped_registry_records = False
        self._reconcile_state()
        has_setting = {NO_SCALE.code: processor.engine.rating_scale, NO_REGISTRY: settings.schema_registry}
        self._startup_offsets = self._state.rejections.get_first_offsets(list(filter(has_setting.get, has_setting)))
        """The first events that were rejected for lack of a setting that this process has."""

    @property
    def is_reading(self) -> bool:
        return self._reader is not None

    @property
    def lag(self) -> int:
        """The number of offsets that remain to be read again."""
        if not (cursors := self._startup_offsets | self._state.get_cursors()):
            return 0
        limits = to_offsets(self._get_position())
        return sum(max(limits[partition] - offset, 0) for partition, offset in cursors.items())

    def get_status(self) -> RepairStatus | None:
        """Return the status of the running or the last repair."""
        status = self._state.status
        return status and RepairStatus.model_validate(status.model_dump())  # a copy in which every field counts as set

    def get_problems(self) -> dict[str, str]:
        """Map status components to messages about a missing setting, or a repair that cannot continue."""
        problems, rejections = self._reader.get_problems() if self._reader else {}, self._state.rejections
        if self._error:
            problems["repair"] = self._error
        if not self._processor.engine.rating_scale and (offsets := rejections.get_first_offsets([NO_SCALE.code])):
            problems["scale"] = format_scale_problem(offsets)
        if self._has_skipped_registry_records and (offsets := rejections.get_first_offsets([NO_REGISTRY])):
            problems[REGISTRY_PROBLEM_LABEL] = format_registry_problem(offsets)
        return problems

    def add_rejected_events(self, events: Sequence[RejectedEvent]) -> None:
        """Record the offsets of `events`, which the engine counts."""
        self._state.rejections.add_events(events)
        self._has_skipped_registry_records |= NO_REGISTRY in map(get_cause, events)

    def poll_requests(self) -> None:
        """Take the next request from Redis, unless a repair is running or due."""
        if not self._has_work():
            status = self._state.status
            self._request = next(iter(read_pending_requests(self._writer, status.request_id if status else None)), None)

    def run_time_slice(self) -> None:
        """Advance the repair that is running or due, if any. Call it between batches. It never waits to connect."""
        if not self._has_work() or monotonic() < self._retry_at:
            return
        try:
            if reader := self._reader or self._poll_connection():
                self._request_checkpoint()
                self._read_batches(reader)
                self._error = None
        except ThawrecError as error:  # a new connection skips the records that have expired meanwhile
            logger.warning("the repair is paused: %s; retrying in %g s", error, _RETRY_INTERVAL_SECONDS)
            self._error, self._retry_at = str(error), monotonic() + _RETRY_INTERVAL_SECONDS
            self.close()

    def close(self) -> None:
        """Disconnect the reader."""
        if self._reader:
            self._reader.close()
            self._reader = None

    def _has_work(self) -> bool:
        return bool(self._is_running() or self._startup_offsets or self._request)

    def _is_running(self) -> bool:
        return bool(self._state.status and not self._state.status.is_finished)

    def _reconcile_state(self) -> None:
        """Drop the offsets that the position has not reached, as in a recreated topic, and index the untracked events.

        Those events could be in any record. Checkpoint formats 1 to 3 have only their counts.
        """
        state, limits = self._state, to_offsets(self._get_position())
        state.rejections.remove_from(
            {partition: limits.get(partition, 0) for partition in state.rejections.get_first_offsets()}
        )
        state.set_cursors(
            {
                partition: offset
                for partition, offset in state.get_cursors().items()
                if offset < limits.get(partition, 0)
            }
        )
        if untracked_counts := Counter(self._counters.rejected_count_by_code) - state.rejections.count_by_code():
            for partition in sorted(filter(limits.get, limits), key=limits.__getitem__, reverse=True):
                state.rejections.add_ranges(partition, [OffsetRange(0, limits[partition], untracked_counts)])
                untracked_counts = Counter()

    def _poll_connection(self) -> Rereader | None:
        """Start connecting, or return the reader once it is connected."""
        state = self._state
        if not self._connection:
            offsets, since_ms = state.get_cursors() if self._is_running() else self._startup_offsets, None
            if self._request:
                offsets, since_ms = state.rejections.get_first_offsets(), self._request.since_ms
            arguments = (
                self._settings,
                self._create_decoder(state.recent_deletions),
                self._get_position(),
                offsets,
                since_ms,
            )
            self._connection = self._executor.submit(Rereader, *arguments)
        if not self._connection.done():
            return None
        connection, self._connection = self._connection, None
        self._reader = reader = connection.result()
        status = state.status if state.status and self._is_running() else self._start_repair(reader.requested_offsets)
        self._skip_expired_records(status, reader.expired_ends)
        state.set_cursors(reader.cursors)
        return reader

    def _start_repair(self, offsets: Offsets) -> RepairStatus:
        """Stop counting the rejected events from `offsets` on. Those that fail again are counted again."""
        state, counters = self._state, self._counters
        state.retried = state.rejections.remove_from(offsets)
        counts = Counter(counters.rejected_count_by_code) - state.retried.count_by_code()
        counters.rejected_count_by_code = dict(counts)
        # A repair at startup keeps the last request's id, so that the stored requests do not run again.
        request_id = self._request.id if self._request else state.status.request_id if state.status else None
        state.status = RepairStatus(request_id=request_id)
        self._request, self._startup_offsets = None, {}
        logger.info("repair: reading %d rejected events again", state.retried.count_by_code().total())
        return state.status

    def _skip_expired_records(self, status: RepairStatus, expired_ends: Offsets) -> None:
        state = self._state
        unread = state.retried.remove_from(
            {partition: state.get_cursors().get(partition, 0) for partition in expired_ends}
        )
        available = unread.remove_from(expired_ends)
        status.lost_count += unread.count_by_code().total()
        state.retried.add_index(available)
        for partition, offset in expired_ends.items():
            status.expired_ends[format_partition(partition)] = offset
            logger.warning(
                "repair: Kafka has deleted the records before offset %d of %s", offset, format_partition(partition)
            )

    def _read_batches(self, reader: Rereader) -> None:
        state, limits, deadline = self._state, to_offsets(self._get_position()), monotonic() + _TIME_SLICE_SECONDS
        assert state.status
        while reader.cursors and monotonic() < deadline:
            if (batch := reader.poll(limits)) is not None:
                self._apply_batch(state.status, batch)
            state.set_cursors(reader.cursors)
        if not reader.cursors:
            self._finish_repair(state.status)

    def _apply_batch(self, status: RepairStatus, batch: EventBatch) -> None:
        # Any other record was accepted under earlier settings, and its events are still stored.
        batch.rejected_events = list(filter(self._state.retried.has_event, batch.rejected_events))
        event_count = self._counters.event_count
        self._processor.process_batch(batch, is_lagging=True)
        self._counters.event_count = event_count  # duplicates would dilute the fraction of rejected events
        self.add_rejected_events(batch.rejected_events)
        status.rejected_count += len(batch.rejected_events)

    def _finish_repair(self, status: RepairStatus) -> None:
        status.repaired_count = max(self._state.retried.count_by_code().total() - status.rejected_count, 0)
        status.is_finished, self._state.retried, self._state.cursors = True, RejectionIndex(), []
        self._state.recent_deletions = {}
        self._counters.event_count += status.repaired_count
        self.close()
        logger.info("repair: %s", status.format_counts())

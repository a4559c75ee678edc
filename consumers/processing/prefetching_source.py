"""Kafka records as event batches. During a backlog, a worker thread decodes the next batches in advance."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, NoReturn

from ...stream.errors import ThawrecError
from ...stream.events.batch import EventBatch
from ...stream.kafka.offsets import Position
from ...stream.kafka.source import KafkaSource
from ...stream.serialization.record_decoder import RecordDecoder

_MIN_EVENTS_TO_PREFETCH = 1000
"""A smaller batch indicates that the backlog is too short to benefit from a second thread."""
_MAX_PREFETCHED_BATCHES = 3
"""Decoding and processing times vary between batches. A short queue keeps both cores busy."""
_FETCH_TIMEOUT_SECONDS = 0.02
"""How long to wait for the next fetch. Without the wait, its first batch would be decoded with one core idle."""


class _PrefetchedBatch(NamedTuple):
    """A batch that is being decoded, and the state of the source before its records were polled."""

    get_batch: Callable[[], EventBatch]
    position: Position
    fencing_token: int
    caught_up_at: float


class PrefetchingSource:
    """The interface of `KafkaSource`, with decoded batches. Position and lag count a prefetched batch as unread."""

    def __init__(self, source: KafkaSource, decoder: RecordDecoder) -> None:
        self._source, self._decoder = source, decoder
        self._executor = ThreadPoolExecutor(1, "thawrec-decode")
        self._prefetched: deque[_PrefetchedBatch] = deque()
        self._has_failed = False

    def poll(self, timeout_seconds: float) -> EventBatch | None:
        """Return the next batch, or None after `timeout_seconds`. Raises the errors of `KafkaSource.poll`."""
        if self._prefetched:
            batch = self._prefetched.popleft().get_batch()
        elif records := self._source.poll(timeout_seconds):
            batch = self._decoder.decode(records)
        else:
            return None
        if len(batch) >= _MIN_EVENTS_TO_PREFETCH:
            self._prefetch_batches()
        return batch

    def get_position(self) -> Position:
        return self._prefetched[0].position if self._prefetched else self._source.get_position()

    def get_problems(self) -> dict[str, str]:
        return self._source.get_problems()

    @property
    def fencing_token(self) -> int:
        return (self._prefetched[0] if self._prefetched else self._source).fencing_token

    @property
    def caught_up_at(self) -> float:
        return (self._prefetched[0] if self._prefetched else self._source).caught_up_at

    @property
    def lag(self) -> int:
        return self._source.lag + self._source.fencing_token - self.fencing_token

    @property
    def is_connected(self) -> bool:
        return self._source.is_connected

    def _prefetch_batches(self) -> None:
        source = self._source
        while len(self._prefetched) < _MAX_PREFETCHED_BATCHES and source.lag and not self._has_failed:
            previous_state = source.get_position(), source.fencing_token, source.caught_up_at
            try:
                if not (records := source.poll(0 if self._prefetched else _FETCH_TIMEOUT_SECONDS)):
                    return
                get_batch = self._decoder.start_decoding(records, self._executor)
            except ThawrecError as error:  # deferred, so that the earlier batches are processed first
                get_batch, self._has_failed = partial(_raise_error, error), True
            self._prefetched.append(_PrefetchedBatch(get_batch, *previous_state))


def _raise_error(error: Exception) -> NoReturn:
    raise error

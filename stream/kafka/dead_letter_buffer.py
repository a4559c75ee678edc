"""The bounded queue of rejected events that may have no dead letter yet."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice

from ..events.batch import RejectedEvent

MAX_PAYLOAD_BYTES = 16 << 10
MAX_PENDING_BYTES = 64 << 20

_EVENT_OVERHEAD_BYTES = 512


class DeadLetterBuffer:
    """A thread-safe FIFO queue of at most about `MAX_PENDING_BYTES`."""

    def __init__(self) -> None:
        self._events: deque[RejectedEvent] = deque()
        self._size_bytes = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._events)

    def extend(self, rejected_events: Iterable[RejectedEvent]) -> list[RejectedEvent]:
        """Append `rejected_events` with truncated payloads, and return those that do not fit."""
        dropped_events = []
        with self._lock:
            for event in map(_truncate_payload, rejected_events):
                if self._size_bytes < MAX_PENDING_BYTES:
                    self._events.append(event)
                    self._size_bytes += _estimate_size_bytes(event)
                else:
                    dropped_events.append(event)
        return dropped_events

    def get_oldest(self, count: int | None = None) -> list[RejectedEvent]:
        """Return the first `count` events, or all of them."""
        with self._lock:
            return list(islice(self._events, count))

    def remove_oldest(self, count: int) -> None:
        with self._lock:
            self._size_bytes -= sum(_estimate_size_bytes(self._events.popleft()) for _ in range(count))

    def retain_events(self, select_events: Callable[[Iterable[RejectedEvent]], Iterable[RejectedEvent]]) -> None:
        """Keep only the events that `select_events` returns. No `DeadLetterProducer` may be open on the buffer."""
        with self._lock:
            self._events = deque(select_events(self._events))
            self._size_bytes = sum(map(_estimate_size_bytes, self._events))


def _truncate_payload(event: RejectedEvent) -> RejectedEvent:
    """Keep one byte more than `MAX_PAYLOAD_BYTES`, from which the dead letter's `truncated` field is derived."""
    return event._replace(payload=event.payload[: MAX_PAYLOAD_BYTES + 1])


def _estimate_size_bytes(event: RejectedEvent) -> int:
    return len(event.payload) + _EVENT_OVERHEAD_BYTES

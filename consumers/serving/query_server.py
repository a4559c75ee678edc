"""The thread that answers the query queue in Redis."""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import islice
from threading import Event, Thread
from typing import Self

import orjson

from ...stream.errors import UnavailableError
from ...stream.redis.query_queue import MAX_REQUESTS_PER_ENTRY, IncomingEntry
from ...stream.redis.query_receiver import QueryReceiver
from .responder import QueryResponder

_RETRY_INTERVAL_SECONDS = 0.05


class QueryServer:
    """A context manager that answers queries while `can_answer()` is true. Use it on the processing loop's thread.

    Any replica of a shard can answer its queries, so each takes entries from the same queue when it is free.
    """

    def __init__(self, receiver: QueryReceiver, responder: QueryResponder, can_answer: Callable[[], bool]) -> None:
        self._receiver, self._responder, self._can_answer = receiver, responder, can_answer
        self._stopped = Event()
        self._thread = Thread(target=self._serve_queries, name="thawrec-queries", daemon=True)
        self._error: str | None = None
        self._was_failing = False

    def check_queue_access(self, *, is_redis_up: bool) -> str | None:
        """Return the queue's error if the previous call found one too. Reconnecting after an outage is no error."""
        error = self._error if is_redis_up and self._can_answer() else None
        was_failing, self._was_failing = self._was_failing, error is not None
        return error if was_failing else None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Answer the dequeued requests, unless an error may have left the engine inconsistent."""
        self._stopped.set()
        with nullcontext() if error_type else self._responder.lock.release_to_queries(has_work=False):
            self._thread.join()

    def _serve_queries(self) -> None:
        replies: dict[str, bytes] = {}
        while replies or not self._stopped.is_set():
            request_count = MAX_REQUESTS_PER_ENTRY if self._can_answer() and not self._stopped.is_set() else 0
            if replies or request_count:
                replies = self._answer_entries(self._exchange_entries(replies, request_count))
            else:
                self._stopped.wait(_RETRY_INTERVAL_SECONDS)

    def _exchange_entries(self, replies: dict[str, bytes], request_count: int) -> list[IncomingEntry]:
        try:
            entries = self._receiver.exchange_entries(replies, request_count)
        except UnavailableError as error:
            self._error = f"cannot answer queries: {error}"
            self._stopped.wait(_RETRY_INTERVAL_SECONDS)
            return []
        self._error = None
        return entries

    def _answer_entries(self, entries: list[IncomingEntry]) -> dict[str, bytes]:
        if not entries:
            return {}
        answers = iter(self._responder.answer_requests([request for entry in entries for request in entry.requests]))
        return {entry.reply_id: orjson.dumps(list(islice(answers, len(entry.requests)))) for entry in entries}

"""Answers requests on any thread."""

import logging
import math
from collections.abc import Sequence
from time import monotonic
from typing import Any

from ...stream.queries.inspection_request import InspectionRequest
from ...stream.queries.list_request import ListRequest
from ...stream.redis.query_queue import get_request_shard
from ..inspection.report import MAX_LIVE_ROW_COUNT, create_report
from ..processing.engine import RecommenderEngine
from ..publishing.requests import answer_requests
from .engine_lock import EngineLock

logger = logging.getLogger(__name__)

_ERROR_LOG_INTERVAL_SECONDS = 30
_ACTIVITY_TIMEOUT_SECONDS = 1


class QueryResponder:
    """Create it on the processing loop's thread, which then holds `lock`."""

    def __init__(self, engine: RecommenderEngine) -> None:
        self._engine, self.lock = engine, EngineLock()
        self._requested_at = self._error_logged_at = -math.inf

    @property
    def is_active(self) -> bool:
        """Whether a request arrived recently, so that the loop should hold `lock` only briefly."""
        return monotonic() - self._requested_at < _ACTIVITY_TIMEOUT_SECONDS

    def answer_requests(self, requests: Sequence[ListRequest]) -> list[Any]:
        """Return the JSON object of each page or report, or None for a request that raised an error or timed out."""
        self._requested_at = monotonic()
        try:
            with self.lock.acquire_for_queries():
                return self._answer_batch(requests)
        except TimeoutError:
            return [None] * len(requests)

    def _can_answer(self, request: ListRequest) -> bool:
        """Another shard's request can arrive just after data loss in Redis. Its answer would lack the history."""
        policy = self._engine.shard_policy
        return not policy or get_request_shard(request, policy.shard.shard_count) in (None, policy.shard.shard_index)

    def _answer_batch(self, requests: Sequence[ListRequest]) -> list[Any]:
        if not all(map(self._can_answer, requests)):
            return [self._answer_batch([request])[0] if self._can_answer(request) else None for request in requests]
        try:
            return self._create_answers(requests)
        except Exception:  # one request must stop neither the service nor the rest of its batch
            if monotonic() - self._error_logged_at > _ERROR_LOG_INTERVAL_SECONDS:
                self._error_logged_at = monotonic()
                logger.exception("a query failed")
            return [None] if len(requests) == 1 else [self._answer_batch([request])[0] for request in requests]

    def _create_answers(self, requests: Sequence[ListRequest]) -> list[Any]:
        engine, list_requests = self._engine, [request for request in requests if type(request) is ListRequest]
        pages = iter(answer_requests(engine, list_requests))
        return [
            create_report(engine, request, MAX_LIVE_ROW_COUNT)
            if isinstance(request, InspectionRequest)
            else next(pages)
            for request in requests
        ]

"""Sends the queries of an asyncio application in batches."""

import asyncio
from collections import defaultdict
from typing import Any, NamedTuple

from ..queries.list_request import ListRequest
from .key_schema import KeySchema, Recommendations
from .query_queue import (
    MAX_REQUESTS_PER_ENTRY,
    OutgoingEntry,
    UnansweredQueryError,
    decode_reply,
    get_request_shard,
    require_answer,
)

_MAX_CONCURRENT_ENTRIES = 2
"""Each holds a connection until its reply arrives. Meanwhile, further queries accumulate in the next entry."""
_TIMEOUT_SECONDS = 0.9


class _Route(NamedTuple):
    shard_index: int | None
    shard_count: int


class _ShardCountChangedError(UnansweredQueryError):
    """An entry was routed with an outdated shard count."""


class QueryBatcher:
    """Batches for `client`, a redis-py asyncio client, whose overhead is per command. So is the consumer's."""

    def __init__(self, client: Any, keys: KeySchema) -> None:
        self._client, self._keys = client, keys
        self._shard_count = 1
        # Each queue has its own limit, so that a shard that is down delays no other.
        self._semaphores = defaultdict[_Route, asyncio.Semaphore](lambda: asyncio.Semaphore(_MAX_CONCURRENT_ENTRIES))
        self._open_batches: dict[_Route, tuple[list[ListRequest], asyncio.Task[list[Recommendations | None]]]] = {}

    async def send_query(self, request: ListRequest) -> Recommendations:
        """Return a consumer's answer to `request`.

        Raises:
            UnansweredQueryError: No consumer answered within `_TIMEOUT_SECONDS`.
            REDIS_ERRORS: Redis is unreachable or rejected a command.
        """
        try:
            return await self._add_request(request)
        except _ShardCountChangedError:
            return await self._add_request(request)

    async def _add_request(self, request: ListRequest) -> Recommendations:
        route = _Route(get_request_shard(request, self._shard_count), self._shard_count)
        batch = self._open_batches.get(route)
        if batch is None or len(batch[0]) == MAX_REQUESTS_PER_ENTRY:
            requests: list[ListRequest] = []
            batch = self._open_batches[route] = requests, asyncio.create_task(self._send_batch(route, requests))
        requests, task = batch
        index = len(requests)
        requests.append(request)
        return require_answer((await asyncio.shield(task))[index])

    async def _send_batch(self, route: _Route, requests: list[ListRequest]) -> list[Recommendations | None]:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), self._semaphores[route]:
                self._close_batch(route, requests)
                entry = OutgoingEntry.from_requests(self._keys, requests, route.shard_count)
                if (outcome := await self._client.eval(*entry.eval_arguments)) < 0:
                    self._shard_count = -outcome
                    raise _ShardCountChangedError("the number of running shards has changed")
                result = await self._client.blpop(*entry.blpop_arguments) if outcome else None
        except TimeoutError:
            result = None
        finally:
            self._close_batch(route, requests)
        return decode_reply(result)

    def _close_batch(self, route: _Route, requests: list[ListRequest]) -> None:
        if (batch := self._open_batches.get(route)) and batch[0] is requests:
            del self._open_batches[route]

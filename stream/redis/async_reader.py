"""The list reader for asyncio applications."""

import asyncio
from collections.abc import Iterable
from typing import Any, Unpack

import redis
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import ResponseError

from ..queries.list_request import ListKind, ListRequest
from .client_factory import CLUSTER_OPTIONS, REDIS_ERRORS, is_cross_slot_error, is_wrong_type_error
from .key_schema import Recommendations
from .paging import PageOptions, PagePlan, UserPageOptions
from .query_batcher import QueryBatcher
from .reader import Reader
from .stored_lists import decode_list, discard_foreign_value, filter_list, format_stored_key


class AsyncReader:
    """The lookups of `Reader` as coroutines. The other reads are on `blocking`, a `Reader` for a worker thread."""

    _query_batcher: QueryBatcher

    def __init__(self, url: str, namespace: str = "thawrec", password: str | None = None) -> None:
        self.blocking = Reader(url, namespace, password)
        self._client: Any = None
        self._can_batch = False
        self._connect_task: asyncio.Task[None] | None = None
        self._pending_batch: tuple[list[str], asyncio.Task[list[bytes | None]]] | None = None

    async def get(
        self,
        user: str | int,
        k: int | None = None,
        exclude: Iterable[str | int] = (),
        **options: Unpack[UserPageOptions],
    ) -> Recommendations:
        """Return the list of `user`, with the parameters and errors of `Reader.get`."""
        if options:
            return await self.get_page("user", user, k, exclude, **options)
        return filter_list(await self._read_stored_list("user", user), k, exclude)

    async def get_similar(
        self, item: str | int, k: int | None = None, exclude: Iterable[str | int] = (), **options: Unpack[PageOptions]
    ) -> Recommendations:
        """See `Reader.get_similar`."""
        return await self.get_page("similar", item, k, exclude, **options)

    async def get_list(
        self, name: str, k: int | None = None, exclude: Iterable[str | int] = (), **options: Unpack[PageOptions]
    ) -> Recommendations:
        """See `Reader.get_list`."""
        return await self.get_page("named", name, k, exclude, **options)

    async def get_page(
        self,
        kind: ListKind,
        key: str | int,
        k: int | None = None,
        exclude: Iterable[str | int] = (),
        **options: Unpack[UserPageOptions],
    ) -> Recommendations:
        """See `Reader.get_page`."""
        plan = PagePlan(kind, key, k, exclude, **options)
        if plan.needs_stored_list:
            plan.add_stored_list(await self._read_stored_list(kind, key))
        if plan.query:
            plan.add_answer(await self._send_query(plan.query))
        return plan.page

    async def close(self) -> None:
        self.blocking.close()
        if self._client is not None:
            await self._client.aclose()
            self._client = None

    async def _read_stored_list(self, kind: ListKind, key: str | int) -> Recommendations:
        keys = self.blocking.keys
        try:
            if self._client is None:
                await self._wait_for_connection()
            payload = await self._read_payload(format_stored_key(keys, kind, key))
            is_fallback = not payload and kind != "named"
            return decode_list(await self._read_payload(keys.default) if is_fallback else payload, is_fallback)
        except REDIS_ERRORS as error:
            raise self.blocking.client_factory.to_unavailable_error(error) from None

    async def _send_query(self, request: ListRequest) -> Recommendations:
        try:
            if self._client is None:
                await self._wait_for_connection()
            return await self._query_batcher.send_query(request)
        except REDIS_ERRORS as error:
            raise self.blocking.client_factory.to_unavailable_error(error) from None

    async def _read_payload(self, key: str) -> bytes | None:
        try:
            return discard_foreign_value(await (self._get_batched(key) if self._can_batch else self._client.get(key)))
        except ResponseError as error:
            if is_wrong_type_error(error):
                return None
            if not is_cross_slot_error(error):
                raise
        self._can_batch = False
        return await self._read_payload(key)

    async def _get_batched(self, key: str) -> bytes | None:
        """Read `key` in one MGET with all lookups of this event loop iteration: redis-py's overhead is per command."""
        if self._pending_batch is None:
            pending_keys: list[str] = []
            self._pending_batch = pending_keys, asyncio.create_task(self._fetch_batch(pending_keys))
        pending_keys, fetch_task = self._pending_batch
        index = len(pending_keys)
        pending_keys.append(key)
        return (await asyncio.shield(fetch_task))[index]

    async def _fetch_batch(self, keys: list[str]) -> list[bytes | None]:
        self._pending_batch = None
        return await self._client.mget(keys)

    async def _wait_for_connection(self) -> None:
        """Concurrent callers share one connection attempt, and its error."""
        if self._connect_task is None or self._connect_task.done():
            self._connect_task = asyncio.create_task(self._connect())
        await asyncio.shield(self._connect_task)

    async def _connect(self) -> None:
        factory = self.blocking.client_factory
        retry = Retry(NoBackoff(), 1, (RedisConnectionError,))  # a pooled connection may predate a server restart
        is_cluster = isinstance(await asyncio.to_thread(self.blocking.get_client), redis.RedisCluster)
        # In a cluster each key has its own GET, so an unreachable node fails only the lookups of its own keys.
        self._can_batch = not is_cluster
        if is_cluster:
            self._client = RedisCluster.from_url(factory.url, retry=retry, **CLUSTER_OPTIONS, **factory.options)
        else:
            self._client = Redis.from_url(factory.url, retry=retry, **factory.options)
        self._query_batcher = QueryBatcher(self._client, self.blocking.keys)

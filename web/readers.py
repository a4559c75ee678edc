"""The reader interfaces of the web application, which Redis and the demo's in-memory store implement."""

from collections.abc import Iterable
from typing import Any, Protocol, Unpack

from starlette.concurrency import run_in_threadpool

from ..stream.queries.list_request import ListKind
from ..stream.redis.key_schema import Recommendations
from ..stream.redis.paging import UserPageOptions


class BlockingReader(Protocol):
    """The blocking methods of `Reader`."""

    def get(self, user: str, k: int | None = None) -> Recommendations: ...
    def get_page(
        self, kind: ListKind, key: str, k: int | None, exclude: Iterable[str], **options: Unpack[UserPageOptions]
    ) -> Recommendations: ...
    def titles(self, items: Iterable[str]) -> dict[str, str]: ...
    def status(self) -> dict[str, Any] | None: ...
    def replicas(self) -> dict[str, dict[str, Any]]: ...
    def dashboard(self) -> dict[str, Any] | None: ...


class AsyncListReader(Protocol):
    """The interface of `AsyncReader`. `blocking` is called from worker threads."""

    @property
    def blocking(self) -> BlockingReader: ...
    async def get(self, user: str, k: int | None = None) -> Recommendations: ...
    async def get_page(
        self, kind: ListKind, key: str, k: int | None, exclude: Iterable[str], **options: Unpack[UserPageOptions]
    ) -> Recommendations: ...
    async def close(self) -> None: ...


class AsyncReaderAdapter:
    """Adapts a `BlockingReader` whose `get` performs no I/O to `AsyncListReader`."""

    def __init__(self, reader: BlockingReader) -> None:
        self.blocking = reader

    async def get(self, user: str, k: int | None = None) -> Recommendations:
        return self.blocking.get(user, k)

    async def get_page(
        self, kind: ListKind, key: str, k: int | None, exclude: Iterable[str], **options: Unpack[UserPageOptions]
    ) -> Recommendations:
        return await run_in_threadpool(self.blocking.get_page, kind, key, k, exclude, **options)

    async def close(self) -> None:
        pass

"""The list reader that applications embed. It imports only redis-py and orjson."""

from collections.abc import Iterable
from typing import Any, Self, cast, override

from ..queries.inspection_request import InspectionRequest
from ..queries.list_request import ListRequest
from .client_factory import REDIS_ERRORS, RedisClientFactory, is_wrong_type_error
from .key_schema import KeySchema, Recommendations
from .list_reader import ListReader
from .query_queue import OutgoingEntry, decode_reply, require_answer
from .status_reader import StatusReader
from .stored_lists import discard_foreign_value


class Reader(ListReader, StatusReader):
    """Reads what the service publishes. It is thread-safe, and connects on first use.

        reader = Reader("redis://127.0.0.1:6379")
        reader.get("zoe", k=5, exclude=["i1"])["items"]
        reader.get_similar("i1", filter=["-category:Horror"])["items"]

    Every read raises `UnavailableError` if Redis is unreachable or times out.

    Args:
        url: The URL of a standalone server or of any cluster node.
        namespace: The key prefix.
        password: Used unless `url` contains one.
    """

    def __init__(self, url: str, namespace: str = "thawrec", password: str | None = None) -> None:
        self.client_factory = RedisClientFactory(url, password)
        self.keys = KeySchema(namespace)
        self._client: Any = None
        self._shard_count = 1

    def titles(self, items: Iterable[str]) -> dict[str, str]:
        """Map each id in `items` that has a title to that title."""
        item_ids = list(items)
        titles = self._execute_command("hmget", self.keys.titles, item_ids) if item_ids else None
        if titles is None:
            return {}
        return {item_id: title.decode() for item_id, title in zip(item_ids, titles, strict=True) if title}

    def inspect_user(self, request: InspectionRequest) -> dict[str, Any]:
        """Return a consumer's report for `thawrec inspect`. Raise `UnansweredQueryError` if none answers."""
        return cast("dict[str, Any]", self._send_query(request))

    def get_client(self) -> Any:
        """Return the underlying redis-py client, connecting if necessary."""
        if self._client is None:
            self._client = self.client_factory.connect()
        return self._client

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @override
    def _read_payload(self, key: str) -> bytes | None:
        return discard_foreign_value(self._execute_command("get", key))

    @override
    def _send_query(self, request: ListRequest) -> Recommendations:
        for _ in range(2):
            entry = OutgoingEntry.from_requests(self.keys, [request], self._shard_count)
            if (outcome := self._execute_command("eval", *entry.eval_arguments) or 0) >= 0:
                break
            self._shard_count = -outcome
        (answer,) = decode_reply(self._execute_command("blpop", *entry.blpop_arguments) if outcome > 0 else None)
        return require_answer(answer)

    @override
    def _execute_command(self, command: str, *args: object) -> Any:
        try:
            return getattr(self.get_client(), command)(*args)
        except REDIS_ERRORS as error:
            if is_wrong_type_error(error):
                return None
            raise self.client_factory.to_unavailable_error(error) from None

"""An in-process replacement for Redis, so that the demo needs no server."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, override

import orjson

from ..queries.list_request import ListRequest
from .key_schema import KeySchema, ListGroup, Recommendations
from .list_reader import ListReader
from .lua_scripts import KeyOutcome
from .query_queue import require_answer


class InMemoryStore(ListReader):
    """The write methods of `RedisWriter`, for one thread, and the read methods of `Reader`, for any thread.

    There is only one writer, so fencing tokens are ignored and no write is rejected. `answer_request` replaces the
    query queue, and is called on the reader's thread. It returns None if it has no answer.
    """

    def __init__(self, answer_request: Callable[[ListRequest], Recommendations | None] = lambda _: None) -> None:
        self.keys, self._answer_request = KeySchema("thawrec"), answer_request
        self._lists: dict[str, bytes] = {}
        self._titles: dict[str, str | None] = {}
        self._dashboard = self._service_status = b"null"
        self._replica_statuses: dict[str, bytes] = {}

    def write_lists(
        self, list_ids: Sequence[str], payloads: Iterable[bytes], fencing_token: int, group: ListGroup = "user"
    ) -> dict[str, KeyOutcome]:
        self._lists.update(zip((self.keys.format_list_key(group, key) for key in list_ids), payloads, strict=True))
        return {}

    def delete_lists(self, list_ids: Sequence[str], fencing_token: int, group: ListGroup = "user") -> list[str]:
        for list_id in list_ids:
            self._lists.pop(self.keys.format_list_key(group, list_id), None)
        return []

    def write_default(self, payload: bytes, fencing_token: int) -> bool:
        self._lists[self.keys.default] = payload
        return True

    def write_titles(self, titles: Mapping[str, str | None]) -> bool:
        self._titles.update(titles)
        return True

    def write_dashboard(self, payload: bytes) -> None:
        self._dashboard = payload

    def write_status(self, replica_id: str, replica_status: bytes, service_status: bytes) -> None:
        self._replica_statuses, self._service_status = {replica_id: replica_status}, service_status

    def titles(self, items: Iterable[str]) -> dict[str, str]:
        return {item: title for item in items if (title := self._titles.get(item))}

    def status(self) -> dict[str, Any] | None:
        return orjson.loads(self._service_status)

    def replicas(self) -> dict[str, dict[str, Any]]:
        return {replica_id: orjson.loads(status) for replica_id, status in self._replica_statuses.items()}

    def dashboard(self) -> dict[str, Any] | None:
        return orjson.loads(self._dashboard)

    @override
    def _read_payload(self, key: str) -> bytes | None:
        return self._lists.get(key)

    @override
    def _send_query(self, request: ListRequest) -> Recommendations:
        return require_answer(self._answer_request(request))

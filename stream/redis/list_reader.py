"""The blocking lookups of lists, shared by `Reader` and `InMemoryStore`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Unpack

from ..queries.list_request import ListKind, ListRequest
from .key_schema import KeySchema, Recommendations
from .paging import PageOptions, PagePlan, UserPageOptions
from .stored_lists import decode_list, filter_list, format_stored_key


class ListReader(ABC):
    keys: KeySchema

    def get(
        self,
        user: str | int,
        k: int | None = None,
        exclude: Iterable[str | int] = (),
        **options: Unpack[UserPageOptions],
    ) -> Recommendations:
        """Return the first `k` items of the list of `user` that are not in `exclude`.

        For a user who has no list, the items come from the default list and `fallback` is true. Without `options`,
        only the stored list is read, and no consumer is needed.

        Args:
            user: The user id.
            k: The maximum item count. The default is the length of the stored list, or the number of candidates.
            exclude: Item ids to leave out.
            **options: `offset`, the number of items to skip. With it, even as 0, a consumer ranks what the stored list
                lacks. `filter`, terms such as "category:Comedy" and "-region:DE". `seed`, item ids to treat as just
                liked. `candidate`, the only item ids to rank.

        Raises:
            ValueError: An argument is malformed or exceeds a limit.
            UnavailableError: `options` need a consumer, and none answered within a second.
        """
        if options:
            return self.get_page("user", user, k, exclude, **options)
        return filter_list(self._read_stored_list("user", user), k, exclude)

    def get_similar(
        self, item: str | int, k: int | None = None, exclude: Iterable[str | int] = (), **options: Unpack[PageOptions]
    ) -> Recommendations:
        """Return the items that are similar to `item`, or the default list if it has no list. See `get`."""
        return self.get_page("similar", item, k, exclude, **options)

    def get_list(
        self, name: str, k: int | None = None, exclude: Iterable[str | int] = (), **options: Unpack[PageOptions]
    ) -> Recommendations:
        """Return "trending", "popular", "new" or "category:<path>". An unknown category is empty. See `get`."""
        return self.get_page("named", name, k, exclude, **options)

    def get_page(
        self,
        kind: ListKind,
        key: str | int,
        k: int | None = None,
        exclude: Iterable[str | int] = (),
        **options: Unpack[UserPageOptions],
    ) -> Recommendations:
        """Return a page of the list that `kind` and `key` name, as in `ListRequest`. See `get`."""
        plan = PagePlan(kind, key, k, exclude, **options)
        if plan.needs_stored_list:
            plan.add_stored_list(self._read_stored_list(kind, key))
        if plan.query:
            plan.add_answer(self._send_query(plan.query))
        return plan.page

    def _read_stored_list(self, kind: ListKind, key: str | int) -> Recommendations:
        payload = self._read_payload(format_stored_key(self.keys, kind, key))
        is_fallback = not payload and kind != "named"
        return decode_list(self._read_payload(self.keys.default) if is_fallback else payload, is_fallback)

    @abstractmethod
    def _read_payload(self, key: str) -> bytes | None:
        """Return the list that is stored at `key`, or None if there is none."""

    @abstractmethod
    def _send_query(self, request: ListRequest) -> Recommendations:
        """Return a consumer's answer to `request`, or raise `UnavailableError`."""

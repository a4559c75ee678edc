"""Divides a page between the stored list and a query to a consumer."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypedDict, cast

from ..queries.list_request import MAX_EXCLUDED_ITEMS, ListKind, ListRequest
from .key_schema import Recommendations
from .stored_lists import PARALLEL_FIELDS, decode_list, filter_list, to_strings


class PageOptions(TypedDict, total=False):
    """The keyword arguments that every list takes. See `ListReader.get`."""

    offset: int | None
    filter: Iterable[str]


class UserPageOptions(PageOptions, total=False):
    """The keyword arguments that a user's list takes. See `ListReader.get`."""

    seed: Iterable[str | int]
    candidate: Iterable[str | int] | None


class PagePlan:
    """The steps of one lookup: `add_stored_list` if `needs_stored_list`, and then `add_answer` if there is a `query`.

    An unfiltered ranking is the stored list, followed by the live ranking of all other items. So later pages never
    repeat an item of the first, even if the stored list is older than the model or comes from another replica.

    The arguments are those of `ListRequest`, except that an empty `candidate` gives an empty list, and that without
    an `offset` the stored list is not extended.

    Raises:
        InvalidRequestError: A value is malformed or exceeds a limit.
    """

    def __init__(
        self,
        kind: ListKind,
        key: str | int,
        k: int | None,
        exclude: Iterable[str | int],
        *,
        offset: int | None = None,
        filter: Iterable[str] = (),
        seed: Iterable[str | int] = (),
        candidate: Iterable[str | int] | None = None,
    ) -> None:
        self._request = request = ListRequest(
            kind, str(key), k, offset or 0, *map(to_strings, (exclude, filter, seed, candidate or ()))
        )
        self._can_extend = offset is not None
        is_empty = candidate is not None and not request.candidate
        self.needs_stored_list = not (request.filter or request.seed or candidate is not None)
        self.query = None if self.needs_stored_list or is_empty else request
        """What a consumer must answer to complete the page."""
        self.page = decode_list(None, is_fallback=False)

    def add_stored_list(self, stored_list: Recommendations) -> None:
        request, stored_items = self._request, stored_list["items"].copy()
        excluded_items = {*request.exclude, request.key} if request.kind == "similar" else set(request.exclude)
        k = request.k or len(stored_items)
        self.page = filter_list(stored_list, k, excluded_items, request.offset)
        missing_count = k - len(self.page["items"])
        if not self._can_extend or (stored_items and not missing_count):
            return
        exclude = list({*stored_items, *request.exclude})
        if stored_items and len(exclude) <= MAX_EXCLUDED_ITEMS:
            offset = max(request.offset - len(set(stored_items) - excluded_items), 0)
            self.query = replace(request, k=missing_count, offset=offset, exclude=exclude)
        else:
            self.query, self.page = request, filter_list(self.page, 0)

    def add_answer(self, answer: Recommendations) -> None:
        """Append the items of `answer`, the consumer's list for `query`."""
        if not (stored_count := len(self.page["items"])):
            self.page = answer
            return
        head, tail = cast("dict[str, Any]", self.page), cast("dict[str, Any]", answer)
        for field in PARALLEL_FIELDS:
            if field in head or field in tail:
                head[field] = head.get(field, [None] * stored_count) + tail.get(field, [None] * len(answer["items"]))

"""A request for one page of a list, with external ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from ..errors import ThawrecError
from ..events.limits import MAX_ID_CHARS
from .item_filter import CATEGORY_ATTRIBUTE, ItemFilter, parse_filter

type ListKind = Literal["user", "similar", "named"]

LIST_NAMES = "trending", "popular", "new"
CATEGORY_LIST_PREFIX = f"{CATEGORY_ATTRIBUTE}:"

MAX_K = 1_000
MAX_OFFSET = 1_000
MAX_EXCLUDED_ITEMS = 1_000
MAX_SEED_ITEMS = 50
MAX_CANDIDATE_ITEMS = 1_000

_LIST_KINDS = get_args(ListKind.__value__)


class InvalidRequestError(ThawrecError, ValueError):
    """The value of `parameter` in a `ListRequest` is malformed or exceeds a limit."""

    def __init__(self, parameter: str, reason: str) -> None:
        super().__init__(f"{parameter}: {reason}")
        self.parameter, self.reason = parameter, reason


@dataclass(slots=True)
class ListRequest:
    """A validated request. Its fields are JSON values, except for `item_filter`.

    Attributes:
        kind: A user's list, the items that are similar to an item, or a named list.
        key: The user id, the item id, or the name: one of `LIST_NAMES` or `category:<path>`. An empty user id
            is an unknown user.
        k: The page length. By default it is the number of `candidate` items, or else `top_k`.
        offset: The number of items that precede the page.
        exclude: Item ids to leave out of the ranking, before `offset` applies.
        filter: Filter terms. They apply in addition to the user's stored filter.
        seed: Item ids to treat as just liked, oldest first. Only a user's list takes them.
        candidate: If not empty, the only item ids to rank. Only a user's list takes them.
        item_filter: The parsed `filter`, and the category of a category list.

    Raises:
        InvalidRequestError: A value is malformed or exceeds a limit.
    """

    kind: ListKind
    key: str
    k: int | None = None
    offset: int = 0
    exclude: Sequence[str] = ()
    filter: Sequence[str] = ()
    seed: Sequence[str] = ()
    candidate: Sequence[str] = ()
    item_filter: ItemFilter = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.kind not in _LIST_KINDS:
            raise InvalidRequestError("kind", f"must be one of {', '.join(_LIST_KINDS)}, got {self.kind!r}")
        if self.k is not None:
            _validate_integer("k", self.k, 1, MAX_K)
        _validate_integer("offset", self.offset, 0, MAX_OFFSET)
        validate_ids("exclude", self.exclude, MAX_EXCLUDED_ITEMS)
        for parameter, ids, max_count in (
            ("seed", self.seed, MAX_SEED_ITEMS),
            ("candidate", self.candidate, MAX_CANDIDATE_ITEMS),
        ):
            validate_ids(parameter, ids, max_count)
            if ids and self.kind != "user":
                raise InvalidRequestError(parameter, "only a user's list takes this parameter")
        self.item_filter = _parse_terms("filter", self.filter)
        if self.kind == "user":
            validate_ids("user", (self.key,) if self.key != "" else (), 1)
        elif self.kind == "similar":
            validate_ids("item", (self.key,), 1)
        elif isinstance(self.key, str) and self.key.startswith(CATEGORY_LIST_PREFIX):
            self.item_filter = self.item_filter.intersect(_parse_terms("name", (self.key,)))
        elif self.key not in LIST_NAMES:
            expected = f"{', '.join(LIST_NAMES)} or {CATEGORY_LIST_PREFIX}<path>"
            raise InvalidRequestError("name", f"must be {expected}, got {str(self.key)[:80]!r}")


def _validate_integer(parameter: str, value: object, min_value: int, max_value: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not min_value <= value <= max_value:
        raise InvalidRequestError(parameter, f"must be an integer from {min_value} to {max_value}, got {value!r}")


def _validate_strings(parameter: str, values: Sequence[object]) -> None:
    if not isinstance(values, list | tuple):
        raise InvalidRequestError(parameter, f"must be a list of strings, got {type(values).__name__}")
    for value in values:
        if not isinstance(value, str):
            raise InvalidRequestError(parameter, f"must be a string, got {type(value).__name__}")
        if not value.isascii() and value.encode(errors="replace").decode() != value:
            raise InvalidRequestError(parameter, "must not contain an unpaired surrogate")


def validate_ids(parameter: str, ids: Sequence[str], max_count: int) -> None:
    """Raise `InvalidRequestError` for `parameter` unless `ids` is a list of at most `max_count` valid ids."""
    _validate_strings(parameter, ids)
    if len(ids) > max_count:
        raise InvalidRequestError(parameter, f"must have at most {max_count} ids, got {len(ids)}")
    for external_id in ids:
        if not 1 <= len(external_id) <= MAX_ID_CHARS:
            raise InvalidRequestError(parameter, f"an id has 1 to {MAX_ID_CHARS} characters, got {len(external_id)}")


def _parse_terms(parameter: str, terms: Sequence[str]) -> ItemFilter:
    _validate_strings(parameter, terms)
    try:
        return parse_filter(terms)
    except ValueError as error:
        raise InvalidRequestError(parameter, str(error)) from None

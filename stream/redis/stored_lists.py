"""Finds, decodes and filters stored lists. It performs no I/O, so `Reader` and `AsyncReader` share it."""

from collections.abc import Iterable
from typing import Any, cast

import orjson

from ..queries.item_filter import CATEGORY_ATTRIBUTE, normalize_term
from ..queries.list_request import CATEGORY_LIST_PREFIX, ListKind
from .key_schema import LIST_PATTERN, KeySchema, Recommendations

PARALLEL_FIELDS = "items", "scores", "reasons", "because"
"""The fields with one element per item. A list may lack `because`."""

_EMPTY_LIST = b'{"items":[],"scores":[],"reasons":[],"model":0,"as_of":null,"at":null}'


def format_stored_key(keys: KeySchema, kind: ListKind, key: str | int) -> str:
    """Return the Redis key of the list that `kind` and `key` name, as in `ListRequest`."""
    if kind == "user":
        return keys.format_user_key(key)
    if kind == "similar":
        return keys.format_list_key("item", key)
    if (path := str(key).removeprefix(CATEGORY_LIST_PREFIX)) != key:
        return keys.format_list_key("category", normalize_term(CATEGORY_ATTRIBUTE, path).value)
    return keys.format_list_key("list", key)


def discard_foreign_value(payload: bytes | None) -> bytes | None:
    """Return `payload` if it is a list, else None. A lookup of "42:cart" must not expose another application's key."""
    return payload if payload and LIST_PATTERN.match(payload) else None


def decode_list(payload: bytes | None, is_fallback: bool) -> Recommendations:
    """Parse a stored list and set its `fallback` field. A `payload` of None, for an absent key, gives an empty list."""
    recommendations = orjson.loads(payload or _EMPTY_LIST)
    recommendations["fallback"] = is_fallback
    return recommendations


def filter_list(
    recommendations: Recommendations, k: int | None, exclude: Iterable[str | int] = (), offset: int = 0
) -> Recommendations:
    """Keep `k` of the items that are not in `exclude`. Modify `recommendations` in place, and return it.

    Args:
        recommendations: The result of `decode_list`.
        k: The maximum item count, or None for no limit.
        exclude: Item ids. A single string is one id.
        offset: The number of items to skip after the exclusion.

    Raises:
        ValueError: `k` is negative.
    """
    if k is not None and k < 0:
        raise ValueError(f"k must not be negative, got {k}")
    columns = cast("dict[str, Any]", recommendations)
    if exclude or offset:
        excluded_items = set(to_strings(exclude))
        ranks = [rank for rank, item in enumerate(columns["items"]) if item not in excluded_items][offset:][:k]
        for field in PARALLEL_FIELDS:
            if column := columns.get(field):
                columns[field] = [column[rank] for rank in ranks]
    elif k is not None:
        for field in PARALLEL_FIELDS:
            if column := columns.get(field):
                del column[k:]
    return recommendations


def to_strings(values: Iterable[str | int]) -> list[str]:
    """Convert ids or filter terms to a list of strings. A single string is one value."""
    return [values] if isinstance(values, str) else list(map(str, values))

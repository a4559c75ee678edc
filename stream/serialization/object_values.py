"""Extraction of columns of raw values from decoded JSON objects."""

import math
from collections.abc import Iterable
from itertools import repeat
from typing import Any

from ..events.field_mapping import ATTRIBUTE_PREFIX
from ..events.limits import MAX_LABEL_CHARS
from .source_resolver import JsonPath, ResolvedSources

type JsonObject = dict[str, Any]


def get_values(objects: list[JsonObject], path: JsonPath) -> list[Any]:
    """Return each object's value at `path`, or None. A decimal step may index a list."""
    values = list(map(dict.get, objects, repeat(path[0])))
    for step in path[1:]:
        values = [value.get(step) if type(value) is dict else _get_element(value, step) for value in values]
    return values


def _get_element(value: Any, step: str) -> Any:
    return value[int(step)] if type(value) is list and step.isdecimal() and int(step) < len(value) else None


def get_first_values(objects: list[JsonObject], keys: list[str], *, skips_null: bool) -> list[Any]:
    """Return each object's value under the first of `keys` that it has. The time is linear in the objects' size."""
    if len(keys) == 1:
        return get_values(objects, (keys[0],))
    ranks = {key: rank for rank, key in enumerate(keys)}
    skipped_values = (None, "") if skips_null else ()
    candidates = (
        ((ranks[key], value) for key, value in event.items() if key in ranks and value not in skipped_values)
        for event in objects
    )
    return [min(ranked_values, default=(0, None))[1] for ranked_values in candidates]


def coalesce_columns(columns: Iterable[list[Any]]) -> list[Any]:
    """Return each row's first value that is neither null nor empty text. Stop reading `columns` once all have one."""
    result: list[Any] = []
    for column in columns:
        if result:
            pairs = zip(result, column, strict=True)
            column = [new if new is not None and old in (None, "") else old for old, new in pairs]
        result = column
        if all(result):
            break
    return result


def merge_attributes(objects: list[JsonObject], values: list[Any] | None, sources: ResolvedSources) -> list[Any] | None:
    """Add the individually mapped attributes and those under `sources.attribute_keys` to the raw `values`."""
    mapped_paths = {name: paths for name, paths in sources.paths.items() if name.startswith(ATTRIBUTE_PREFIX)}
    if not mapped_paths and not sources.attribute_keys:
        return values
    merged = [
        {key: value for key, value in event.items() if key in sources.attribute_keys and _is_label(value)} or None
        if attributes is None
        else attributes
        for event, attributes in zip(objects, values or repeat(None), strict=False)
    ]
    for name, paths in mapped_paths.items():
        for row, value in enumerate(coalesce_columns(get_values(objects, path) for path in paths)):
            if value is not None and isinstance(attributes := merged[row] or {}, dict):
                merged[row] = attributes | {name.removeprefix(ATTRIBUTE_PREFIX): value}
    return merged


def _is_label(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, str | int) and len(str(value)) <= MAX_LABEL_CHARS

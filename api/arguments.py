"""Converts the arguments of a query, which may have the types of NumPy and pandas, to JSON values."""

from collections.abc import Iterable
from typing import Any, cast
from uuid import UUID

import numpy as np

from ..stream.queries.list_request import InvalidRequestError

type Id = str | int


def to_request_fields(
    k: int | None,
    exclude: Iterable[Id],
    *,
    offset: int | None = None,
    filter: Iterable[str] = (),
    seed: Iterable[Id] = (),
    candidate: Iterable[Id] | None = None,
) -> dict[str, Any]:
    """Return the arguments of `ListRequest`, converted from the types of NumPy and pandas."""
    sequences = {"exclude": exclude, "filter": filter, "seed": seed, "candidate": candidate}
    fields: dict[str, Any] = {name: to_ids(name, values) for name, values in sequences.items()}
    for name, value in (("k", k), ("offset", offset or 0)):
        fields[name] = value.item() if isinstance(value, np.integer) else value
    return fields


def to_ids(parameter: str, values: Iterable[Id] | Id | None) -> list[str]:
    """A single id counts as a list of one."""
    if values is None:
        return []
    is_single = isinstance(values, str) or not isinstance(values, Iterable)
    return [to_id(parameter, value) for value in ([values] if is_single else cast("Iterable[Id]", values))]


def to_id(parameter: str, value: object) -> str:
    """Return the id that `value` has in a table. `DataFrame.iterrows` turns 12 into 12.0 next to a float column."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, str | int | np.integer | UUID) and not isinstance(value, bool):
        return str(value)
    raise InvalidRequestError(parameter, f"must be a string or an integer, got {type(value).__name__}")

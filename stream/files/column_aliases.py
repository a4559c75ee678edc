"""Matching of a file's column names, or JSON keys, to event fields."""

import re
from collections.abc import Sequence

from ..errors import ThawrecError
from ..events.event_types import EVENT_SPECS, normalize_name
from ..events.field_mapping import NO_SOURCE
from ..events.text_values import NULL_VALUES
from ..settings import EventType
from .settings import FileSettings

type FieldColumns = dict[str, list[int]]
"""The column indices of each field. In each row, the first column that is not null is used."""

_COUNT_NAME = re.compile(r"(play|listen|view)(s|count)|count|weight|hours|playtime|quantity")
_CREATION_TIME_NAME = re.compile(r"(creat|rat|add)(ed|ion|e)(at|on|date|time)?|date(created|added)")
_OWN_RATING_NAME = re.compile(r"(my|your|own|user|personal)(rating|score|stars)")
_AVERAGE_VALUE = re.compile(r"[0-9]+[.,](?!5?0*$)[0-9]+")  # neither a whole nor a half star


def find_column(source: str, names: Sequence[str]) -> int | None:
    """Return the index of the column that `source` refers to, by its name or by its number from 1."""
    for candidates, name in (names, source), (list(map(normalize_name, names)), normalize_name(source)):
        if name and name in candidates:
            return candidates.index(name)
    return int(source) - 1 if source.isdecimal() and 0 < int(source) <= len(names) else None


def match_mapped_columns(event_type: EventType, names: Sequence[str], settings: FileSettings) -> FieldColumns:
    """Return the columns among `names` that `--map` refers to."""
    columns: FieldColumns = {}
    for field_name, sources in settings.mapping.sources.get(event_type, {}).items():
        for source in sources:
            if source != NO_SOURCE and (index := find_column(source, names)) is not None:
                columns.setdefault(field_name, []).append(index)
    return columns


def match_columns(event_type: EventType, names: Sequence[str], settings: FileSettings) -> FieldColumns:
    """Return the columns of each field: those mapped to it, or else the one with its best alias."""
    spec, mapped_fields = EVENT_SPECS[event_type], settings.mapping.sources.get(event_type, {})
    columns = match_mapped_columns(event_type, names, settings)
    used_indices = {index for indices in columns.values() for index in indices}
    free_names = {index: normalize_name(name) for index, name in enumerate(names) if index not in used_indices}
    matches = [(*match, index) for index in free_names if (match := spec.match_alias(names[index]))]
    if settings.play_counts and event_type == "ratings":
        matches += [(-1, "rating", index) for index, name in free_names.items() if _COUNT_NAME.fullmatch(name)]
    for _, field_name, index in sorted(matches):
        if field_name not in mapped_fields:
            columns.setdefault(field_name, [index])
    if "ts" in columns and "ts" not in mapped_fields:  # a row that was never updated may have only a creation time
        creation_indices = (index for index, name in free_names.items() if _CREATION_TIME_NAME.fullmatch(name))
        columns["ts"] += [index for index in creation_indices if index not in columns["ts"]][:1]
    return {name: columns[name] for name in spec.fields | columns if name in columns}


def check_rating_column(
    event_type: EventType, sample: dict[str, list[str]], settings: FileSettings, location: str
) -> None:
    """Raise `ThawrecError` if several columns could be the rating, such as the user's own and the item's average.

    A column named `rating` is preferred, unless its values look like averages or another is named as the user's own.

    Args:
        event_type: The type of the file's events.
        sample: The first values of each column, by its name.
        settings: `--map` or `--play-counts` settles the choice.
        location: The file and line for the error message.
    """
    if event_type != "ratings" or settings.play_counts or "rating" in settings.mapping.sources.get(event_type, {}):
        return
    spec = EVENT_SPECS[event_type]
    names = [name for name in sample if (match := spec.match_alias(name)) and match.field_name == "rating"]
    names = [name for name in names if _has_numbers(sample[name])]
    normalized_names = list(map(normalize_name, names))
    has_preferred_column = (
        "rating" in normalized_names
        and not any(map(_OWN_RATING_NAME.fullmatch, normalized_names))
        and not any(map(_AVERAGE_VALUE.fullmatch, sample[names[normalized_names.index("rating")]]))
    )
    if len(names) > 1 and not has_preferred_column:
        flags = " or ".join(f"--map {event_type}.rating={name}" for name in names)
        raise ThawrecError(
            f"{location}: cannot tell which column is the user's rating: {' or '.join(map(repr, names))}. Give {flags}"
        )


def _has_numbers(values: list[str]) -> bool:
    values = [value for value in values if value.lower() not in NULL_VALUES]
    return not values or any(re.fullmatch(r"[-+]?[0-9.,]+", value) for value in values)

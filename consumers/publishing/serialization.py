"""Converts ranked lists and indices to the JSON objects and ids that readers get."""

from collections.abc import Iterator
from time import time
from typing import Any

import numpy as np

from ...models.numeric.arrays import IndexArray, TimestampArray
from ...models.ranking.ranked_lists import NO_CAUSE, UNKNOWN_USER, RankedLists
from ...models.ranking.reasons import REASON_CODES
from ..processing.engine import RecommenderEngine

_REASON_CODES = np.array(REASON_CODES, object)


def serialize_lists(
    engine: RecommenderEngine,
    lists: RankedLists,
    event_times: TimestampArray | None = None,
    *,
    has_users: bool = True,
) -> Iterator[dict[str, Any]]:
    """Yield the JSON object of each list. `as_of` is from `event_times`, by default `get_last_event_times`.

    A list has the field `because` only if one of its items has a cause, and `variant` only for a known user in an
    experiment. `has_users` is whether `lists.users` holds users, and not the indices of other lists.
    """
    if event_times is None:
        event_times = get_last_event_times(engine, lists)
    get_item_id = engine.store.items.ids.__getitem__
    model_version, now = engine.counters.rebuild_count, round(time(), 3)
    cause_ids = _get_cause_ids(engine, lists.causes)
    assigner = engine.variant_assigner if has_users else None
    variants = assigner.get_variant_names(lists.users) if assigner else [None] * len(lists.users)
    for size, items, scores, reasons, event_time_seconds, causes, variant in zip(
        lists.size.tolist(),
        lists.items.tolist(),
        lists.scores.astype(np.float64).round(5).tolist(),
        _REASON_CODES[lists.reasons].tolist(),
        (event_times / 1000).tolist(),
        cause_ids,
        variants,
        strict=True,
    ):
        if size < len(items):
            del items[size:], scores[size:], reasons[size:]
        document = {
            "items": list(map(get_item_id, items)),
            "scores": scores,
            "reasons": reasons,
            "model": model_version,
            "as_of": event_time_seconds,
            "at": now,
        }
        if causes:
            del causes[size:]
            document["because"] = causes
        if variant:
            document["variant"] = variant
        yield document


def _get_cause_ids(engine: RecommenderEngine, causes: IndexArray) -> list[list[str | None] | None]:
    """Return the id of each of `causes` or None, with None in place of a row that has no cause."""
    has_cause = causes != NO_CAUSE
    rows: list[list[str | None] | None] = [None] * len(causes)
    if len(row_indices := np.flatnonzero(has_cause.any(axis=1))):
        ids = np.empty(causes.shape, object)
        ids[has_cause] = list(map(engine.store.items.ids.__getitem__, causes[has_cause].tolist()))
        for index, row in zip(row_indices.tolist(), ids[row_indices].tolist(), strict=True):
            rows[index] = row
    return rows


def get_last_event_times(engine: RecommenderEngine, lists: RankedLists) -> TimestampArray:
    """Return the time of the newest event of each list's user in milliseconds, or 0 for `UNKNOWN_USER`."""
    event_times, is_known = np.zeros(len(lists.users), np.int64), lists.users != UNKNOWN_USER
    event_times[is_known] = engine.store.last_event_time[lists.users[is_known]]
    return event_times


def get_item_title(engine: RecommenderEngine, item: int) -> str | None:
    return (engine.store.item_profiles.get(item) or {}).get("title")

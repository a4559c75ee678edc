"""Builders that turn parsed columns into the columns of an `EventBatch`. Topics, files and `Producer` all use them.

The imports are lazy because `--help` loads the event type table, which refers to these functions.
"""

import shlex
from collections.abc import Callable, Sequence
from itertools import compress

lazy import numpy as np
lazy from numpy.typing import NDArray

from ..setting_types import MAX_RATING
from .interaction_types import DEFAULT_INTERACTION_TYPE, RATING_TYPES, normalize_interaction_type
from .limits import MAX_FUTURE_MS, MAX_MAGNITUDE
from .timestamps import get_time_ms, to_milliseconds
lazy from .batch import (
    AliasColumns,
    AvailabilityColumns,
    EventBatch,
    FilterColumns,
    InteractionColumns,
    LinkColumns,
    ProfileEvent,
    RatingColumns,
)
lazy from .builder_inputs import BuildContext, ParsedColumns
lazy from .id_columns import DictionaryIdColumn, compare_ids
lazy from .text_columns import encode_texts
lazy from .validation import BoolArray, ColumnValidator, FloatArray

type ColumnBuilder = Callable[[ParsedColumns, BuildContext], EventBatch]

UNKNOWN_TYPE_CODE = "unknown_type"
_MAX_QUOTED_TYPES = 10
_MAX_QUOTED_TYPE_CHARS = 64


def resolve_timestamps(
    columns: ParsedColumns, validator: ColumnValidator, default_ts: NDArray[np.int64] | int, is_deleted: BoolArray
) -> tuple[NDArray[np.int64], BoolArray]:
    """Combine the fields `ts`, `deleted` and `deleted_at`, which every event type has.

    Args:
        columns: The parsed events.
        validator: Receives the rows whose timestamp is out of range.
        default_ts: The timestamp in milliseconds of events that have none.
        is_deleted: The events that are deletions whatever their fields say.

    Returns:
        Each event's timestamp in milliseconds, and whether it is a deletion.
    """
    epochs, deleted = columns.get_float_column("ts"), columns.get_float_column("deleted")
    is_deleted = is_deleted | (deleted == 1)
    if columns.has_column("deleted_at"):
        deletion_epochs = columns.get_float_column("deleted_at")
        deleted_at_ms = to_milliseconds(deletion_epochs)
        # Databases mark a live row with zero or with a date in the far future.
        is_soft_deleted = (deleted_at_ms > 0) & (deleted_at_ms <= get_time_ms() + MAX_FUTURE_MS) & (deleted != 0)
        epochs = np.where(is_soft_deleted & ~(to_milliseconds(epochs) > deleted_at_ms), deletion_epochs, epochs)
        is_deleted |= is_soft_deleted
    return validator.validate_timestamps(epochs, default_ts), is_deleted


def build_ratings(columns: ParsedColumns, context: BuildContext) -> EventBatch:
    """Build the valid ratings. A rating takes precedence over `seen`, and `deleted` over both."""
    validator, is_deleted = context.validator, context.is_deleted
    values = np.where(is_deleted, np.nan, columns.get_float_column("rating"))
    if np.count_nonzero(is_missing := np.isnan(values) & ~is_deleted):
        validator.reject(is_missing & (columns.get_float_column("seen") != 1), "missing_field", "rating: is missing")
    validator.validate_rating_range(values, context.scale or (-MAX_RATING, MAX_RATING))
    users, items = columns.get_id_column("user"), columns.get_id_column("item")
    ratings = RatingColumns(users, items, _to_float32(values, validator), context.ts, is_deleted)
    return EventBatch(ratings=_select_rows(ratings, validator.is_valid))


def build_interactions(columns: ParsedColumns, context: BuildContext) -> EventBatch:
    """Build the valid interactions, and a rating from each event of `RATING_TYPES`. An ignored type is dropped."""
    validator, weights, is_deleted = context.validator, context.mapping.interaction_weights, context.is_deleted
    types = _read_interaction_types(columns, len(context.ts))
    _reject_unknown_types(types, context)
    has_weight = np.array([weights.get(name) is not None for name in types.names], bool)[types.codes]
    is_rating = np.array([name in RATING_TYPES and name not in weights for name in types.names], bool)[types.codes]
    users, items, batch = columns.get_id_column("user"), columns.get_id_column("item"), EventBatch()
    if is_rating.any():
        values = np.where(is_rating & ~is_deleted, columns.get_float_column("rating"), np.nan)
        is_missing = is_rating & ~is_deleted & np.isnan(values)
        validator.reject(is_missing, "missing_field", "rating: is missing or not a number, but the type is a rating")
        validator.validate_rating_range(values, context.scale or (-MAX_RATING, MAX_RATING))
        ratings = RatingColumns(users, items, _to_float32(values, validator), context.ts, is_deleted)
        batch.ratings = _select_rows(ratings, is_rating & validator.is_valid)
    interactions = InteractionColumns(users, items, types, context.ts, is_deleted)
    batch.interactions = _select_rows(interactions, has_weight & validator.is_valid)
    batch.source_masks = {"interactions": has_weight[validator.is_valid], "ratings": is_rating[validator.is_valid]}
    return batch


def build_links(columns: ParsedColumns, context: BuildContext) -> EventBatch:
    """Build the valid links. The default weight is 1."""
    validator, weights = context.validator, columns.get_float_column("weight")
    weights = np.where(context.is_deleted, np.nan, np.where(np.isnan(weights), 1.0, weights))
    validator.reject(
        (weights < 0) | (weights > MAX_MAGNITUDE), "bad_field", f"weight: is outside 0 to {MAX_MAGNITUDE:g}"
    )
    users, friends = columns.get_id_column("user"), columns.get_id_column("friend")
    validator.reject(compare_ids(users, friends), "self_link", "friend: is the same as user")
    mutual = columns.get_float_column("mutual")
    is_mutual = mutual == 1 if context.mapping.directed else mutual != 0
    links = LinkColumns(users, friends, _to_float32(weights, validator), context.ts, is_mutual)
    return EventBatch(links=_select_rows(links, validator.is_valid))


def build_users(columns: ParsedColumns, context: BuildContext) -> EventBatch:
    """Build the valid profiles, erasures, aliases and filters."""
    is_valid, batch = context.validator.is_valid, EventBatch()
    has_alias, has_filter = np.zeros((2, len(is_valid)), bool)
    if columns.has_column("alias"):
        users, aliases = columns.get_id_column("user"), columns.get_text_column("alias")
        has_alias = (aliases.names != "")[aliases.codes] & is_valid
        is_other_id = ~compare_ids(users, aliases)
        batch.aliases = _select_rows(AliasColumns(users, aliases, context.ts), has_alias & is_other_id)
    if columns.has_column("filter"):
        filters = columns.get_text_column("filter")
        has_filter = (filters.names != "")[filters.codes] & is_valid
        batch.filters = _select_rows(FilterColumns(columns.get_id_column("user"), filters, context.ts), has_filter)
    batch.users, batch.source_masks["users"] = _select_profiles(columns, context, has_alias | has_filter)
    return batch


def build_items(columns: ParsedColumns, context: BuildContext) -> EventBatch:
    """Build the valid profiles, withdrawals and changes of availability."""
    values, batch = columns.get_float_column("available"), EventBatch()
    if (has_value := ~np.isnan(values) & context.validator.is_valid).any():
        availability = AvailabilityColumns(columns.get_id_column("item"), values == 1, context.ts)
        batch.availability = _select_rows(availability, has_value)
    batch.items, batch.source_masks["items"] = _select_profiles(columns, context, has_value)
    return batch


def _select_profiles(
    columns: ParsedColumns, context: BuildContext, has_separate_field: BoolArray
) -> tuple[Sequence[ProfileEvent], BoolArray]:
    """Return the profiles, and a mask of the valid rows that have one.

    An event that has only its id and fields that are stored separately leaves the profile as it is.
    """
    is_valid = context.validator.is_valid
    profiles, has_profile = (
        columns.get_profiles(context.ts, context.is_deleted, is_valid),
        ~has_separate_field[is_valid],
    )
    if has_profile.all():
        return profiles, has_profile
    has_profile |= np.array([event.fields != {} for event in profiles], bool)
    return list(compress(profiles, has_profile.tolist())), has_profile


def _read_interaction_types(columns: ParsedColumns, row_count: int) -> DictionaryIdColumn:
    """Return the normalized type of each event."""
    if not columns.has_column("type"):
        return DictionaryIdColumn(np.array([DEFAULT_INTERACTION_TYPE], object), np.zeros(row_count, np.int32))
    types = columns.get_text_column("type")
    names = (normalize_interaction_type(name) or DEFAULT_INTERACTION_TYPE for name in types.names)
    return encode_texts(names)[types.codes]


def _reject_unknown_types(types: DictionaryIdColumn, context: BuildContext) -> None:
    known_types = RATING_TYPES.union(context.mapping.interaction_weights)
    if not (unknown_codes := [code for code, name in enumerate(types.names) if name not in known_types]):
        return
    for code in unknown_codes[: _MAX_QUOTED_TYPES if context.may_quote_values else 0]:
        name = types.names[code][:_MAX_QUOTED_TYPE_CHARS]
        reason = f"type: {name!r} is unknown; {_format_type_remedy(shlex.quote(name))}"
        context.validator.reject(types.codes == code, UNKNOWN_TYPE_CODE, reason)
    is_unknown = np.isin(types.codes, unknown_codes) & context.validator.is_valid
    context.validator.reject(is_unknown, UNKNOWN_TYPE_CODE, f"type: is unknown; {_format_type_remedy('TYPE')}")


def _format_type_remedy(name: str) -> str:
    return f"add it with --interaction-type {name}=WEIGHT, or skip it with --interaction-type {name}=ignore"


def _to_float32(values: FloatArray, validator: ColumnValidator) -> NDArray[np.float32]:
    if validator.failures:
        values = np.where(validator.is_valid, values, 0)  # a rejected value may overflow float32
    return values.astype(np.float32)


def _select_rows[C: (RatingColumns, InteractionColumns, LinkColumns, AliasColumns, FilterColumns, AvailabilityColumns)](
    columns: C, mask: BoolArray
) -> C | None:
    return (columns if mask.all() else columns.take(np.flatnonzero(mask))) or None

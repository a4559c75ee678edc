"""The rating scale of a file, and the conversion of play counts and unrated rows to ratings."""

from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from ..errors import ThawrecError
from ..events.batch import RatingColumns
from ..events.id_columns import DictionaryIdColumn
from ..events.validation import BoolArray, ColumnValidator
from ..setting_types import DEFAULT_SCALE, MAX_RATING
from .load_report import INTERACTIONS_HINT, LineNumbers, LoadReport
from .settings import FileSettings

type Scale = tuple[float, float]

_COMMON_SCALE_MAXIMA = 5, 10, 100
_TAIL_FRACTION = 0.05
_MAX_DISTINCT_OUTLIERS = 20
_UNRATED_SCALE_FRACTION = 0.75
"""Where an unrated row lies on the scale: the middle one of the three ratings that play counts become."""


def apply_rating_scale(
    ratings: RatingColumns, line_numbers: LineNumbers, settings: FileSettings, report: LoadReport
) -> tuple[RatingColumns, Scale]:
    """Return the `ratings` that are within the scale, with counts and unrated rows converted, and that scale.

    Raises:
        ThawrecError: No scale is given, and the values fit no common one or may include a code for "unrated".
    """
    is_unrated = ratings.value == np.float32(np.nan if settings.unrated is None else settings.unrated)
    values = np.where(is_unrated, np.nan, ratings.value)
    scale = settings.scale or (
        DEFAULT_SCALE if settings.play_counts else _infer_checked_scale(values, line_numbers, report)
    )
    validator = ColumnValidator(len(ratings))
    validator.validate_rating_range(values, (0, MAX_RATING) if settings.play_counts else scale)
    if validator.failures:
        report.reject_invalid_rows(validator, line_numbers)
        report.accepted_count -= int(np.count_nonzero(~validator.is_valid))
        ratings, is_unrated = ratings.take(validator.is_valid), is_unrated[validator.is_valid]
    if settings.play_counts:
        counts = replace(ratings, value=np.where(is_unrated, np.float32(1), ratings.value))
        return _rank_counts(_sum_counts(counts), scale), scale
    return _impute_unrated(ratings, is_unrated, scale, report) if is_unrated.any() else ratings, scale


def _infer_checked_scale(ratings: NDArray[np.float32], line_numbers: LineNumbers, report: LoadReport) -> Scale:
    values, counts = np.unique(ratings[~np.isnan(ratings)], return_counts=True)
    if (scale := _infer_scale(values, counts)) is None:
        row = int(np.nanargmax(ratings))
        raise ThawrecError(
            f"{report.format_location(line_numbers[row])}: ratings that reach {ratings[row]:g} fit no usual scale. "
            "Give --scale LOW HIGH"
            + (f", or --play-counts if they are counts. {INTERACTIONS_HINT}" if report.event_type == "ratings" else "")
        )
    if (code := _find_unrated_code(values, counts, scale)) is not None:
        rows, source = np.flatnonzero(ratings == code), report.sources.get("rating", "rating")
        raise ThawrecError(
            f"{report.format_location(line_numbers[rows[0]])}: is {code:g} a rating? {len(rows):,} rows have it, and "
            f"it may mean 'unrated'. Give --unrated={code:g} if the user had the item but did not rate it, "
            f"--scale {scale[0]:g} {scale[1]:g} if it is a rating, or "
            f"--deleted-if {report.event_type}.{source.removeprefix('column ')}={code:g} if such a row means nothing"
        )
    return scale


def _infer_scale(values: NDArray[np.float32], counts: NDArray[np.intp]) -> Scale | None:
    """Return the range of the sorted distinct `values` without outliers, or None if they look like play counts.

    The central 90% of the ratings select the smallest common scale that holds them. Any value beyond it, such as a 55
    or a -1 among stars, is an outlier.
    """
    if not len(values):
        return DEFAULT_SCALE
    total_count = int(counts.sum())
    tail_count = int(total_count * _TAIL_FRACTION + 0.5)
    central_low, central_high = values[np.searchsorted(counts.cumsum(), [tail_count + 1, total_count - tail_count])]
    maximum = next((maximum for maximum in _COMMON_SCALE_MAXIMA if max(central_high, -central_low) <= maximum), None)
    if maximum is None:
        return None
    minimum = -maximum if central_low < 0 else -1 if central_high <= 1 else 0
    inliers = values[(values >= minimum) & (values <= maximum)]
    if len(values) - len(inliers) > _MAX_DISTINCT_OUTLIERS:
        return None
    low, high = float(str(inliers[0])), max(float(str(inliers[-1])), 0.0)  # `str` undoes float32's 4.900000095
    low = min(low, 1.0 if high > 1 else 0.0)  # a file of only fours and fives has no dislikes
    return low, high if high > low else 1.0


def _find_unrated_code(values: NDArray[np.float32], counts: NDArray[np.intp], scale: Scale) -> float | None:
    """Return an end of `scale` that is a common code for "unrated" and does not fit the distribution of the rest."""
    low, high = scale
    if high == 99 and not np.any((values > 10) & (values < high)):
        return high
    if low not in (0, -1) or high < 3:
        return None
    if low == -1:
        return low
    zero_count = int(counts[values == 0].sum())
    next_count = int(counts[(values > 0) & (values <= max(1, high / 10))].sum())
    is_spike = zero_count > 1.2 * next_count and zero_count - next_count > 3 * np.sqrt(zero_count + next_count)
    return low if is_spike or (zero_count > 1 and not next_count) else None


def _get_pair_keys(ratings: RatingColumns) -> NDArray[np.int64]:
    users, items = (cast(DictionaryIdColumn, ids).codes.astype(np.int64) for ids in (ratings.user, ratings.item))
    return users << 32 | items


def _impute_unrated(ratings: RatingColumns, is_unrated: BoolArray, scale: Scale, report: LoadReport) -> RatingColumns:
    """Give the rows in `is_unrated` a weak like. Drop those that would replace a real rating of the same pair."""
    value = scale[0] + _UNRATED_SCALE_FRACTION * (scale[1] - scale[0])
    report.notes.append(f"{is_unrated.sum():,} unrated rows count as a rating of {value:g}")
    pair_keys = _get_pair_keys(ratings)
    is_redundant = is_unrated & np.isin(pair_keys, pair_keys[~is_unrated & ~np.isnan(ratings.value)])
    return replace(ratings, value=np.where(is_unrated, np.float32(value), ratings.value)).take(~is_redundant)


def _sum_counts(counts: RatingColumns) -> RatingColumns:
    """Keep the latest row of each user and item, with the sum of their counts since their latest deletion."""
    pair_keys = _get_pair_keys(counts)
    if np.diff(np.sort(pair_keys)).all():
        return counts
    order = np.lexsort((counts.deleted, counts.ts, pair_keys))  # on a tie, a deletion is the later event
    is_last = np.append(np.diff(pair_keys[order]) != 0, True)
    segment_indices = np.cumsum(np.roll(is_last | counts.deleted[order], 1)) - 1
    totals = np.bincount(segment_indices, np.nan_to_num(counts.value[order]))[segment_indices[is_last]]
    last_rows = order[is_last]
    values = np.full(len(counts), np.nan, np.float32)
    values[last_rows] = np.where(counts.deleted[last_rows], np.nan, totals)
    return replace(counts, value=values).take(np.sort(last_rows))


def _rank_counts(counts: RatingColumns, scale: Scale) -> RatingColumns:
    """Map each user's counts, by tercile, to three ratings from the midpoint of `scale` to its maximum.

    Any play is weak evidence of a like, so no count becomes a dislike. A count of zero becomes "seen".
    """
    played_rows = np.flatnonzero(counts.value > 0)
    users = cast(DictionaryIdColumn, counts.user).codes[played_rows].astype(np.int64)
    keys = users << 32 | counts.value[played_rows].view(np.int32)  # positive floats sort like their bit patterns
    row_counts = np.bincount(users)
    ranks = np.searchsorted(np.sort(keys), keys, "right") - (row_counts.cumsum() - row_counts)[users]
    terciles = (3 * ranks - 1) // row_counts[users]
    values = np.full(len(counts), np.nan, np.float32)
    values[played_rows] = np.linspace(sum(scale) / 2, scale[1], 3)[terciles]
    return replace(counts, value=values)

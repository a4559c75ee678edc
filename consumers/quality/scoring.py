"""Kernels that add new events to the sums. The store already holds the events; the lists still predate them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.numeric.arrays import NO_TIMESTAMP, BoolArray, Float32Array, IndexArray
from ...models.numeric.jit import inline_kernel, kernel
from ...models.state.edge_kernels import EdgeTableView, contains_edge, find_edge_row
from ...models.state.interaction_table import OCCASION_MS, InteractionTableView, find_first_row
from .counts import (
    CLICKS,
    COLD,
    CONVERSIONS,
    DCG,
    EVENTS,
    FALLBACK_EVENTS,
    FIRST_UNIT_ROW,
    HITS,
    IMPRESSIONS,
    NEW,
    TRENDING_DCG,
    TRENDING_HITS,
    WARM,
    Counts,
)


class Feedback(NamedTuple):
    """New ratings and interactions. Each array has one element per event."""

    users: IndexArray  # the id that sent the event, and that was given a list
    accounts: IndexArray
    items: IndexArray
    units: IndexArray  # negative without an experiment
    has_own_list: BoolArray  # if false, the user was given the default list


class GivenLists(NamedTuple):
    """What users were given, and the baseline. Items are padded with -1."""

    published_items: IndexArray  # (users, k)
    default_items: IndexArray  # (k,)
    trending_items: IndexArray  # more than k, so that a user's known items can be skipped
    trending_ranks: IndexArray  # by item: the index in `trending_items`, or -1


class History(NamedTuple):
    """The rows of `ratings` from `first_new_row` on were added by the events that are being scored."""

    ratings: EdgeTableView  # the effective ratings
    seen: EdgeTableView  # the explicit seen flags
    first_new_row: int
    positive_threshold: float
    max_cold_ratings: int


@inline_kernel
def _find_rank(items: IndexArray, item: int) -> int:
    for rank in range(len(items)):
        if items[rank] == item:
            return rank
    return -1


@inline_kernel
def _find_trending_rank(lists: GivenLists, history: History, user: int, account: int, item: int) -> int:
    """Return the rank of `item` among the trending items that were eligible for the user, or -1 past the top k."""
    position, top_k = lists.trending_ranks[item], len(lists.default_items)
    known_count = history.ratings.by_source.spans[account].size + history.seen.by_source.spans[user].size
    if position < 0 or position - known_count >= top_k:
        return -1
    rank = 0
    for index in range(position):
        other = np.int64(lists.trending_items[index])
        was_rated = (
            contains_edge(history.ratings, account, other)
            and find_edge_row(history.ratings, account, other) < history.first_new_row
        )
        rank += not (was_rated or contains_edge(history.seen, user, other))
        if rank == top_k:
            return -1
    return rank


@inline_kernel
def _add_event(counts: Counts, row: int, rank: int, trending_rank: int) -> None:
    counts[row, EVENTS] += 1
    if rank >= 0:
        counts[row, HITS] += 1
        counts[row, DCG] += 1 / math.log2(rank + 2)
    if trending_rank >= 0:
        counts[row, TRENDING_HITS] += 1
        counts[row, TRENDING_DCG] += 1 / math.log2(trending_rank + 2)


@kernel
def score_feedback(
    feedback: Feedback,
    lists: GivenLists,
    history: History,
    new_rating_counts: IndexArray,
    is_scored: BoolArray,
    counts: Counts,
) -> None:
    """Add each event that is an account's first feedback on an item, and a like, to `counts`.

    Args:
        feedback: The events.
        lists: The lists that they are scored against.
        history: The tables, with the events applied.
        new_rating_counts: Scratch space by user. It is zero before and after the call.
        is_scored: Scratch space, with False for each new row of `history.ratings`.
        counts: The sums.
    """
    rows, first_new_row = history.ratings.rows, history.first_new_row
    for row in range(first_new_row, first_new_row + len(is_scored)):
        new_rating_counts[rows.source[row]] += not np.isnan(rows.value[row])
    for index in range(len(feedback.users)):
        user, account = np.int64(feedback.users[index]), np.int64(feedback.accounts[index])
        item = np.int64(feedback.items[index])
        row = find_edge_row(history.ratings, account, item)
        if row < first_new_row or is_scored[row - first_new_row] or not rows.value[row] >= history.positive_threshold:
            continue
        if contains_edge(history.seen, user, item):  # no list could contain it
            continue
        is_scored[row - first_new_row], has_own_list = True, feedback.has_own_list[index]
        rank = _find_rank(lists.published_items[user], item) if has_own_list else _find_rank(lists.default_items, item)
        trending_rank = _find_trending_rank(lists, history, user, account, item)
        rating_count = history.ratings.by_source.spans[account].size - new_rating_counts[account]
        segment = NEW if rating_count <= 0 else COLD if rating_count <= history.max_cold_ratings else WARM
        _add_event(counts, segment, rank, trending_rank)
        counts[segment, FALLBACK_EVENTS] += not has_own_list
        if has_own_list and feedback.units[index] >= 0:
            _add_event(counts, FIRST_UNIT_ROW + feedback.units[index], rank, trending_rank)
    for row in range(first_new_row, first_new_row + len(is_scored)):
        new_rating_counts[rows.source[row]] = 0


@inline_kernel
def _get_funnel_depth(
    table: InteractionTableView, weights: Float32Array, conversion_weight: float, pair_row: int, stop_row: int
) -> int:
    """Return 0 to 3 for no impression, an impression, a click and a conversion, from the pair's rows below `stop_row`.

    A response counts from the occasion of the first impression on, since a row has only its occasion's newest time.
    """
    shown_at, clicked_at, converted_at = np.iinfo(np.int64).max, NO_TIMESTAMP, NO_TIMESTAMP
    row = pair_row
    while row:
        weight, ts = weights[table.rows.type[row]], table.rows.ts[row]
        if row < stop_row and ts != NO_TIMESTAMP:
            if weight == 0:
                shown_at = min(shown_at, ts // OCCASION_MS * OCCASION_MS)
            if weight >= 1:
                clicked_at = max(clicked_at, ts)
            if weight >= conversion_weight:
                converted_at = max(converted_at, ts)
        row = np.int64(table.next_in_pair[row])
    if shown_at == np.iinfo(np.int64).max:
        return 0
    return 3 if converted_at >= shown_at else 2 if clicked_at >= shown_at else 1


@kernel
def score_impressions(
    table: InteractionTableView,
    weights: Float32Array,
    conversion_weight: float,
    new_rows: NDArray[np.intp],
    units: IndexArray,
    counts: Counts,
) -> None:
    """Count the (user, item) pairs that `new_rows` give their first impression, click or conversion, in any order.

    Args:
        table: The interactions.
        weights: By type code.
        conversion_weight: The lowest weight of a conversion.
        new_rows: Rows of `table`.
        units: The unit of each row's user, or a negative number without an experiment.
        counts: The sums. Impressions have no segment, and go to the row `NEW`.
    """
    for index in range(len(new_rows)):
        row = new_rows[index]
        pair_row = find_first_row(table, table.rows.user[row], table.rows.item[row])
        previous_depth = _get_funnel_depth(table, weights, conversion_weight, pair_row, row)
        for depth in range(previous_depth, _get_funnel_depth(table, weights, conversion_weight, pair_row, row + 1)):
            column = (IMPRESSIONS, CLICKS, CONVERSIONS)[depth]
            counts[NEW, column] += 1
            if units[index] >= 0:
                counts[FIRST_UNIT_ROW + units[index], column] += 1

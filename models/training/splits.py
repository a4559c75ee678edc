"""Samples the events that a training run reads, and splits their ratings into training and validation sets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..feedback.timestamps import (
    argsort_by_time,
    compute_occurrence_index,
    find_backfill_end,
    has_informative_timestamps,
)
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.jit import kernel
from ..state.edge_table import NO_EDGES, EdgeColumns, count_live_edges
from ..state.store import StateSnapshot

MAX_FOLD_COUNT = 5
_MAX_SAMPLE_EDGES = 1_200_000
_VALIDATION_FRACTION = 0.1
"""The fraction of the stream that a split by time holds out."""
_USER_FOLD_COUNT = 6
"""A split by user holds out one in this many users."""
_MIN_USERS_PER_ACTIVITY = 20

type Split = tuple[EdgeColumns, EdgeColumns]
"""Training ratings and validation ratings."""


class TrainingSample(NamedTuple):
    """Live events without their ids, few enough to bound the time and memory of training. Users are renumbered.

    Attributes:
        snapshot: The events.
        has_all_followees: By user: whether all followees' ratings are in the sample. Only such users are validated on.
    """

    snapshot: StateSnapshot
    has_all_followees: BoolArray

    @classmethod
    def from_snapshot(cls, snapshot: StateSnapshot, seed: int, max_edges: int = _MAX_SAMPLE_EDGES) -> TrainingSample:
        """Draw users in random order, each with their followees, until they have `max_edges` ratings and links."""
        ratings, links = snapshot.ratings.drop_tombstones(), snapshot.links.drop_tombstones()
        user_count = len(snapshot.users)
        snapshot = snapshot._replace(
            users=[None] * user_count, items=[None] * len(snapshot.items), erased_id_hashes={}, seen=NO_EDGES
        )
        if len(ratings.ts) + len(links.ts) <= max_edges:
            return cls(snapshot._replace(ratings=ratings, links=links), np.ones(user_count, np.bool_))
        draw_keys = np.asarray(np.random.default_rng(seed).random(user_count, np.float32), np.float32)
        inclusion_keys = draw_keys.copy()
        _include_followees(links.source, links.target, draw_keys, inclusion_keys)
        order = inclusion_keys.argsort()
        edge_counts = count_live_edges(ratings.source, ratings.value, user_count)
        edge_counts += count_live_edges(links.source, links.value, user_count)
        max_key = inclusion_keys[order[np.searchsorted(edge_counts[order].cumsum(), max_edges)]]
        is_drawn, is_included = draw_keys < max_key, inclusion_keys < max_key
        ratings = ratings.take(is_included[ratings.source])
        links = links.take(is_included[links.source] | is_drawn[links.target])
        is_included[links.source] = is_included[links.target] = True
        return cls(snapshot._replace(ratings=ratings, links=links).select_users(is_included), is_drawn[is_included])


@kernel
def _include_followees(
    followers: IndexArray, followees: IndexArray, draw_keys: Float32Array, inclusion_keys: Float32Array
) -> None:
    """`np.minimum.at` would hold the GIL, and so pause the thread that processes events."""
    for link in range(len(followers)):
        inclusion_keys[followees[link]] = min(inclusion_keys[followees[link]], draw_keys[followers[link]])


def can_split_by_time(ratings: EdgeColumns) -> bool:
    """Return whether every fold of a split by time would fall among informative timestamps."""
    return has_informative_timestamps(ratings.ts) and bool(
        np.mean(ratings.ts > find_backfill_end(ratings.ts)) >= _VALIDATION_FRACTION * MAX_FOLD_COUNT
    )


def iter_splits(
    sample: TrainingSample, fold_count: int, cold_ratings: int, rng: np.random.Generator
) -> Iterator[Split]:
    """Yield `fold_count` splits: by time if possible, and otherwise by user."""
    ratings = sample.snapshot.ratings
    split = _split_by_time if can_split_by_time(ratings) else _split_by_user
    for train, validation in split(ratings, sample.has_all_followees, fold_count, max(cold_ratings, 1), rng):
        yield train, validation.take(sample.has_all_followees[validation.source])


def _split_by_user(
    ratings: EdgeColumns, can_validate: BoolArray, fold_count: int, cold_ratings: int, rng: np.random.Generator
) -> Iterator[Split]:
    """Each held-out user keeps none, a few or most of their ratings in the training set."""
    user_count, rating_count = len(can_validate), len(ratings.ts)
    degrees = np.bincount(ratings.source, minlength=user_count)
    partition_count = round(_USER_FOLD_COUNT * np.count_nonzero(degrees[can_validate]) / np.count_nonzero(degrees))
    user_folds = np.where(can_validate, rng.permutation(user_count) % max(partition_count, 1), -1)
    cold_counts = rng.integers(1, cold_ratings + 1, user_count)
    warm_counts = np.maximum(degrees * 3 // 4, cold_ratings + 1)
    choices = rng.choice(3, user_count, p=[0.4, 0.4, 0.2])
    train_counts = np.choose(choices, [np.zeros_like(cold_counts), cold_counts, warm_counts])
    order, is_surplus = rng.permutation(rating_count), np.empty(rating_count, np.bool_)
    is_surplus[order] = compute_occurrence_index(ratings.source[order]) >= train_counts[ratings.source[order]]
    for fold in range(fold_count):
        is_held_out = is_surplus & (user_folds == fold)[ratings.source]
        yield ratings.take(~is_held_out), ratings.take(is_held_out)


def _split_by_time(
    ratings: EdgeColumns, can_validate: BoolArray, fold_count: int, cold_ratings: int, rng: np.random.Generator
) -> Iterator[Split]:
    """If a fold has too few new or cold users, the histories of a quarter of its users are truncated to make some."""
    ratings, user_count = ratings.take(argsort_by_time(ratings.ts)), len(can_validate)
    for fold in range(fold_count):
        start, stop = (int(len(ratings.ts) * (1 - _VALIDATION_FRACTION * steps)) for steps in (fold + 1, fold))
        train, validation = ratings.take(slice(start)), ratings.take(slice(start, stop))
        degrees = np.bincount(train.source, minlength=user_count)
        is_validated = can_validate & (np.bincount(validation.source, minlength=user_count) > 0)
        train_counts, quarters = degrees.copy(), np.where(is_validated, rng.integers(4, size=user_count), -1)
        if np.count_nonzero(is_validated & (degrees == 0)) < _MIN_USERS_PER_ACTIVITY:
            train_counts[quarters == 0] = 0
        if np.count_nonzero(is_validated & (degrees > 0) & (degrees <= cold_ratings)) < _MIN_USERS_PER_ACTIVITY:
            train_counts[quarters == 1] = rng.integers(1, cold_ratings + 1, np.count_nonzero(quarters == 1))
        if (train_counts < degrees).any():
            train = train.take(compute_occurrence_index(train.source[::-1])[::-1] < train_counts[train.source])
        yield train, validation

"""Splits timestamped feedback at several cuts, to score what users do next.

At each cut, a sample of the users who act before the next cut reveal their events up to a random moment, as if those
had just arrived. Their targets are the next few items that they like.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..models.feedback.timestamps import compute_occurrence_index
from ..models.numeric.arrays import BoolArray
from ..models.state.edge_table import EdgeColumns
from ..stream.events.batch import MISSING_TIMESTAMP, EventBatch
from .feedback_log import FeedbackLog, encode_pairs
from .splits import TEST_FRACTION, HeldOutUser, Split

MAX_STEP_COUNT = 8
MAX_TARGET_ITEMS = 5
MAX_USERS_PER_STEP = 300
"""For each of: no ratings, a few, warm. Revealed events are later than the cut, so many would disclose its trends."""
_NEVER_MS = np.iinfo(np.int64).max


class _EventMasks(NamedTuple):
    """A selection of a log's events."""

    feedback: BoolArray
    links: BoolArray
    users: BoolArray
    items: BoolArray


def find_cuts(log: FeedbackLog) -> list[int]:
    """Return the ascending timestamps at which the steps start, or none if `log` cannot be split by time."""
    timestamps = np.sort(log.events.ts[log.events.is_response])
    if not len(timestamps):
        return []
    fractions = np.linspace(1 - TEST_FRACTION, 1, MAX_STEP_COUNT, endpoint=False)
    cuts_ms = np.unique(timestamps[(len(timestamps) * fractions).astype(np.int64)])
    # A file with the same export date on most rows cannot be split by time either.
    is_dated = cuts_ms[0] != MISSING_TIMESTAMP and np.searchsorted(timestamps, cuts_ms[0]) >= len(timestamps) / 2
    return cuts_ms.tolist() if is_dated else []


class TimeSplitter:
    """Splits `log` into the steps of one fold.

    Args:
        log: All events.
        cold_ratings: The maximum rating count of a cold user.
        seed: The random seed of the users and their moments.
    """

    def __init__(self, log: FeedbackLog, cold_ratings: int, seed: int = 0) -> None:
        self._log, self._cold_ratings, self._rng = log, cold_ratings, np.random.default_rng(seed)
        # Ties are shuffled, because their order in a file that is sorted by item would predict the next item.
        ratings = log.ratings._replace(ts=log.find_first_timestamps())
        ratings = ratings.take(self._rng.permutation(len(ratings.ts)))
        self._ratings = ratings.take(np.lexsort((ratings.ts, ratings.source)))
        self._history_lengths = compute_occurrence_index(self._ratings.source)
        self._first_rated_ms = np.full(len(log.store.items), _NEVER_MS)
        np.minimum.at(self._first_rated_ms, ratings.target, ratings.ts)

        links, self._users, self._items = log.batch.links, list(log.batch.users), list(log.batch.items)
        self._link_accounts = (
            log.find_accounts(links.user if links else []),
            log.find_accounts(links.friend if links else []),
        )
        self._profile_accounts = log.find_accounts([user.id for user in self._users])
        self._timestamps = (
            log.events.ts,
            links.ts if links else np.zeros(0, np.int64),
            *(np.array([event.ts for event in events], np.int64) for events in (self._users, self._items)),
        )

    def iter_splits(self, cuts_ms: list[int]) -> Iterator[Split]:
        """Yield one step for each of `cuts_ms`. No event is in two steps, and the first step has all aliases."""
        is_sent = [np.zeros(len(timestamps), np.bool_) for timestamps in self._timestamps]

        def take_unsent_events(masks: _EventMasks) -> EventBatch:
            unsent = _EventMasks._make(mask & ~sent for mask, sent in zip(masks, is_sent, strict=True))
            for mask, sent in zip(masks, is_sent, strict=True):
                sent |= mask
            return self._select_events(unsent)

        for cut_ms, end_ms in pairwise([*cuts_ms, _NEVER_MS]):
            training_events = take_unsent_events(_EventMasks._make(ts < cut_ms for ts in self._timestamps))
            training_events.aliases = self._log.batch.aliases if cut_ms == cuts_ms[0] else None
            is_in_window = (self._ratings.ts >= cut_ms) & (self._ratings.ts < end_ms)
            window = self._ratings.take(is_in_window)
            is_relevant = window.value >= np.float64(self._log.positive_threshold)
            is_relevant &= self._first_rated_ms[window.target] < cut_ms
            moments = self._sample_moments(window, self._history_lengths[is_in_window], is_relevant)
            test_users = [self._hold_out_ratings(window, is_relevant, moment) for moment in moments.tolist()]
            yield Split(training_events, test_users, take_unsent_events(self._find_revealed_events(window, moments)))

    def _sample_moments(
        self, window: EdgeColumns, history_lengths: NDArray[np.int32], is_relevant: BoolArray
    ) -> NDArray[np.intp]:
        """Return the first held-out row of `window` for each sampled user. A user who is already warm reveals none."""
        rows, last_relevant_rows = np.arange(len(window.ts)), np.full(len(self._log.store.users), -1)
        np.maximum.at(last_relevant_rows, window.source[is_relevant], rows[is_relevant])
        is_candidate = (history_lengths <= self._cold_ratings) | (compute_occurrence_index(window.source) == 0)
        candidates = self._rng.permutation(rows[is_candidate & (rows <= last_relevant_rows[window.source])])
        # The second shuffle gives users with many moments no precedence.
        moments = self._rng.permutation(candidates[compute_occurrence_index(window.source[candidates]) == 0])
        segments = np.digitize(history_lengths[moments], [0, self._cold_ratings], right=True).astype(np.int32)
        return moments[compute_occurrence_index(segments) < MAX_USERS_PER_STEP]

    def _hold_out_ratings(self, window: EdgeColumns, is_relevant: BoolArray, moment: int) -> HeldOutUser:
        rows = np.arange(moment, np.searchsorted(window.source, window.source[moment], "right"))
        is_target = is_relevant[rows] & (is_relevant[rows].cumsum() <= MAX_TARGET_ITEMS)
        order = self._rng.permutation(len(rows))
        return HeldOutUser.from_ratings(self._log, window.take(rows[order]), is_target[order])

    def _find_revealed_events(self, window: EdgeColumns, moments: NDArray[np.intp]) -> _EventMasks:
        """Select feedback up to a user's last revealed rating, and links and profiles up to the first held-out one."""
        events, slot_count = self._log.events, len(self._log.store.users) + 1  # the last slot is for the account -1
        moment_rows, moments_ms = np.zeros(slot_count, np.int64), np.full(slot_count, _NEVER_MS)
        moment_rows[window.source[moments]], moments_ms[window.source[moments]] = moments, window.ts[moments]
        revealed = window.take(np.arange(len(window.ts)) < moment_rows[window.source])
        last_revealed_ms = np.full(slot_count, -1)
        np.maximum.at(last_revealed_ms, revealed.source, revealed.ts)
        is_revealed = events.ts < last_revealed_ms[events.accounts]
        is_tied = events.ts == last_revealed_ms[events.accounts]
        is_revealed[is_tied] = np.isin(events.pair_keys[is_tied], encode_pairs(revealed.source, revealed.target))

        _, link_timestamps, user_timestamps, item_timestamps = self._timestamps
        link_limits_ms = np.minimum(moments_ms[self._link_accounts[0]], moments_ms[self._link_accounts[1]])
        user_limits_ms = moments_ms[self._profile_accounts]
        return _EventMasks(
            is_revealed,
            (link_timestamps <= link_limits_ms) & (link_limits_ms != _NEVER_MS),
            (user_timestamps <= user_limits_ms) & (user_limits_ms != _NEVER_MS),
            np.zeros(len(item_timestamps), np.bool_),
        )

    def _select_events(self, masks: _EventMasks) -> EventBatch:
        links = self._log.batch.links
        return replace(
            self._log.select_events(masks.feedback),
            links=(links and links.take(masks.links)) or None,
            users=list(compress(self._users, masks.users.tolist())),
            items=list(compress(self._items, masks.items.tolist())),
        )

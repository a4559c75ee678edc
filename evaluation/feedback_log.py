"""The ratings and interactions of a batch, and the effective ratings that remain after all of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..models.feedback.relevance import get_positive_threshold
from ..models.numeric.arrays import BoolArray, IndexArray, TimestampArray
from ..models.settings import ModelSettings
from ..models.state.edge_table import EdgeColumns
from ..models.state.implied_ratings import FeedbackSettings
from ..models.state.store import StateStore
from ..stream.errors import ThawrecError
from ..stream.events.batch import EventBatch


class FeedbackEvents(NamedTuple):
    """One row for each rating event, and then one for each interaction event."""

    accounts: IndexArray
    pair_keys: NDArray[np.int64]  # see `encode_pairs`
    ts: TimestampArray
    is_response: BoolArray  # False for an impression


class FeedbackLog:
    """Resolves updates, retractions, erasures, aliases and interaction types as an engine does.

    Args:
        batch: All events, in time order.
        scale: The lowest and the highest rating.
        settings: The model settings.

    Attributes:
        store: Its vocabularies give the indices of `events` and `ratings`.
        events: The feedback in `batch`.
        ratings: The final effective rating of each (account, item).
        positive_threshold: The lowest rating that counts as a like.

    Raises:
        ThawrecError: `batch` has neither ratings nor interactions.
    """

    def __init__(self, batch: EventBatch, scale: tuple[float, float], settings: ModelSettings) -> None:
        ratings, interactions = batch.ratings, batch.interactions
        if not (tables := [table for table in (ratings, interactions) if table]):
            raise ThawrecError("there is no feedback to evaluate; pass a file with --ratings or --interactions")
        self.batch, self.positive_threshold = batch, get_positive_threshold(scale)
        self.store = store = StateStore(None, FeedbackSettings(scale, settings.interaction_weights, ()))
        is_response = np.ones(sum(map(len, tables)), np.bool_)
        if aliases := batch.aliases:
            store.apply_aliases(aliases.user, aliases.alias, aliases.ts)
        if ratings:
            store.apply_ratings(ratings.user, ratings.item, ratings.value, ratings.ts, ratings.deleted)
        if events := interactions:
            store.apply_interactions(events.user, events.item, events.type, events.ts, events.deleted)
            weights = store.feedback.type_weights.weights[store.feedback.encode_types(events.type)]
            is_response[-len(events) :] = np.abs(weights) > 0
        if erasures := [user for user in batch.users if user.fields is None]:
            store.upsert_users(*zip(*erasures, strict=True))
        accounts = np.concatenate([self.find_accounts(table.user) for table in tables])
        items = np.concatenate([store.items.find_indices(table.item) for table in tables])
        timestamps = np.concatenate([table.ts for table in tables])
        self.events = FeedbackEvents(accounts, encode_pairs(accounts, items), timestamps, is_response)
        self.ratings: EdgeColumns = store.ratings.columns.drop_tombstones()

    def find_accounts(self, user_ids: Sequence[str]) -> IndexArray:
        """Return the account of each of `user_ids`, or -1 for an id without feedback or alias."""
        users = self.store.users.find_indices(user_ids)
        return np.where(users < 0, users, self.store.feedback.aliases.get_accounts(users))

    def find_first_timestamps(self) -> TimestampArray:
        """Return, for each of `ratings`, the timestamp of the pair's first event that is not an impression."""
        events = self.events
        keys, indices = np.unique(events.pair_keys[events.is_response], return_inverse=True)
        timestamps = np.full(len(keys), np.iinfo(np.int64).max)
        np.minimum.at(timestamps, indices, events.ts[events.is_response])
        return timestamps[np.searchsorted(keys, encode_pairs(self.ratings.source, self.ratings.target))]

    def select_events(self, is_selected: BoolArray) -> EventBatch:
        """Return the ratings and interactions whose rows of `events` are selected."""
        ratings, interactions = self.batch.ratings, self.batch.interactions
        is_selected_rating, is_selected_interaction = np.split(is_selected, [len(ratings or ())])
        return EventBatch(
            ratings=(ratings and ratings.take(is_selected_rating)) or None,
            interactions=(interactions and interactions.take(is_selected_interaction)) or None,
        )


def encode_pairs(users: IndexArray, items: IndexArray) -> NDArray[np.int64]:
    """Return one key for each (user, item)."""
    return users.astype(np.int64) << 32 | items

"""What distinguishes one group of stored lists from another: their ids, which ids have a list, and the ranking."""

from abc import ABC, abstractmethod
from typing import ClassVar, override

import numpy as np

from ...models.numeric.arrays import BoolArray, IndexArray, TimestampArray
from ...models.ranking.ranked_lists import RankedLists
from ...models.state.vocabulary import Vocabulary
from ...stream.redis.key_schema import ListGroup
from ..processing.engine import RecommenderEngine
from .refresh_queue import RefreshPriority


class ListType(ABC):
    """A list is identified by its index in `vocabulary`. In `RankedLists`, that index takes the place of the user."""

    group: ClassVar[ListGroup]
    min_batch_size: ClassVar[int] = 1
    max_batch_seconds_by_priority: ClassVar[dict[RefreshPriority, float]] = {}
    """The duration to which a batch may grow for the lists of each priority, in descending order of priority."""
    refresh_interval_seconds: ClassVar[float] = 10
    """The minimum time between full refreshes while events arrive."""
    stores_empty_lists: ClassVar[bool] = True
    has_fixed_ids: ClassVar[bool] = False
    """Whether `vocabulary` never changes, so that no key can be an orphan."""

    def __init__(self, engine: RecommenderEngine) -> None:
        self.engine = engine

    @property
    @abstractmethod
    def vocabulary(self) -> Vocabulary:
        """The ids that end the lists' keys."""

    @abstractmethod
    def rank_lists(self, indices: IndexArray) -> RankedLists:
        """Return the list of each of `indices`, with `indices` as the field `users`."""

    def has_list(self, indices: IndexArray) -> BoolArray:
        """Return whether each of `indices` gets a list. The keys of the others are deleted."""
        return np.ones(len(indices), np.bool_)

    def get_event_times(self, indices: IndexArray) -> TimestampArray:
        """Return each list's `as_of` in milliseconds."""
        return np.zeros(len(indices), np.int64)

    def fill_lists(self, lists: RankedLists) -> None:  # noqa: B027
        """Append items to `lists` in place of withdrawn ones, if that is much faster than `rank_lists`."""


class UserLists(ListType):
    """With `cold_only`, warm users get no list, unless the default list would ignore their stored filter."""

    group = "user"
    min_batch_size = 32
    max_batch_seconds_by_priority: ClassVar = {RefreshPriority.COLD_USER_EVENT: 0.03, RefreshPriority.USER_EVENT: 0.009}

    def __init__(self, engine: RecommenderEngine, *, cold_only: bool = False) -> None:
        super().__init__(engine)
        self._cold_only = cold_only

    @property
    @override
    def vocabulary(self) -> Vocabulary:
        return self.engine.store.users

    @override
    def rank_lists(self, indices: IndexArray) -> RankedLists:
        return self.engine.recommender.recommend(indices)

    @override
    def has_list(self, indices: IndexArray) -> BoolArray:
        if not self._cold_only:
            return super().has_list(indices)
        return self.engine.model.is_cold(indices) | self.engine.store.has_filter(indices)

    @override
    def get_event_times(self, indices: IndexArray) -> TimestampArray:
        return self.engine.store.last_event_time[indices]

    @override
    def fill_lists(self, lists: RankedLists) -> None:
        self.engine.recommender.fill_with_popular_items(lists)

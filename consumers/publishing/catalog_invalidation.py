"""Decides which lists of items and categories a change outdates. Feedback reaches them through the full refresh."""

from itertools import chain
from typing import override

import numpy as np

from ...models.numeric.arrays import IndexArray
from ...models.state.filter_terms import list_category_names
from ...models.state.store import ChangeSet
from ...stream.queries.item_filter import CATEGORY_ATTRIBUTE, MAX_TERM_CHARS, normalize_term
from ...stream.queries.list_request import CATEGORY_LIST_PREFIX
from .catalog_lists import CategoryLists
from .invalidation import ListInvalidator
from .refresh_queue import RefreshPriority, RefreshQueue

_PROFILE_BATCH_SIZE = 256
_MAX_CATEGORY_CHARS = MAX_TERM_CHARS - len(CATEGORY_LIST_PREFIX)


class ItemListInvalidator(ListInvalidator):
    @override
    def on_updates(self, change_sets: list[ChangeSet]) -> None:
        super().on_updates(change_sets)
        for change_set in change_sets:
            if len(items := change_set.updated_items):
                has_list = self.list_type.has_list(items)
                self.backlog.enqueue(items[has_list], RefreshPriority.CATALOG_EVENT)
                self.backlog.enqueue(items[~has_list], RefreshPriority.WITHDRAWAL)


class CategoryListInvalidator(ListInvalidator):
    """Finds the categories in the items' profiles, in batches, so that a large catalog does not stall the loop."""

    def __init__(self, list_type: CategoryLists) -> None:
        super().__init__(list_type)
        self._unread_items = RefreshQueue()
        self._unread_items.enqueue(np.flatnonzero(self._engine.store.item_profiles.present).astype(np.int32))

    @property
    @override
    def has_ready_work(self) -> bool:
        return bool(self._unread_items)

    @property
    @override
    def has_all_ids(self) -> bool:
        return not self._unread_items

    @property
    @override
    def pending_count(self) -> int:
        return super().pending_count + self.has_ready_work

    @override
    def on_updates(self, change_sets: list[ChangeSet]) -> None:
        super().on_updates(change_sets)
        for change_set in change_sets:
            self._unread_items.enqueue(change_set.updated_items)

    @override
    def reindex(self, new_indices: IndexArray, new_items: IndexArray) -> None:
        self._unread_items.reindex(new_items)

    @override
    def enqueue_indirect_changes(self, seconds_per_list: float) -> None:
        """Also enqueue the new categories of one batch of items."""
        super().enqueue_indirect_changes(seconds_per_list)
        if not self._unread_items:
            return
        profiles, items = self._engine.store.item_profiles, self._unread_items.dequeue(_PROFILE_BATCH_SIZE)
        paths = chain.from_iterable((profiles.get(item) or {}).get("categories", ()) for item in items.tolist())
        names = list_category_names(list(dict.fromkeys(map(tuple, paths))))
        vocabulary = self.list_type.vocabulary
        known_count = len(vocabulary)
        vocabulary.intern(list(chain.from_iterable(map(_get_spellings, names))))
        self.backlog.enqueue(np.arange(known_count, len(vocabulary), dtype=np.int32), RefreshPriority.CATALOG_EVENT)


def _get_spellings(name: str) -> tuple[str, ...]:
    """Return the ids of the keys of the category `name`. It has none if no filter term can name it."""
    normalized_name = normalize_term(CATEGORY_ATTRIBUTE, name).value
    is_valid = normalized_name and max(len(name.casefold()), len(normalized_name)) <= _MAX_CATEGORY_CHARS
    return (name, normalized_name) if is_valid else ()

"""The lists that are the same for every user: similar items, the named lists, and the categories."""

from typing import override

import numpy as np

from ...models.numeric.arrays import BoolArray, IndexArray
from ...models.ranking.ranked_lists import RankedLists
from ...models.state.vocabulary import Vocabulary
from ...stream.queries.list_request import CATEGORY_LIST_PREFIX, LIST_NAMES
from ..processing.engine import RecommenderEngine
from .list_types import ListType


class SimilarItemLists(ListType):
    group = "item"

    @property
    @override
    def vocabulary(self) -> Vocabulary:
        return self.engine.store.items

    @override
    def rank_lists(self, indices: IndexArray) -> RankedLists:
        return self.engine.queries.rank_similar_items(indices)._replace(users=indices)

    @override
    def has_list(self, indices: IndexArray) -> BoolArray:
        """An item that is out of stock keeps its list, since its page is where alternatives are needed."""
        is_available = self.engine.model.item_statistics.is_available
        has_list: BoolArray = self.engine.store.item_profiles.present[indices] | is_available[indices]
        return has_list


class NamedLists(ListType):
    group = "list"
    refresh_interval_seconds = 1
    has_fixed_ids = True

    def __init__(self, engine: RecommenderEngine) -> None:
        super().__init__(engine)
        self._names = Vocabulary(LIST_NAMES)

    @property
    @override
    def vocabulary(self) -> Vocabulary:
        return self._names

    @override
    def rank_lists(self, indices: IndexArray) -> RankedLists:
        names = [LIST_NAMES[index] for index in indices.tolist()]
        return self.engine.queries.rank_named_lists(names)._replace(users=indices)


class CategoryLists(ListType):
    """One list for each spelling of a category in the catalog, and one for its case-folded name, which readers use."""

    group = "category"
    stores_empty_lists = False

    def __init__(self, engine: RecommenderEngine) -> None:
        super().__init__(engine)
        self._names = Vocabulary()

    @property
    @override
    def vocabulary(self) -> Vocabulary:
        """Filled by `CategoryListInvalidator`."""
        return self._names

    @override
    def rank_lists(self, indices: IndexArray) -> RankedLists:
        row_by_name: dict[str, int] = {}
        names = (f"{CATEGORY_LIST_PREFIX}{self._names.ids[index]}".casefold() for index in indices.tolist())
        rows = np.array([row_by_name.setdefault(name, len(row_by_name)) for name in names], np.intp)
        return self.engine.queries.rank_named_lists(list(row_by_name)).take(rows)._replace(users=indices)

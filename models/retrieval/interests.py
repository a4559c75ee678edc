"""The most rated items in the categories of the user's stated interests."""

import numpy as np

from ..component import Component, ComponentSet
from ..model import Model
from ..numeric.arrays import IndexArray, StateDict
from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedView
from ..query import Query
from ..similarity.category_index import TOP_ITEMS_PER_CATEGORY, CategoryIndex
from ..similarity.category_vectors import CategoryIndexView, CategoryVector, add_interests, clear_vector
from ..state.store import ChangeSet
from .source import ItemSource

_RETRIEVAL_SCORE = 0.01


class Categories(Component):
    """Keeps a `CategoryIndex` current.

    Attributes:
        view: The index as of `prepare_query`.
        top_items: The most rated items of each category, or None if no item has a category.
        ranked_items: The same, with longer rows.
    """

    name = "categories"
    view: CategoryIndexView
    top_items: RaggedView | None
    ranked_items: RaggedView | None

    def __init__(self, model: Model, state: StateDict) -> None:
        super().__init__(model, state)
        self.index = CategoryIndex(model.store)

    def apply_changes(self, change_set: ChangeSet) -> None:
        self.index.apply_changes(change_set)

    def prepare_query(self, query: Query) -> None:
        self.view = view = self.index.get_view()
        self.top_items = self.index.get_top_items() if view.tree.used_count else None
        self.ranked_items = self.index.get_ranked_items() if view.tree.used_count else None


class InterestSource(ItemSource):
    name = "interests"
    quota = 32
    required_components = (Categories,)

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self._vector = CategoryVector.empty()

    def retrieve(self, query: Query) -> tuple[IndexArray, float]:
        categories = self.components[Categories]
        if categories.top_items is None or not len(categories.view.interests.values):
            return np.empty((1, 0), np.int32), _RETRIEVAL_SCORE
        items = np.full((len(query.users), self.quota), -1, np.int32)
        self._vector = categories.index.ensure_vector_capacity(self._vector)
        _interleave_top_items(categories.view, categories.top_items, self._vector, query.users, items)
        return items, _RETRIEVAL_SCORE


@kernel
def _interleave_top_items(
    index: CategoryIndexView, top_items: RaggedView, vector: CategoryVector, users: IndexArray, items: IndexArray
) -> None:
    """Fill each row of `items` from the `top_items` of the user's categories, in round-robin order."""
    for row in range(len(users)):
        clear_vector(vector)
        add_interests(vector, index, np.int64(users[row]))
        category_count = vector.size[0]
        for column in range(min(items.shape[1], category_count * TOP_ITEMS_PER_CATEGORY)):
            category, rank = vector.nonzero_indices[column % category_count], column // category_count
            if rank < top_items.size[category]:
                items[row, column] = top_items.values[top_items.start[category] + rank]

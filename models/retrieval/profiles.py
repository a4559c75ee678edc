"""Warm neighbors whose attributes or perception vector resemble the user's."""

import numpy as np

from ..component import Component, ComponentSet
from ..model import Model
from ..numeric.arrays import IndexArray, StateDict
from ..numeric.jit import kernel
from ..numeric.sparse_accumulator import SparseAccumulator
from ..query import Query
from ..similarity.item_embeddings import ItemEmbeddings
from ..similarity.profile_neighbors import (
    ProfileNeighborIndex,
    ProfileNeighborView,
    find_attribute_neighbors,
    find_perception_neighbors,
)
from ..state.store import ChangeSet
from .neighborhoods import NeighborGroup, NeighborWriter, add_group
from .source import NeighborSource

ATTRIBUTE_NEIGHBORS = NeighborGroup("attribute_neighbors", 0.5)
PERCEPTION_NEIGHBORS = NeighborGroup("perception_neighbors", 0.5)

_MAX_NEIGHBORS = 24


class ProfileNeighbors(Component):
    """Keeps a `ProfileNeighborIndex` current. `view` is valid after `prepare_query`."""

    name = "profile_neighbors"
    view: ProfileNeighborView

    def __init__(self, model: Model, state: StateDict) -> None:
        super().__init__(model, state)
        self._index = ProfileNeighborIndex(model.store, model.settings, state or None)

    def apply_changes(self, change_set: ChangeSet) -> None:
        self._index.apply_changes(change_set)

    def prepare_query(self, query: Query) -> None:
        self.view = self._index.view

    def get_state(self) -> StateDict:
        return self._index.get_state()


class _ProfileSource(NeighborSource):
    quota = _MAX_NEIGHBORS

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self._members = SparseAccumulator.empty(self.quota)


class AttributeSource(_ProfileSource):
    """Divides its quota among the user's attribute values, in proportion to how well each predicts likes."""

    name = "attributes"
    groups = (ATTRIBUTE_NEIGHBORS,)
    required_components = (ProfileNeighbors, ItemEmbeddings)

    def find_neighbors(self, query: Query, writer: NeighborWriter) -> None:
        if not len(self.model.store.user_profiles.attributes.rows.values):
            return
        importance = self.components[ItemEmbeddings].attribute_importance
        view = self.components[ProfileNeighbors].view._replace(bucket_weights=importance)
        _add_attribute_neighbors(view, query.users, self._members, writer)


class PerceptionSource(_ProfileSource):
    name = "perception"
    groups = (PERCEPTION_NEIGHBORS,)
    required_components = (ProfileNeighbors,)

    def find_neighbors(self, query: Query, writer: NeighborWriter) -> None:
        if len(self.model.store.user_profiles.perception.rows.values):
            _add_perception_neighbors(self.components[ProfileNeighbors].view, query.users, self._members, writer)


@kernel
def _add_attribute_neighbors(
    view: ProfileNeighborView, users: IndexArray, members: SparseAccumulator, writer: NeighborWriter
) -> None:
    for row in range(len(users)):
        find_attribute_neighbors(view, np.int64(users[row]), members)
        add_group(writer, row, np.int64(0), members)


@kernel
def _add_perception_neighbors(
    view: ProfileNeighborView, users: IndexArray, members: SparseAccumulator, writer: NeighborWriter
) -> None:
    for row in range(len(users)):
        find_perception_neighbors(view, np.int64(users[row]), members)
        add_group(writer, row, np.int64(0), members)

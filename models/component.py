"""Components hold the pipeline's state. Stages (sources, extractors and re-ranking steps) read it."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple, cast

from .model import Model
from .numeric.arrays import StateDict, flatten_state, get_substate
from .numeric.index_mapping import IndexMapping
from .query import Query
from .settings import ModelSettings
from .state.edge_table import EdgeColumns
from .state.store import ChangeSet, StateSnapshot


class TrainingData(NamedTuple):
    """The input of `Component.fit`. It is safe to read on any thread.

    Attributes:
        settings: The model settings.
        scale: The lowest and the highest rating.
        ratings: Every row of the rating table, including tombstones.
        sample: The live events of a bounded sample of users, who are renumbered. Items keep their indices.
    """

    settings: ModelSettings
    scale: tuple[float, float]
    ratings: EdgeColumns
    sample: StateSnapshot

    @property
    def item_count(self) -> int:
        return len(self.sample.items)


class Component:
    """An index or a model that stages share. Only `fit` is called outside the thread that owns the model.

    Args:
        model: The live model.
        state: The result of `fit` or of `get_state`. It is empty if there are no `trained_keys` and no stored state.
    """

    name: ClassVar[str]
    """The prefix of the component's checkpoint keys."""
    trained_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that `fit` returns. A component without any is kept across training runs."""

    def __init__(self, model: Model, state: StateDict) -> None:
        self.model = model

    @classmethod
    def fit(cls, data: TrainingData) -> StateDict:
        """Return the state of the instance that replaces the current one after a training run."""
        return {}

    @classmethod
    def can_restore(cls, model: Model, state: StateDict) -> bool:
        """Return whether the checkpoint `state` is usable with `model`. If it is not, the component is refitted."""
        return all(key in state for key in cls.trained_keys)

    @classmethod
    def reindex_state(cls, state: StateDict, users: IndexMapping, items: IndexMapping) -> StateDict:
        """Return `state` for the store after a compaction. By default it is empty, so the component is refitted."""
        return {}

    def apply_changes(self, change_set: ChangeSet) -> None:
        """Update the component after `change_set` was applied to the model.

        An instance that is created from `fit` first receives the rating changes that were made during training.
        """

    def prepare_query(self, query: Query) -> None:
        """Update lazily computed data, so that stages can serve `query` on several threads by reading alone."""

    def get_state(self) -> StateDict:
        """Return the arrays to store in a checkpoint. The component must not modify them afterwards."""
        return {}


def fit_components(component_types: Iterable[type[Component]], data: TrainingData) -> StateDict:
    """Return the fitted state of each of `component_types`, under its name."""
    return flatten_state(**{component_type.name: component_type.fit(data) for component_type in component_types})


class ComponentSet:
    """One instance of each of `component_types`, created from `state` and looked up by type."""

    def __init__(self, model: Model, component_types: Iterable[type[Component]], state: StateDict) -> None:
        self._model = model
        self._instances = {
            component_type: component_type(model, get_substate(state, component_type.name))
            for component_type in component_types
        }

    def __getitem__[C: Component](self, component_type: type[C]) -> C:
        return cast(C, self._instances[component_type])

    def __iter__(self) -> Iterator[Component]:
        return iter(self._instances.values())

    def apply_changes(self, change_set: ChangeSet) -> None:
        for component in self:
            component.apply_changes(change_set)

    def replace_trained(self, state: StateDict, missed_changes: ChangeSet) -> None:
        """Recreate the components that have `trained_keys` from `state`, and apply `missed_changes` to them."""
        for component_type in self._instances:
            if component_type.trained_keys:
                component = component_type(self._model, get_substate(state, component_type.name))
                component.apply_changes(missed_changes)
                self._instances[component_type] = component

    def get_state(self) -> StateDict:
        return flatten_state(**{component.name: component.get_state() for component in self})


class Stage:
    """The base of retrieval sources, feature extractors and re-ranking steps.

    Each worker thread has its own instance, which may therefore hold scratch arrays. A stage must not modify `model` or
    `components`, and must look a component up on each call, because training replaces it.
    """

    required_components: ClassVar[tuple[type[Component], ...]] = ()
    """The pipeline creates, trains and stores every component that a registered stage requires."""

    def __init__(self, model: Model, components: ComponentSet) -> None:
        self.model = model
        self.components = components

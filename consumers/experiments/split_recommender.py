"""A recommender that delegates each user to the strategy of their variant."""

from collections.abc import Callable
from typing import Any, override

import numpy as np

from ...models.component import ComponentSet
from ...models.model import Model
from ...models.numeric.arrays import Float32Array, IndexArray, StateDict, get_substate
from ...models.numeric.index_mapping import IndexMapping
from ...models.ranking.ranked_lists import RankedLists
from ...models.recommenders.base import Recommender
from ...models.recommenders.registry import create_recommender
from ...models.settings import StrategyName
from ...models.state.store import ChangeSet, StateSnapshot
from .assignment import VariantAssigner
from .settings import Experiment

_VARIANT_KEY_PREFIX = "variants."
"""The control's checkpoint keys have no prefix, so its trained state outlives an experiment."""


class SplitRecommender(Recommender):
    """Holds one recommender per strategy of `experiment`. They share `model`. The control serves unknown users.

    Attributes:
        has_untrained_strategy: Whether `state` lacked a strategy that needs training.
    """

    def __init__(self, model: Model, state: StateDict | None, experiment: Experiment) -> None:
        super().__init__(model)
        self.assigner = VariantAssigner(experiment, model.store.users)
        strategies = list(dict.fromkeys(variant.strategy for variant in (experiment.control, *experiment.variants)))
        self._control_strategy = strategies[0]
        states = {strategy: self._extract_state(state or {}, strategy) for strategy in strategies}
        self._recommenders = {name: create_recommender(model, states[name] or None, name) for name in strategies}
        # The last element serves the variant index -1.
        self._strategy_indices = np.array([*(strategies.index(variant.strategy) for variant in experiment.variants), 0])
        self.uses_social_graph = any(recommender.uses_social_graph for recommender in self._recommenders.values())
        self._trainable = {name: each for name, each in self._recommenders.items() if each.is_trainable}
        self.is_trainable = bool(self._trainable)
        self.has_untrained_strategy = not all(states[strategy] for strategy in self._trainable)

    @override
    def get_user_recommender(self, user: int) -> Recommender:
        strategy_index: int = self._get_strategy_indices(np.array([user], np.int32))[0]
        return list(self._recommenders.values())[strategy_index]

    @override
    def rank(self, lists: RankedLists) -> None:
        def rank_part(recommender: Recommender, part: RankedLists) -> RankedLists:
            recommender.rank(part)
            return part

        self._delegate_lists(lists, rank_part)

    @override
    def recommend(self, users: IndexArray, k: int | None = None) -> RankedLists:
        lists = RankedLists.empty(users, k or self.model.settings.top_k)
        self._delegate_lists(lists, lambda recommender, part: recommender.recommend(part.users, k))
        return lists

    @override
    def score_items(self, user: int, items: IndexArray) -> Float32Array:
        return self.get_user_recommender(user).score_items(user, items)

    @override
    def get_components(self) -> ComponentSet | None:
        return next(filter(None, (recommender.get_components() for recommender in self._recommenders.values())), None)

    @override
    def get_feature_weights(self) -> dict[str, dict[str, float]]:
        return next(filter(None, (each.get_feature_weights() for each in self._recommenders.values())), {})

    @override
    def apply_changes(self, change_set: ChangeSet, /) -> None:
        for recommender in self._recommenders.values():
            recommender.apply_changes(change_set)

    @override
    def on_clusters_updated(self) -> None:
        for recommender in self._recommenders.values():
            recommender.on_clusters_updated()

    @override
    def train(self, snapshot: StateSnapshot, /) -> dict[StrategyName, Any]:
        return {strategy: recommender.train(snapshot) for strategy, recommender in self._trainable.items()}

    @override
    def load_training_result(self, result: dict[StrategyName, Any], /) -> None:
        for strategy, recommender in self._trainable.items():
            recommender.load_training_result(result[strategy])

    @override
    def get_state(self) -> StateDict:
        return self._merge_states({name: recommender.get_state() for name, recommender in self._recommenders.items()})

    @override
    def reindex_state(self, state: StateDict, users: IndexMapping, items: IndexMapping) -> StateDict:
        return self._merge_states(
            {
                strategy: recommender.reindex_state(self._extract_state(state, strategy), users, items)
                for strategy, recommender in self._recommenders.items()
            }
        )

    def _get_strategy_indices(self, users: IndexArray) -> np.ndarray:
        return self._strategy_indices[self.assigner.get_variants(users)]

    def _delegate_lists(self, lists: RankedLists, rank: Callable[[Recommender, RankedLists], RankedLists]) -> None:
        """Call `rank` with each recommender and a copy of its users' rows, and write the results to `lists`."""
        strategy_indices = self._get_strategy_indices(lists.users)
        for index, recommender in enumerate(self._recommenders.values()):
            if len(rows := np.flatnonzero(strategy_indices == index)):
                part = rank(recommender, lists.take(rows))
                lists.size[rows], lists.items[rows], lists.scores[rows] = part.size, part.items, part.scores
                lists.reasons[rows], lists.causes[rows] = part.reasons, part.causes

    def _extract_state(self, state: StateDict, strategy: StrategyName) -> StateDict:
        if strategy != self._control_strategy:
            return get_substate(state, _VARIANT_KEY_PREFIX + strategy)
        return get_control_state(state)

    def _merge_states(self, states: dict[StrategyName, StateDict]) -> StateDict:
        return {
            key if strategy == self._control_strategy else f"{_VARIANT_KEY_PREFIX}{strategy}.{key}": array
            for strategy, state in states.items()
            for key, array in state.items()
        }


def get_control_state(state: StateDict) -> StateDict:
    """Return a recommender's `state` without the other variants of the experiment that stored it, if any."""
    return {key: array for key, array in state.items() if not key.startswith(_VARIANT_KEY_PREFIX)}

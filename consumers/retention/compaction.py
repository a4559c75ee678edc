"""Builds a new generation of the engine's models without the expired data, and swaps it in between two batches.

Deleting rows in place would reorder the adjacency lists, whose last entries must be the most recent, and would free no
memory.
"""

import logging
from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np

from ...models.numeric.arrays import IndexArray
from ...models.numeric.index_mapping import IndexMapping
from ...models.state.expiry import ExpiryRule, expire_snapshot
from ...models.state.implied_ratings import FeedbackSettings
from ...models.state.vocabulary import Vocabulary
from ...stream.events.batch import EventBatch
from ..processing.engine import RecommenderEngine
from ..sharding.pruning import prune_snapshot

logger = logging.getLogger(__name__)

_MAX_REPLAY_PASSES = 4
"""Each pass applies the batches that arrived during the previous one, so that few remain for the processing loop."""


class Generation(NamedTuple):
    """The result of `Compaction.build_generation`. The mappings start from the indices of its snapshot."""

    engine: RecommenderEngine
    users: IndexMapping
    items: IndexMapping
    expired_users: IndexArray
    expired_rating_count: int


class Reindexing(NamedTuple):
    """How a compaction changed the indices.

    Attributes:
        new_users: By old user index, the new one, or -1.
        new_items: By old item index, the new one, or -1.
        expired_users: The old indices of the users who expired. A later event may have created the same id again.
        removed_user_ids: The ids that the batches since the snapshot masked in the new store.
    """

    new_users: IndexArray
    new_items: IndexArray
    expired_users: IndexArray
    removed_user_ids: list[str]


class Compaction:
    """Takes a snapshot of `engine`, and logs its batches until `finish`. No other job may run meanwhile.

    Args:
        engine: The live engine.
        rule: What to remove, besides the events that the engine's shard does not retain.
    """

    def __init__(self, engine: RecommenderEngine, rule: ExpiryRule) -> None:
        self._engine, self._rule = engine, rule
        self._snapshot_factories = [engine.prepare_snapshot()]  # popped, so that the job can free the snapshot
        self._rating_count, self._reindex_recommender = len(engine.store.ratings), engine.recommender.reindex_state
        self._pending_batches = engine.batch_log = deque[EventBatch]()
        self._removed_user_ids: list[str] = []

    def build_generation(self) -> Generation | None:
        """Return the new generation, or None if nothing has expired. Call it once, on any thread."""
        if generation := self._build_from_snapshot():
            for _ in range(_MAX_REPLAY_PASSES):
                self._replay_pending_batches(generation.engine)
        return generation

    def finish(self, generation: Generation | None) -> Reindexing | None:
        """Apply the remaining batches to `generation`, and make it the engine's. None leaves the engine unchanged."""
        engine = self._engine
        engine.batch_log = None
        if generation is None:
            return None
        self._replay_pending_batches(generation.engine)
        old_store, new_store = engine.store, generation.engine.store
        engine.replace_models(generation.engine, generation.expired_rating_count)
        logger.info(
            "compaction: expired %d users, %d items and %d user-item pairs",
            len(generation.expired_users),
            len(generation.items.new_indices) - len(generation.items.old_indices),
            generation.expired_rating_count,
        )
        return Reindexing(
            _extend_mapping(generation.users, old_store.users, new_store.users),
            _extend_mapping(generation.items, old_store.items, new_store.items),
            generation.expired_users,
            self._removed_user_ids,
        )

    def _build_from_snapshot(self) -> Generation | None:
        snapshot = self._snapshot_factories.pop()()
        settings, policy = self._engine.settings, self._engine.shard_policy
        feedback_settings = FeedbackSettings(snapshot.scale, settings.interaction_weights, settings.repeatable_types)
        prune = partial(prune_snapshot, policy, feedback_settings, self._rule) if policy else None
        if not (result := expire_snapshot(snapshot.store, self._rule, prune)):
            return None
        expired_users = np.flatnonzero(result.is_expired_user).astype(np.int32)
        recommender_state = self._reindex_recommender(snapshot.recommender_state, result.users, result.items)
        snapshot = snapshot.apply_expiry(result, recommender_state)
        engine = RecommenderEngine(self._engine.settings, snapshot.scale, snapshot, experiment=self._engine.experiment)
        rating_counts = engine.store.ratings.by_source.degrees[: len(engine.store.users)]
        engine.model.factors.erase_users(np.flatnonzero(rating_counts == 0).astype(np.int32))
        expired_rating_count = self._rating_count - len(engine.store.ratings)
        return Generation(engine, result.users, result.items, expired_users, expired_rating_count)

    def _replay_pending_batches(self, engine: RecommenderEngine) -> None:
        if batches := [self._pending_batches.popleft() for _ in range(len(self._pending_batches))]:
            for change_set in engine.process_batch(EventBatch.join(batches)):
                self._removed_user_ids += change_set.removed_user_ids


def _extend_mapping(mapping: IndexMapping, old: Vocabulary, new: Vocabulary) -> IndexArray:
    """Return the index in `new` of each index in `old`, including the ids that were added after the snapshot."""
    new_indices = np.full(len(old), -1, np.int32)
    new_indices[: len(mapping.new_indices)] = mapping.new_indices
    added = [index for index in range(len(mapping.old_indices), len(new)) if new.ids[index] is not None]
    old_indices = old.find_indices([str(new.ids[index]) for index in added])
    new_indices[old_indices[old_indices >= 0]] = np.array(added, np.int32)[old_indices >= 0]
    return new_indices

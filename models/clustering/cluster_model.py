"""The current clusters and diff(t), and the protocol that replaces them with the result of a rebuild."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..factorization.online_model import OnlineFactorModel
from ..numeric.arrays import NO_INDICES, IndexArray, StateDict, sort_unique
from ..settings import ModelSettings
from ..state.edge_table import EdgeChanges
from ..state.store import ChangeSet, StateStore
from .assignment import ClusterVoteContext
from .clusters import Clusters
from .drift import DriftTracker
from .recluster_job import ReclusterJob, ReclusterResult


class _PendingChanges(NamedTuple):
    """The changes since the snapshot of the running rebuild."""

    ratings: deque[EdgeChanges]
    erased_users: list[IndexArray]


class ClusterModel:
    """Keeps the cluster counts and diff(t) up to date between rebuilds.

    Args:
        settings: The model settings.
        store: The stored events.
        factors: The factors to cluster. Their scale is the rating scale.
        positive_threshold: The lowest rating that counts as a like.
        state: The result of `get_state` under the same settings. If None, the users are clustered now.
    """

    drift: DriftTracker
    clusters: Clusters

    def __init__(
        self,
        settings: ModelSettings,
        store: StateStore,
        factors: OnlineFactorModel,
        positive_threshold: float,
        state: StateDict | None = None,
    ) -> None:
        self._settings, self._store, self._factors = settings, store, factors
        self._positive_threshold = positive_threshold
        self._pending_changes: _PendingChanges | None = None
        matrices = factors.create_snapshot(len(store.users), len(store.items))
        job = ReclusterJob(settings, positive_threshold, matrices, store.ratings.columns, NO_INDICES)
        self._load_result(job.restore(state) if state else job.run())

    @property
    def threshold(self) -> float:
        """The value of diff(t) at which a rebuild is due."""
        return self.drift.get_threshold(self._settings, self._factors.scale)

    def create_vote_context(self) -> ClusterVoteContext:
        """Return the inputs of the kernels in `assignment`, with new scratch space."""
        settings = self._settings
        return ClusterVoteContext(
            self.clusters,
            self._factors.current.user,
            self._store.ratings.by_source,
            settings.cold_ratings,
            settings.selection == "average",
            settings.epsilon,
            np.zeros((2, len(self.clusters.sizes))),
        )

    def apply_changes(self, change_set: ChangeSet) -> None:
        """Update diff(t) and the cluster counts after `change_set` was applied to the store."""
        self.clusters = self.clusters.ensure_capacity(len(self._store.users), len(self._store.items))
        if not len(change_set.ratings.row) and not len(change_set.erased_users):
            return
        self.drift.apply_changes(change_set.ratings)
        self.clusters.apply_changes(change_set.ratings, self._positive_threshold)
        if self._pending_changes:
            self._pending_changes.ratings.append(change_set.ratings)
            self._pending_changes.erased_users.append(change_set.erased_users)
        self._erase_users(change_set.erased_users)

    def prepare_rebuild(self) -> Callable[[], ReclusterResult]:
        """Return a function that reclusters the current ratings, on any thread. Pass its result to `finish_rebuild`.

        The function copies the factors when it runs, so they may include later events. That copy is the new r′.
        """
        self._pending_changes = pending_changes = _PendingChanges(deque(), [])
        user_count, item_count = len(self._store.users), len(self._store.items)
        copy_ratings, previous_labels = (
            self._store.ratings.prepare_snapshot(with_timestamps=False),
            self.clusters.labels.copy(),
        )

        def run_rebuild() -> ReclusterResult:
            matrices = self._factors.create_snapshot(user_count, item_count)
            job = ReclusterJob(self._settings, self._positive_threshold, matrices, copy_ratings(), previous_labels)
            # The second pass applies the changes that arrive during the first, so few remain for `finish_rebuild`.
            result = self._replay_pending_changes(job.run(), pending_changes)
            return self._replay_pending_changes(result, pending_changes)

        return run_rebuild

    def finish_rebuild(self, result: ReclusterResult | None) -> None:
        """Apply the changes since `prepare_rebuild` to `result`, and make it current. None cancels the rebuild."""
        pending_changes, self._pending_changes = self._pending_changes, None
        if result and pending_changes:
            self._load_result(self._replay_pending_changes(result, pending_changes))
            # Erasures are applied last, because they read each user's remaining ratings from the current store.
            self._erase_users(sort_unique(np.concatenate([NO_INDICES, *pending_changes.erased_users])))

    def get_state(self) -> StateDict:
        """Return the arrays of the last rebuild, for a checkpoint."""
        return ReclusterResult(self.drift, self.clusters).get_state()

    def _load_result(self, result: ReclusterResult) -> None:
        self.drift = result.drift
        self.clusters = result.clusters.ensure_capacity(len(self._store.users), len(self._store.items))

    def _replay_pending_changes(self, result: ReclusterResult, pending_changes: _PendingChanges) -> ReclusterResult:
        for _ in range(len(pending_changes.ratings)):
            result = result.apply_changes(pending_changes.ratings.popleft(), self._positive_threshold)
        return result

    def _erase_users(self, users: IndexArray) -> None:
        if len(users):
            remaining_ratings = self._store.ratings.columns.take(self._store.ratings.find_rows(users))
            self.drift.erase_users(users, remaining_ratings)
            self.clusters.erase_users(users, remaining_ratings, self._positive_threshold)

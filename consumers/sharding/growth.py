"""Decides when a shard has stored enough of other shards' events to prune them."""

from ..processing.engine import RecommenderEngine

_DUE_GROWTH, _IDLE_GROWTH, _MAX_GROWTH = 1.25, 1.01, 1.5
_MIN_BASE_ROW_COUNT = 100_000
"""Below this, memory is no concern, so a busy stream is not compacted."""


class GrowthMonitor:
    """Compares the row count of `engine` with the count after the last pruning. Without a shard, nothing is due."""

    def __init__(self, engine: RecommenderEngine) -> None:
        self._engine = engine
        self._pruned_row_count = self.row_count
        self._has_pruned = False  # the checkpoint may be unsharded, or from just before a compaction

    @property
    def row_count(self) -> int:
        return self._engine.stored_event_count + len(self._engine.store.feedback.interactions.rows.ts)

    @property
    def is_over_limit(self) -> bool:
        """Whether reading must wait for the pruning, since a backlog would otherwise outpace it."""
        return self._has_grown(_MAX_GROWTH)

    def is_pruning_due(self, *, is_idle: bool = False) -> bool:
        if not (policy := self._engine.shard_policy) or (row_count := self.row_count) <= policy.shared_event_count:
            return False
        if is_idle:
            return not self._has_pruned or row_count > _IDLE_GROWTH * self._pruned_row_count
        return self._has_grown(_DUE_GROWTH)

    def record_pruning(self, added_row_count: int = 0) -> None:
        """Call it after a compaction, with the number of rows that were added since its snapshot."""
        self._pruned_row_count, self._has_pruned = self.row_count - added_row_count, True

    def _has_grown(self, factor: float) -> bool:
        if not (policy := self._engine.shard_policy):
            return False
        return self.row_count > factor * max(self._pruned_row_count, policy.shared_event_count, _MIN_BASE_ROW_COUNT)

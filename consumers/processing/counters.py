"""The engine's counters, which checkpoints store."""

from dataclasses import dataclass, field
from typing import Any, Self

from ...stream.serialization.tie_breaker import RecentDeletions
from .repair_state import RepairState

_CHECKPOINT_KEYS = {
    "event_count": "events",
    "change_count": "changes",
    "backfilled_count": "backfilled",
    "rebuild_count": "rebuilds",
    "change_count_at_rebuild": "rebuilt_at",
    "change_count_at_training": "studied_at",
    "rejected_count_by_code": "rejected",
    "recent_deletions": "recent_deletions",
    "quality_state": "quality",
}
"""The released checkpoint key of each total of `Counters`."""


@dataclass
class Counters:
    """Totals over the whole stream."""

    event_count: int = 0  # accepted events, including duplicates
    change_count: int = 0  # ratings, links and profiles that were inserted, updated or deleted
    backfilled_count: int = 0  # accepted events that came from files
    rebuild_count: int = 0
    change_count_at_rebuild: int = 0  # `change_count` at the snapshot of the last rebuild
    change_count_at_training: int = 0  # `change_count` at the snapshot of the last training run
    rejected_count_by_code: dict[str, int] = field(default_factory=dict)  # replaced, never mutated: threads share it
    recent_deletions: RecentDeletions = field(default_factory=dict)
    repair: RepairState = field(default_factory=RepairState)
    quality_state: dict[str, Any] = field(default_factory=dict)  # of `QualityAggregate`; replaced, never mutated

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Restore the result of `get_state`."""
        totals = {name: state[key] for name, key in _CHECKPOINT_KEYS.items() if key in state}
        return cls(**totals, repair=RepairState.model_validate(state.get("repair", {})))

    def get_state(self) -> dict[str, Any]:
        """Return the JSON object that a checkpoint stores."""
        totals = {key: getattr(self, name) for name, key in _CHECKPOINT_KEYS.items()}
        return totals | {"repair": self.repair.model_dump(mode="json")}

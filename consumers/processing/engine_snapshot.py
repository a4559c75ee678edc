"""An immutable copy of the engine, and its keys in a checkpoint."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...models.numeric.arrays import (
    StateDict,
    decode_json_array,
    encode_json_array,
    flatten_state,
    get_substate,
)
from ...models.settings import ModelSettings
from ...models.state.expiry import ExpiryResult
from ...models.state.store import StateSnapshot
from ...stream.setting_types import DEFAULT_SCALE
from ...stream.shard import Shard
from ..sharding.settings import ShardPolicy
from .counters import Counters

# The keys in the state of `Model` whose arrays have a row per user, and per item.
_USER_STATE_KEYS = "factors.user", "factors.user_notes", "rebuilt.user", "rebuilt.label"
_ITEM_STATE_KEYS = "factors.item", "factors.item_notes", "rebuilt.item"


class EngineSnapshot(NamedTuple):
    """The state of a `RecommenderEngine` between two batches. Any thread may read it."""

    store: StateSnapshot
    model_state: StateDict

    @classmethod
    def from_components(
        cls, store: StateSnapshot, metadata: np.ndarray, recommender_state: StateDict, shared_model_state: StateDict
    ) -> EngineSnapshot:
        """Assemble a snapshot. `metadata` is the result of `encode_metadata`."""
        return cls(store, {"engine": metadata} | flatten_state(strategy=recommender_state, model=shared_model_state))

    @classmethod
    def from_state(cls, state: StateDict) -> EngineSnapshot:
        """Restore the arrays that `iter_arrays` yielded."""
        return cls(StateSnapshot.from_state(get_substate(state, "facts")), get_substate(state, "learned"))

    def apply_expiry(self, expiry: ExpiryResult, recommender_state: StateDict) -> EngineSnapshot:
        """Return a snapshot of `expiry.snapshot` and `recommender_state`, with the retained rows of the models."""
        state = self.shared_model_state
        state |= {key: expiry.users.take_rows(state[key]) for key in _USER_STATE_KEYS}
        state |= {key: expiry.items.take_rows(state[key]) for key in _ITEM_STATE_KEYS}
        return self.from_components(expiry.snapshot, self.model_state["engine"], recommender_state, state)

    def iter_arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each checkpoint key with its array. The store's arrays are created one at a time."""
        yield from ((f"facts.{name}", array) for name, array in self.store.iter_arrays())
        yield from ((f"learned.{name}", array) for name, array in self.model_state.items())

    @property
    def scale(self) -> tuple[float, float]:
        """The scale of the models."""
        low, high = self._metadata["scale"]
        return low, high

    @property
    def rating_scale(self) -> tuple[float, float] | None:
        """`scale`, or None if the engine was given none."""
        return self.scale if self._metadata.get("has_scale", True) else None

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings.model_validate(self._metadata["params"])

    @property
    def counters(self) -> Counters:
        return Counters.from_state(self._metadata["counters"])

    @property
    def monitor_state(self) -> dict[str, Any]:
        return self._metadata["monitor"]

    @property
    def watermark_state(self) -> dict[str, Any] | None:
        """None if the engine had no retention."""
        return self._metadata.get("watermark")

    @property
    def shard_policy(self) -> ShardPolicy | None:
        """None if the engine stored every user."""
        fields = self._metadata.get("shard")
        return ShardPolicy(Shard(fields["index"], fields["count"]), fields["shared_events"]) if fields else None

    @property
    def recommender_state(self) -> StateDict:
        return get_substate(self.model_state, "strategy")

    @property
    def shared_model_state(self) -> StateDict:
        """The state of `Model`."""
        return get_substate(self.model_state, "model")

    @property
    def _metadata(self) -> dict[str, Any]:
        return decode_json_array(self.model_state["engine"])


def encode_metadata(
    rating_scale: tuple[float, float] | None,
    settings: ModelSettings,
    counters: Counters,
    monitor_state: dict[str, Any],
    watermark_state: dict[str, Any] | None,
    shard_policy: ShardPolicy | None = None,
) -> np.ndarray:
    """Return the JSON array from which `EngineSnapshot` reads these values."""
    metadata: dict[str, Any] = {"scale": rating_scale or DEFAULT_SCALE, "has_scale": rating_scale is not None}
    metadata |= {"params": settings.model_dump(), "counters": counters.get_state()}
    if shard_policy:
        (index, count), shared_event_count = shard_policy
        metadata["shard"] = {"index": index, "count": count, "shared_events": shared_event_count}
    return encode_json_array(metadata | {"monitor": monitor_state, "watermark": watermark_state})

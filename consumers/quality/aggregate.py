"""The sums of every replica that has taken part in a measurement, as a grow-only counter (a CRDT).

Only a replica increases its own sums, and a merge keeps the larger copy of each replica's. So it may be merged
from Redis or from any replica's checkpoint, in any order and repeatedly, without counting an event twice.
"""

import logging
from base64 import b64decode, b64encode
from time import time
from typing import Any

import numpy as np
import orjson

from .counts import Counts, create_counts
from .coverage import Sketch

logger = logging.getLogger(__name__)


class QualityAggregate:
    """The sums of one measurement.

    Args:
        measurement_id: Identifies the settings that the sums depend on. An aggregate with another one is not merged.
        replica_id: The replica that owns `local_counts`. It must be stable across restarts.
        unit_count: The number of buckets in all variants.

    Attributes:
        started_at: When the measurement began, in epoch seconds.
        sketches: The items in the published lists, by subset of the users. Checkpoints do not store them.
    """

    def __init__(self, measurement_id: str, replica_id: str, unit_count: int) -> None:
        self._measurement_id, self._replica_id = measurement_id, replica_id
        self._counts_by_replica = {replica_id: create_counts(unit_count)}
        self.started_at = round(time(), 3)
        self.sketches: dict[str, Sketch] = {}

    @property
    def local_counts(self) -> Counts:
        """The array that this replica adds to."""
        return self._counts_by_replica[self._replica_id]

    def sum_counts(self) -> Counts:
        total: Counts = np.sum(list(self._counts_by_replica.values()), axis=0)
        return total

    def get_state(self) -> dict[str, Any]:
        """Return the JSON object that a checkpoint stores."""
        counts = {replica: _encode(counts) for replica, counts in self._counts_by_replica.items() if counts.any()}
        return {"measurement": self._measurement_id, "since": self.started_at, "counts_by_replica": counts}

    def merge_state(self, state: dict[str, Any]) -> None:
        """Merge a result of `get_state`, unless it is from another measurement."""
        if state.get("measurement") != self._measurement_id:
            return
        self.started_at = min(self.started_at, state["since"])
        for replica_id, encoded in state["counts_by_replica"].items():
            counts = np.frombuffer(b64decode(encoded), np.float64).reshape(self.local_counts.shape)
            if replica_id not in self._counts_by_replica or counts.sum() > self._counts_by_replica[replica_id].sum():
                self._counts_by_replica[replica_id] = counts.copy()

    def to_json(self) -> bytes:
        """Return the value of the Redis key. Equal aggregates give equal bytes."""
        sketches = {subset: _encode(sketch) for subset, sketch in self.sketches.items()}
        return orjson.dumps(self.get_state() | {"sketches": sketches}, option=orjson.OPT_SORT_KEYS)

    def merge_json(self, payload: bytes) -> None:
        """Merge a result of `to_json`, and adopt its sketches. A malformed `payload` is logged and skipped."""
        try:
            document = orjson.loads(payload)
            self.merge_state(document)
            if document["measurement"] == self._measurement_id:
                encoded = document["sketches"]
                self.sketches = {subset: np.frombuffer(b64decode(encoded[subset]), np.uint32) for subset in encoded}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            logger.warning("replacing the malformed quality aggregate in Redis: %r", error)


def _encode(array: np.ndarray) -> str:
    return b64encode(array.tobytes()).decode()

"""The time series of diff(t), for charts."""

from time import time
from typing import Literal, NamedTuple

_MAX_ENTRIES = 600

type RebuildTrigger = Literal["threshold", "drift", "quiet", "age"]
"""The released labels for: diff(t) reached its threshold, the error rose, the stream is idle, the clusters are old."""


class DriftSample(NamedTuple):
    """diff(t) and its threshold after `events` events. The released JSON form is an array in this order."""

    events: int
    diff: float
    threshold: float


class RebuildRecord(NamedTuple):
    """A rebuild that was applied after `events` events."""

    events: int
    cause: RebuildTrigger
    diff_before: float
    threshold: float
    diff_after: float

    def to_json_object(self) -> dict[str, object]:
        """Return the released form in `thawrec:dashboard` and `evaluate --json`."""
        return {
            "events": self.events,
            "cause": self.cause,
            "diff_before": self.diff_before,
            "threshold": self.threshold,
            "diff_after": self.diff_after,
        }


class DriftHistory:
    """Covers the whole stream in bounded memory, by dropping every second sample at `_MAX_ENTRIES`."""

    def __init__(self) -> None:
        self.points: list[DriftSample] = []
        self.rebuilds: list[RebuildRecord] = []
        self.last_rebuild_at: float | None = None
        """The Unix time of the last entry in `rebuilds`."""
        self._min_event_spacing = 1

    def record_sample(self, sample: DriftSample) -> None:
        points = self.points
        if len(points) > 1 and points[-1].events - points[-2].events < self._min_event_spacing:
            points.pop()
        points.append(sample)
        if len(points) > _MAX_ENTRIES:
            self._min_event_spacing = 2 * (sample.events - points[0].events) // _MAX_ENTRIES + 1
            del points[-2:0:-2]

    def record_rebuild(self, rebuild: RebuildRecord) -> None:
        self.rebuilds.append(rebuild)
        self.last_rebuild_at = time()
        del self.rebuilds[:-_MAX_ENTRIES]

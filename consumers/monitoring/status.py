"""The status of a replica and of the service. It imports no numerical library, so commands load it quickly.

Each alias is a released JSON field, which replicas of different releases exchange. Unknown fields are ignored.
"""

import math
from collections.abc import Iterable
from enum import IntEnum
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ..quality.schema import ExperimentStatus, QualityStatus, VariantStatus

type ServiceState = Literal["catching up", "joining", "serving", "cut off", "stopped"]


class Readiness(IntEnum):
    """How up to date a replica is. The values are released."""

    STARTING = 0  # it has not yet caught up, and writes no list
    LAGGING = 1  # it has fallen far behind, and has not caught up since
    READY = 2


class RepairStatus(BaseModel):
    """The progress or the result of one repair on one replica."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, defer_build=True)

    request_id: Annotated[str | None, Field(alias="id")]
    """Of the last request that the replica has started."""
    is_finished: Annotated[bool, Field(alias="finished")] = False
    repaired_count: Annotated[int, Field(alias="repaired")] = 0
    """The rejected events that are now valid. It is set when the repair finishes."""
    rejected_count: Annotated[int, Field(alias="rejected")] = 0
    lost_count: Annotated[int, Field(alias="lost")] = 0
    """The rejected events that Kafka has deleted."""
    expired_ends: Annotated[dict[str, int], Field(alias="deleted_before")] = {}
    """The first available offset of each partition in which Kafka may have deleted requested records."""

    def format_counts(self) -> str:
        return (
            f"{self.repaired_count:,} rejected events repaired, {self.rejected_count:,} rejected again, "
            f"{self.lost_count:,} no longer in Kafka"
        )


class Status(BaseModel):
    """The fields of both statuses. Timestamps are epoch seconds."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, defer_build=True)

    state: Annotated[ServiceState, Field(alias="state")]
    reported_at: Annotated[float, Field(alias="at")]
    problems: Annotated[dict[str, str], Field(alias="problems")]
    """An error message for each component that has one."""
    strategy: Annotated[str, Field(alias="strategy")]
    scale: Annotated[tuple[float, float], Field(alias="scale")]
    is_synthetic: Annotated[bool, Field(alias="generated")] = False

    rating_count: Annotated[int, Field(alias="ratings")]
    interaction_count: Annotated[int, Field(alias="interactions")] = 0
    """The distinct (user, item, type) triples."""
    link_count: Annotated[int, Field(alias="links")]
    user_count: Annotated[int, Field(alias="users")]
    item_count: Annotated[int, Field(alias="items")]

    event_count: Annotated[int, Field(alias="events")]
    events_per_second: Annotated[float, Field(alias="events_per_second")]
    backfilled_count: Annotated[int, Field(alias="backfilled")] = 0
    rejected_count: Annotated[int, Field(alias="rejected")]
    rejected_count_by_code: Annotated[dict[str, int], Field(alias="rejected_by_reason")]
    pending_dead_letter_count: Annotated[int, Field(alias="dead_letters_pending")] = 0
    failed_dead_letter_count: Annotated[int, Field(alias="dead_letters_failed")]
    lag_records: Annotated[int, Field(alias="lag")]
    watermark_at: Annotated[float | None, Field(alias="watermark")] = None
    """Events that are dated before it have expired."""
    late_event_count: Annotated[int, Field(alias="late_events")] = 0

    rebuild_count: Annotated[int, Field(alias="rebuilds")]
    diff: Annotated[float, Field(alias="diff")]
    diff_threshold: Annotated[float, Field(alias="threshold")]
    diff_at_rebuild: Annotated[float, Field(alias="diff_at_rebuild")]
    rmse: Annotated[float, Field(alias="rmse")]
    mae: Annotated[float, Field(alias="mae")]

    pending_list_count: Annotated[int, Field(alias="pending_lists")]
    ranked_list_count: Annotated[int, Field(alias="lists_ranked")]
    written_list_count: Annotated[int, Field(alias="lists_written")]
    publishing_seconds: Annotated[float, Field(alias="publishing_seconds")]
    title_eviction_count: Annotated[int, Field(alias="title_evictions")] = 0
    freshness_p50_seconds: Annotated[float | None, Field(alias="freshness_p50")]
    freshness_p99_seconds: Annotated[float | None, Field(alias="freshness_p99")]

    is_kafka_up: Annotated[bool, Field(alias="kafka_up")] = True
    is_redis_up: Annotated[bool, Field(alias="redis_up")] = True
    job_seconds_by_kind: Annotated[dict[str, float], Field(alias="job_seconds")]
    checkpoint_saved_at: Annotated[float | None, Field(alias="checkpoint_at")] = None
    max_iteration_seconds: Annotated[float, Field(alias="longest_pause")] = 0
    memory_peak_fraction: Annotated[float | None, Field(alias="memory_peak_ratio")] = None
    """The expected memory use at the peak of a job, as a fraction of the tightest limit."""

    quality: Annotated[QualityStatus | None, Field(alias="quality")] = None
    """Like `experiment` and `variants`, it covers the whole service, also in a replica's status."""
    experiment: Annotated[ExperimentStatus | None, Field(alias="experiment")] = None
    variants: Annotated[dict[str, VariantStatus], Field(alias="variants")] = {}

    def to_json(self) -> bytes:
        """Serialize the fields that were set. The demo has no servers, and omits their fields."""
        return self.model_dump_json(exclude_unset=True).encode()


class ReplicaStatus(Status):
    """The value of `thawrec:replica:<id>`."""

    replica_id: Annotated[str, Field(alias="replica")]
    assignment: Annotated[tuple[int, int] | None, Field(alias="share")]
    """The index of the replica's subset of the users, and the number of subsets. Index 0 is the leader."""
    readiness: Annotated[Readiness, Field(alias="standing")] = Readiness.READY
    shard: Annotated[tuple[int, int] | None, Field(alias="shard")] = None
    """The index and the count of `--shard`. The counts of users and of their events then cover only owned users."""
    stored_event_count: Annotated[int, Field(alias="stored_events")] = 0
    """The ratings, interactions and links in memory, including those of other shards' users."""
    repair: Annotated[RepairStatus | None, Field(alias="repair")] = None
    """Of the running or the last repair. Release 0.1 omits the field."""


class ServiceStatus(Status):
    """The value of `thawrec:status`."""

    replica_count: Annotated[int, Field(alias="replicas")]
    shard_count: Annotated[int, Field(alias="shards")] = 1
    missing_shards: Annotated[list[int], Field(alias="missing_shards")] = []


def aggregate_statuses(local_status: ReplicaStatus, peer_statuses: Iterable[ReplicaStatus]) -> ServiceStatus:
    """Combine the statuses of all replicas.

    Replicas store the same events, so `local_status` provides those counts. Work is summed, delays take their maximum,
    and every replica's problems are included.
    """
    statuses = [local_status, *peer_statuses]
    assigned = [status for status in statuses if status.assignment] or [local_status]
    service = ServiceStatus.model_validate(local_status.model_dump(exclude_unset=True) | {"replicas": len(statuses)})
    service.pending_list_count = sum(status.pending_list_count for status in assigned)
    service.ranked_list_count = sum(status.ranked_list_count for status in assigned)
    service.written_list_count = sum(status.written_list_count for status in assigned)
    service.publishing_seconds = sum(status.publishing_seconds for status in assigned)
    service.failed_dead_letter_count = sum(status.failed_dead_letter_count for status in assigned)
    service.lag_records = max(status.lag_records for status in assigned)
    service.freshness_p50_seconds = _get_maximum(status.freshness_p50_seconds for status in assigned)
    service.freshness_p99_seconds = _get_maximum(status.freshness_p99_seconds for status in assigned)
    if peak_fraction := _get_maximum(status.memory_peak_fraction for status in statuses):
        service.memory_peak_fraction = peak_fraction
    service.problems = {name: message for status in reversed(statuses) for name, message in status.problems.items()}
    if local_status.state == "serving" and local_status.assignment:
        subset_count = local_status.assignment[1]
        assignments = {status.assignment for status in assigned}
        if unserved_count := sum((index, subset_count) not in assignments for index in range(subset_count)):
            service.state = "joining"
            service.pending_list_count += math.ceil(local_status.user_count * unserved_count / subset_count)
    return service


def _get_maximum(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)

"""What follows from the statuses of all shards' replicas: the service status, and the lead shard."""

from collections.abc import Iterable, Sequence

from ..monitoring import problems
from ..monitoring.status import Readiness, ReplicaStatus, ServiceState, ServiceStatus, aggregate_statuses

_STATES_FROM_WORST: list[ServiceState] = ["cut off", "catching up", "joining", "serving"]


def find_lead_shard(statuses: Iterable[ReplicaStatus]) -> int | None:
    """Return the index of the shard that writes the keys that belong to no user: the lowest of the most up to date."""
    candidates = ((-status.readiness, status.shard[0]) for status in statuses if status.shard and status.readiness)
    return min(candidates, default=(0, None))[1]


def find_ready_shards(statuses: Iterable[ReplicaStatus]) -> set[int]:
    return {status.shard[0] for status in statuses if status.shard and status.readiness is Readiness.READY}


def aggregate_shard_statuses(statuses: Sequence[ReplicaStatus], shard_count: int) -> ServiceStatus:
    """Add up the shards. `statuses` are in the order of precedence for writing the service status."""
    statuses_by_shard: dict[int, list[ReplicaStatus]] = {}
    for status in statuses:
        if status.shard and status.shard[1] == shard_count:
            statuses_by_shard.setdefault(status.shard[0], []).append(status)
    shards = [aggregate_statuses(first, others) for first, *others in statuses_by_shard.values()]
    service = aggregate_statuses(statuses[0], statuses[1:]).model_copy(deep=True)
    service.user_count = sum(shard.user_count for shard in shards)
    service.rating_count = sum(shard.rating_count for shard in shards)
    service.interaction_count = sum(shard.interaction_count for shard in shards)
    service.link_count = sum(shard.link_count for shard in shards)
    service.pending_list_count = sum(shard.pending_list_count for shard in shards)
    service.lag_records = max(shard.lag_records for shard in shards)
    for name, variant in service.variants.items():
        variant["users"] = sum(shard.variants[name]["users"] for shard in shards if name in shard.variants)
    service.shard_count = shard_count
    service.missing_shards = [index for index in range(shard_count) if index not in statuses_by_shard]
    states = [shard.state for shard in shards]
    if service.missing_shards:
        states.append("joining")
        names = ", ".join(f"{index}/{shard_count}" for index in service.missing_shards)
        service.problems[problems.MISSING_SHARDS] = (
            f"no replica of shard {names} is running; its users' lists are not updated, and the counts omit them"
        )
    service.state = min(states, key=_STATES_FROM_WORST.index)
    return service

"""The liveness, health and readiness checks. Each returns the reason for its failure, or None."""

from time import monotonic
from typing import Protocol

from .problems import UNHEALTHY_LABELS
from .status import ReplicaStatus

STALL_TIMEOUT_SECONDS = 15


class HealthSource(Protocol):
    """The attributes of `ConsumerService` that other threads may read."""

    last_heartbeat_at: float
    status: ReplicaStatus


class Health:
    def __init__(self) -> None:
        self.service: HealthSource | None = None
        """None until startup has finished."""

    def check_liveness(self) -> str | None:
        """Fail only for what a restart can fix."""
        if self.service and (stall_seconds := monotonic() - self.service.last_heartbeat_at) > STALL_TIMEOUT_SECONDS:
            return f"the processing loop has stalled for {stall_seconds:.0f} s"
        return None

    def check_health(self) -> str | None:
        """Also fail during startup, while Kafka or Redis is unavailable, and for `UNHEALTHY_LABELS`."""
        if not self.service:
            return "starting"
        status = self.service.status
        is_up_by_server = {"Kafka": status.is_kafka_up, "Redis": status.is_redis_up}
        failures = [f"{server} is unavailable" for server, is_up in is_up_by_server.items() if not is_up]
        failures += [status.problems[label] for label in UNHEALTHY_LABELS if label in status.problems]
        return self.check_liveness() or "; ".join(failures) or None

    def check_readiness(self) -> str | None:
        """Also fail unless the replica has caught up and is writing the lists of its users."""
        state = self.service.status.state if self.service else "starting"
        return self.check_health() or (None if state == "serving" else state)

"""Read the rejected events again, after restarting the service with a corrected --map, --scale or the like.

  thawrec repair
  thawrec repair --since 2026-03-01T09:00Z

Every replica reads the records from Kafka while it keeps serving. Events keep their original times, so newer events
and erasures still win, and repeating the command is safe. Interrupting it does not stop the repair.
"""

import sys
from contextlib import closing
from time import monotonic, sleep
from typing import Annotated

from pydantic import AfterValidator, Field
lazy import numpy as np

from ...stream.errors import ThawrecError
from ...stream.events.timestamps import get_time_ms, parse_timestamp, to_milliseconds
from ...stream.redis.settings import RedisSettings
lazy from ...consumers.monitoring.status import RepairStatus, ReplicaStatus
lazy from ...consumers.repair.requests import RepairRequest, read_pending_requests, submit_request
lazy from ...stream.redis.writer import RedisWriter

_POLL_INTERVAL_SECONDS = 0.25
_PROGRESS_INTERVAL_SECONDS = 10


def _parse_time_ms(text: str) -> int:
    timestamp_ms = to_milliseconds(np.array([parse_timestamp(text)]))[0]
    if not 0 <= timestamp_ms <= get_time_ms():
        raise ValueError("should be between 1970 and now; a time without a zone is in UTC")
    return int(timestamp_ms)


def _validate_time(text: str) -> str:
    _parse_time_ms(text)
    return text


class CommandSettings(RedisSettings):
    since: Annotated[str, AfterValidator(_validate_time)] | None = Field(
        None, description="read all records from this date or epoch time on, also those that were accepted or ignored"
    )


def run_command(settings: CommandSettings) -> None:
    request = RepairRequest(since_ms=_parse_time_ms(settings.since) if settings.since else None)
    with closing(RedisWriter(settings)) as writer:
        if writer.status() is None:
            raise ThawrecError(
                f"Redis has no key {writer.keys.status}. Is 'thawrec consume' running with the same --namespace?"
            )
        submit_request(writer, request)
        statuses = _wait_for_replicas(writer, request)
    if not statuses:
        print("No replica is running. Each one runs the repair when it starts, so start them with the corrected flags.")
    for replica_id, status in statuses.items():
        print(f"{replica_id}: {status.format_counts()}")
    expired_ends = {name: end for status in statuses.values() for name, end in status.expired_ends.items()}
    for partition, offset in expired_ends.items():
        print(f"Kafka has deleted the records before offset {offset:,} of {partition}, so they were not read again.")
    if any(status.rejected_count for status in statuses.values()):
        print("'thawrec status' has the reasons. If a setting is still wrong, restart with it and repair again.")


def _wait_for_replicas(writer: RedisWriter, request: RepairRequest) -> dict[str, RepairStatus]:
    """Return the result of each running replica by its id, once all of them have finished `request`."""
    results: dict[str, RepairStatus] = {}
    progress_due_at = monotonic() + _PROGRESS_INTERVAL_SECONDS
    while True:
        submit_request(writer, request)  # again, if Redis has lost it
        accepted_ids = {request.id, *(later.id for later in read_pending_requests(writer, request.id))}
        replicas = list(map(ReplicaStatus.model_validate, writer.replicas().values()))
        for replica in replicas:
            if replica.repair and replica.repair.is_finished and replica.repair.request_id in accepted_ids:
                results.setdefault(replica.replica_id, replica.repair)
        if not (pending_replicas := [replica for replica in replicas if replica.replica_id not in results]):
            return results
        for replica in pending_replicas:
            if "repair" not in replica.model_fields_set:
                raise ThawrecError(
                    f"replica {replica.replica_id} runs an earlier release; it repairs once it is upgraded"
                )
        if monotonic() >= progress_due_at:
            progress_due_at += _PROGRESS_INTERVAL_SECONDS
            for replica in pending_replicas:
                progress = "; ".join([f"{replica.lag_records:,} records remain", *replica.problems.values()])
                print(f"{replica.replica_id}: {progress}", file=sys.stderr)
        sleep(_POLL_INTERVAL_SECONDS)

"""Show the status of the service and its replicas, as last written to Redis.

--json adds `age` in seconds, `old`, and the status of each running replica under `replica_statuses`.
"""

import time
lazy import json

from pydantic import ValidationError

from ...stream.errors import ThawrecError
from ...stream.redis.settings import RedisSettings
from ..settings import JsonOutputSettings
lazy from ...consumers.monitoring.status import ReplicaStatus, Status
lazy from ...consumers.monitoring.status_warnings import MAX_STATUS_AGE_SECONDS
lazy from ..output.status_report import print_status_report


class CommandSettings(RedisSettings, JsonOutputSettings):
    pass


def run_command(settings: CommandSettings) -> None:
    with settings.create_reader() as reader:
        status_document, replica_documents = reader.status(), reader.replicas()
    if status_document is None:
        raise ThawrecError(
            f"Redis at {reader.client_factory.address} has no key {reader.keys.status}. "
            "Is 'thawrec consume' running with the same --namespace?"
        )
    try:
        status = Status.model_validate(status_document)
        replicas = [ReplicaStatus.model_validate(document) for document in replica_documents.values()]
    except ValidationError:
        raise ThawrecError(f"{reader.keys.status} or a replica's key is not a status; check --namespace") from None
    age_seconds = max(time.time() - status.reported_at, 0)
    is_stale = age_seconds > MAX_STATUS_AGE_SECONDS
    if settings.print_json:
        extra_fields = {"age": round(age_seconds, 3), "old": is_stale, "replica_statuses": replica_documents}
        print(json.dumps(status_document | extra_fields))
    else:
        print_status_report(status, replicas, is_stale=is_stale)

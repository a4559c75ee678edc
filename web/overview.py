"""The document of `GET /overview`."""

from time import time
from typing import Any

from ..consumers.monitoring.status import Status
from ..consumers.monitoring.status_warnings import MAX_STATUS_AGE_SECONDS, list_warnings
from .readers import BlockingReader


def read_overview(reader: BlockingReader) -> dict[str, Any]:
    """Read the dashboard's data from `reader`. The call blocks."""
    status, replicas = reader.status(), reader.replicas()
    return {
        "status": status,
        "replicas": replicas,
        "dashboard": reader.dashboard(),
        "warnings": list_warnings(Status.model_validate(status)) if status else [],
        "replica_warnings": {
            replica_id: list_warnings(Status.model_validate(replica)) for replica_id, replica in replicas.items()
        },
        "max_status_age": MAX_STATUS_AGE_SECONDS,
        "now": time(),
    }

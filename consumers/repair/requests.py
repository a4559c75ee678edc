"""The requests that `thawrec repair` leaves in Redis. Every replica runs each of them once, in order."""

from uuid import uuid4

from pydantic import BaseModel, Field, ValidationError

from ...stream.errors import ThawrecError
from ...stream.redis.writer import RedisWriter

_MAX_STORED_REQUESTS = 32


class RepairRequest(BaseModel):
    """Its field names are those of the JSON in Redis."""

    id: str = Field(default_factory=lambda: uuid4().hex[:12])
    since_ms: int | None = None
    """The record timestamp to read from. If None, each partition is read from its first rejected event."""


class _StoredRequests(BaseModel):
    repairs: list[RepairRequest]


def submit_request(writer: RedisWriter, request: RepairRequest) -> None:
    """Append `request`. The earlier ones remain for a replica that is stopped, or is restored from a backup."""
    while request not in (requests := _parse_requests(payload := writer.get_repair_requests())):
        new_payload = _StoredRequests(repairs=[*requests, request][-_MAX_STORED_REQUESTS:]).model_dump_json().encode()
        if writer.replace_repair_requests(new_payload, payload or b"") is None:
            raise ThawrecError(f"the Redis key {writer.keys.repairs} was not written by thawrec; delete or rename it")


def read_pending_requests(writer: RedisWriter, last_request_id: str | None) -> list[RepairRequest]:
    """Return the requests after `last_request_id`, or all of them if it is not stored."""
    requests = _parse_requests(writer.get_repair_requests())
    request_ids = [request.id for request in requests]
    return requests[request_ids.index(last_request_id) + 1 :] if last_request_id in request_ids else requests


def _parse_requests(payload: bytes | None) -> list[RepairRequest]:
    try:
        return _StoredRequests.model_validate_json(payload or b"").repairs
    except ValidationError:
        return []

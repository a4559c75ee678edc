"""The protocol between readers and consumers for queries that no stored list answers.

A reader appends an entry with one or more requests to the queue, a Redis list, and waits on a reply key of its own. A
consumer removes the entry, and pushes one list per request to that key. An entry is

    ENQUEUED_AT_MS REQUEST_COUNT REPLY_ID JSON_ARRAY

Its time is from the clock of Redis, so the clocks of readers and consumers need not agree. Requests and replies contain
ids, so the queue expires with its newest entry, both scripts drop expired entries, and a reply expires unread.

With shards, a request for a user goes to the queue of the user's shard. Running shards store their count in Redis, and
an entry that was routed with another count is refused, which tells the reader the right one.
"""

import secrets
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple, Self

import orjson

from ..errors import UnavailableError
from ..queries.inspection_request import InspectionRequest
from ..queries.list_request import ListRequest
from ..shard import get_shard_index
from .key_schema import KeySchema, Recommendations

MAX_REQUESTS_PER_ENTRY = 32
MAX_QUEUE_LENGTH = 1024
MAX_ENTRY_AGE_MS = 500
REPLY_TTL_MS = 1000
SHARD_COUNT_TTL_MS = 2000
REPLY_TIMEOUT_SECONDS = 0.7
"""Redis ends a BLPOP up to 0.1 s late, and the caller must get its error within a second."""

_REQUEST_FIELDS = "kind", "key", "k", "offset", "exclude", "filter", "seed", "candidate"
"""A request is an array of these. An `InspectionRequest` has two more elements, and its answer is a report."""
_get_request_fields = attrgetter(*_REQUEST_FIELDS)

# A script that has run a write command may continue at `maxmemory`, so each starts with PEXPIRE. The keys are bounded.
_PRELUDE = f"""
local queue, shard_count_key, time = KEYS[1], KEYS[2], redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function is_expired(entry) return math.abs(now - (string.match(entry, '^(%d+) %d') or 0)) > {MAX_ENTRY_AGE_MS} end
redis.call('PEXPIRE', queue, {MAX_ENTRY_AGE_MS})
"""

_ENQUEUE = f"""{_PRELUDE}
local shard_count = tonumber(redis.call('GET', shard_count_key) or 1)
if shard_count ~= tonumber(ARGV[2]) then return -shard_count end
local oldest = redis.call('LINDEX', queue, 0)
while oldest and is_expired(oldest) do
  redis.call('LPOP', queue)
  oldest = redis.call('LINDEX', queue, 0)
end
if redis.call('LLEN', queue) >= {MAX_QUEUE_LENGTH} then return 0 end
redis.call('RPUSH', queue, string.format('%.0f ', now) .. ARGV[1])
return redis.call('PEXPIRE', queue, {MAX_ENTRY_AGE_MS})
"""

REPLY_AND_DEQUEUE = f"""{_PRELUDE}
if ARGV[2] ~= '1' then redis.call('SET', shard_count_key, ARGV[2], 'PX', {SHARD_COUNT_TTL_MS}) end
for i = 4, #KEYS do
  redis.call('RPUSH', KEYS[i], ARGV[i - 1])
  redis.call('PEXPIRE', KEYS[i], {REPLY_TTL_MS})
end
local entries, remaining_count = {{}}, tonumber(ARGV[1])
while remaining_count > 0 do
  local entry = redis.call('LPOP', queue) or KEYS[3] ~= queue and redis.call('LPOP', KEYS[3])
  if not entry then break end
  if not is_expired(entry) then
    entries[#entries + 1] = entry
    remaining_count = remaining_count - string.match(entry, '^%d+ (%d+)')
  end
end
return entries
"""
"""KEYS are the shard's queue, the key of the shard count, the common queue and the reply keys. ARGV are the number of
requests to dequeue, the shard count, and the replies. Without shards, both queues are the common one."""


class UnansweredQueryError(UnavailableError):
    """Redis is available, but no consumer answered a query: none is running and caught up, or all are overloaded."""


def get_request_shard(request: ListRequest, shard_count: int) -> int | None:
    """Return the index of the only shard that can answer `request`, or None if any consumer can."""
    is_sharded = shard_count > 1 and request.kind == "user" and request.key
    return get_shard_index(request.key, shard_count) if is_sharded else None


class OutgoingEntry(NamedTuple):
    """The arguments of the two commands with which a reader sends requests and receives their lists.

    EVAL returns 1, or 0 if the queue is full, or the negated shard count if the entry assumed another.
    """

    eval_arguments: tuple[Any, ...]
    blpop_arguments: tuple[list[str], float]

    @classmethod
    def from_requests(cls, keys: KeySchema, requests: Sequence[ListRequest], shard_count: int = 1) -> Self:
        """Encode up to `MAX_REQUESTS_PER_ENTRY` `requests`, which must have the same `get_request_shard`."""
        reply_id = secrets.token_hex(12)
        entry = b"%d %b %b" % (len(requests), reply_id.encode(), orjson.dumps(list(map(_encode_request, requests))))
        queue_key = keys.format_queue_key(get_request_shard(requests[0], shard_count))
        eval_arguments = _ENQUEUE, 2, queue_key, keys.shard_count, entry, shard_count
        return cls(eval_arguments, ([keys.format_reply_key(reply_id)], REPLY_TIMEOUT_SECONDS))


class IncomingEntry(NamedTuple):
    """An entry that a consumer has dequeued."""

    reply_id: str
    requests: list[ListRequest]

    @classmethod
    def parse(cls, entry: bytes) -> Self:
        """Decode an element of the queue. Raise `ValueError` or `TypeError` if it is malformed."""
        _, _, reply_id, requests = entry.split(b" ", 3)
        return cls(reply_id.decode(), list(map(_decode_request, orjson.loads(requests))))


def _encode_request(request: ListRequest) -> tuple[Any, ...]:
    fields = _get_request_fields(request)
    return (*fields, request.why_not, request.published_items) if isinstance(request, InspectionRequest) else fields


def _decode_request(fields: list[Any]) -> ListRequest:
    return (InspectionRequest if len(fields) > len(_REQUEST_FIELDS) else ListRequest)(*fields)


def decode_reply(blpop_result: Sequence[bytes] | None) -> list[Recommendations | None]:
    """Return one list per request, or None for a request on which the consumer failed.

    Raises:
        UnansweredQueryError: `blpop_result` is None, because the queue was full or the wait timed out.
    """
    if blpop_result is None:
        raise UnansweredQueryError("no consumer answered the query; 'thawrec consume' is down, starting or overloaded")
    return orjson.loads(blpop_result[1])


def require_answer(answer: Recommendations | None) -> Recommendations:
    """Return an element of the result of `decode_reply`. Raise `UnansweredQueryError` if it is None."""
    if answer is None:
        raise UnansweredQueryError("the consumer is stalled, or the query failed and its log has the cause")
    return answer

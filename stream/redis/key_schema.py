"""The names of all Redis keys, and the schema of a stored list."""

import re
from typing import Literal, NotRequired, TypedDict, get_args


class Recommendations(TypedDict):
    """One list, best item first. Its arrays are parallel. Times are epoch seconds."""

    items: list[str]
    scores: list[float]
    reasons: list[str]
    because: NotRequired[list[str | None]]
    variant: NotRequired[str]  # in an experiment, for a known user
    model: int
    as_of: float | None
    at: float | None
    clock: NotRequired[int]  # added by the writer: its fencing token, the sum of the Kafka offsets that it had consumed
    fallback: NotRequired[bool]  # added by the reader: true if this is the default list


type ListGroup = Literal["user", "item", "list", "category", "summary"]
"""The values of GROUP in the keys named PREFIX:GROUP:ID that store a list, or a shard's summary of a user."""

LIST_GROUPS: tuple[ListGroup, ...] = get_args(ListGroup.__value__)
KEY_GROUPS = (*LIST_GROUPS, "replica", "fence", "mark")
"""The values of GROUP in the keys that are found by a scan."""

_QUERY_HASH_TAG = "{thawrec-1}"
"""Puts the query queue and its replies in one slot. It is the protocol's version, and no other application's name."""

# Patterns that tell the values that thawrec writes from those of another application with the same key prefix.
# All but the first are Lua patterns. Those without special characters are also searched for as substrings.
LIST_PATTERN = re.compile(rb'\{"clock":\d+,"items":')
STATUS_PATTERN = '"pending_lists":'
DASHBOARD_PATTERN = '"rebuilds":'
QUALITY_PATTERN = '"counts_by_replica":'
DEPLOYMENT_PATTERN = '"ratings_topic":'
REPAIRS_PATTERN = '"repairs":'
FENCE_PATTERN = "^%d+$"
SENTINEL_PATTERN = "^" + "%x" * 16 + "$"


class KeySchema:
    """The key names under one `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix = prefix.removesuffix(":")
        self.default = f"{prefix}:default"
        self.status = f"{prefix}:status"
        self.dashboard = f"{prefix}:dashboard"
        self.quality = f"{prefix}:quality"
        self.titles = f"{prefix}:titles"
        self.replicas = f"{prefix}:replicas"
        self.max_fencing_token = f"{prefix}:clock"
        self.deployment = f"{prefix}:deployment"
        self.repairs = f"{prefix}:repairs"
        self.user_prefix = f"{prefix}:user:"
        self.query_queue = f"{prefix}:queries:{_QUERY_HASH_TAG}"
        self.shard_count = f"{self.query_queue}:shards"

    def format_user_key(self, user_id: str | int) -> str:
        return f"{self.user_prefix}{user_id}"

    def format_list_key(self, group: ListGroup, list_id: str | int) -> str:
        return f"{self.prefix}:{group}:{list_id}"

    def format_queue_key(self, shard_index: int | None) -> str:
        """Return the query queue of one shard, or for None the one that every consumer reads."""
        return self.query_queue if shard_index is None else f"{self.query_queue}:shard-{shard_index}"

    def format_reply_key(self, reply_id: str) -> str:
        return f"{self.query_queue}:{reply_id}"

    def format_replica_key(self, replica_id: str) -> str:
        return f"{self.prefix}:replica:{replica_id}"

    def format_fence_key(self, hash_tag: int) -> str:
        """Return the key that stores the fencing token of the latest deletion in the slot of `hash_tag`."""
        return f"{self.prefix}:fence:{{{hash_tag}}}"

    def format_sentinel_key(self, hash_tag: int) -> str:
        """Return the key whose disappearance reveals data loss on the node that owns the slot of `hash_tag`."""
        return f"{self.prefix}:mark:{{{hash_tag}}}"

    def is_slot_key(self, key: str) -> bool:
        """Return whether `key` is named like a result of `format_fence_key` or `format_sentinel_key`."""
        return re.fullmatch(r":(fence|mark):\{\d+\}", key.removeprefix(self.prefix)) is not None

    def format_scan_pattern(self, key_group: str) -> str:
        """Return the SCAN pattern for one of `KEY_GROUPS`, with the glob characters of the prefix escaped."""
        return re.sub(r"[\\*?\[\]]", r"\\\g<0>", self.prefix) + f":{key_group}:*"

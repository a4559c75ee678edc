"""The sharding settings of `consume`, `replay` and `reshard`."""

import re
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field, field_validator

from ...stream.shard import Shard

MAX_SHARD_COUNT = 1024


class ShardPolicy(NamedTuple):
    shard: Shard
    shared_event_count: int


class SharedEventSettings(BaseModel):
    model_config = ConfigDict(title="shards", defer_build=True)

    shared_events: int = Field(
        5_000_000, ge=0, description="how many of the newest events of other shards' users each shard stores"
    )


class ShardSettings(SharedEventSettings):
    shard: str | None = Field(
        None,
        description="store and serve one of COUNT subsets of the users; INDEX starts at 0",
        json_schema_extra={"metavar": "INDEX/COUNT"},
    )

    @property
    def shard_policy(self) -> ShardPolicy | None:
        """None if one process owns every user, as with `--shard 0/1`."""
        shard = _parse_shard(self.shard or "0/1")
        return ShardPolicy(shard, self.shared_events) if shard.shard_count > 1 else None

    @field_validator("shard")
    @classmethod
    def _validate_shard(cls, text: str | None) -> str | None:
        return None if text is None else str(_parse_shard(text))


def _parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not int(match[1]) < int(match[2]) <= MAX_SHARD_COUNT:
        raise ValueError(
            f"expected INDEX/COUNT with 0 <= INDEX < COUNT <= {MAX_SHARD_COUNT}, such as 0/4, got {text!r}"
        )
    return Shard(int(match[1]), int(match[2]))

"""Which shard owns a user. Consumers and readers must agree on it, and checkpoints depend on it."""

from typing import NamedTuple
from zlib import crc32


def get_shard_index(user_id: str, shard_count: int) -> int:
    """Divide the range of CRC-32 into `shard_count` equal parts. Replicas use the remainder, which is independent."""
    return crc32(user_id.encode()) * shard_count >> 32


class Shard(NamedTuple):
    """One of `shard_count` disjoint subsets of the users. `shard_index` starts at 0."""

    shard_index: int
    shard_count: int

    def __str__(self) -> str:
        return f"{self.shard_index}/{self.shard_count}"

    def owns_user(self, user_id: str) -> bool:
        return get_shard_index(user_id, self.shard_count) == self.shard_index

    def format_group_id(self, base_group_id: str) -> str:
        """Return the shard's consumer group. Shard 0 keeps the base group, whose commits track the dead letters."""
        return f"{base_group_id}.shard-{self.shard_index}" if self.shard_index else base_group_id

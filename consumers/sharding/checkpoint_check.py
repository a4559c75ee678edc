"""Keeps a process from resuming from another shard's checkpoint, which lacks its users' events."""

from ...stream.errors import ThawrecError
from ..processing.engine_snapshot import EngineSnapshot
from .settings import ShardPolicy


def check_checkpoint_shard(snapshot: EngineSnapshot, policy: ShardPolicy | None) -> None:
    """Raise `ThawrecError` unless `snapshot` is unsharded or belongs to the shard of `policy`."""
    if (stored := snapshot.shard_policy) and (not policy or policy.shard != stored.shard):
        requested = f"--shard is {policy.shard}" if policy else "--shard is not set"
        raise ThawrecError(
            f"the checkpoint belongs to shard {stored.shard}, but {requested}; pass --shard {stored.shard}, "
            "or change the shard count with 'thawrec reshard'"
        )

"""Delete the state of one namespace: its Redis keys and, if requested, its consumer group and checkpoints.

  thawrec reset --redis URL --kafka HOST:PORT --state-dir state --yes

The topics are not modified, so the next 'consume' learns the events that they still contain.
The hashes of erased ids are kept in the state directory, so that a backfill cannot restore those users.
"""

import sys
from contextlib import closing
from pathlib import Path

from pydantic import Field

from ...stream.errors import ThawrecError, UnavailableError
from ...stream.kafka.settings import KafkaSettings
from ...stream.redis.settings import RedisSettings
from ...stream.shard import Shard
lazy from ...consumers.checkpointing.backfill import lock_checkpoint_stores
lazy from ...consumers.checkpointing.erasure_file import ERASURES_FILENAME, add_erasures
lazy from ...consumers.checkpointing.store import read_newest_checkpoint
lazy from ...consumers.coordination.deployment_guard import DeploymentId
lazy from ...stream.kafka.clients import delete_group
lazy from ...stream.redis.writer import RedisWriter


class CommandSettings(KafkaSettings, RedisSettings):
    state_dir: Path | None = Field(None, description="also delete the checkpoints in this directory")
    yes: bool = Field(False, description="do not ask for confirmation")


def run_command(settings: CommandSettings) -> None:
    if settings.state_dir and not settings.state_dir.is_dir():
        raise ThawrecError(f"--state-dir {settings.state_dir} is not a directory; correct or omit the flag")
    with closing(RedisWriter(settings)) as writer:
        if replica_ids := writer.replicas():
            raise ThawrecError(f"stop the service first: {', '.join(replica_ids)} reported in the last 5 seconds")
        shard_count = DeploymentId.from_json(owner).shard_count if (owner := writer.get_prefix_owner()) else 1
        with lock_checkpoint_stores(settings.state_dir) as stores:
            prefix = settings.key_prefix or settings.namespace
            if not settings.yes:
                checkpoints = f" and the checkpoints in {stores[0].path}" if stores else ""
                _confirm_deletion(f"the keys {prefix}:*{checkpoints}")
            if stores:
                _keep_erasures([store.path for store in stores])
            print(f"removed {writer.clear():,} keys of {prefix}")
            for store in stores:
                store.clear()
                print(f"cleared {store.path}")
    for index in range(shard_count):
        group_id = Shard(index, shard_count).format_group_id(settings.group_id)
        _delete_consumer_group(settings.model_copy(update={"group": group_id}))


def _keep_erasures(directories: list[Path]) -> None:
    """Copy the erasures of the checkpoints in all `directories` to a file in the first."""
    erasure_count = 0
    for directory in directories:
        try:
            loaded = read_newest_checkpoint(directory)
        except ThawrecError as error:
            print(f"warning: cannot keep the erasures in {directory}: {error}", file=sys.stderr)
            continue
        if loaded:
            erasure_count = add_erasures(directories[0], loaded.checkpoint.snapshot.store.get_erasures())
    if erasure_count:
        print(f"kept {erasure_count:,} erasures in {directories[0] / ERASURES_FILENAME}")


def _confirm_deletion(description: str) -> None:
    if not sys.stdin.isatty():
        raise ThawrecError(f"this permanently deletes {description}; add --yes to confirm")
    if input(f"Permanently delete {description}? [y/N] ").strip().lower() not in ("y", "yes"):
        raise ThawrecError("nothing was deleted")


def _delete_consumer_group(settings: KafkaSettings) -> None:
    if "kafka" not in settings.model_fields_set:
        print(f"kept the offsets of the group {settings.group_id}; pass --kafka to delete them too")
    elif delete_group(settings):
        print(f"deleted the group {settings.group_id}")
    else:
        raise UnavailableError(f"Kafka refused to delete the group {settings.group_id}; retry when it has no members")

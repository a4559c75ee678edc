"""Write the checkpoints of M shards from those of N, without reading Kafka. Stop the service first.

  thawrec reshard --source state --target shard-0 --target shard-1
  thawrec reshard --source shard-0 --source shard-1 --target new-0 --target new-1 --target new-2

Start the first target with --shard 0/M, the second with --shard 1/M, and so on. A single target is unsharded.
The sources are not modified. Delete them afterwards, since they do not receive later erasures.
"""

from contextlib import ExitStack
from pathlib import Path
lazy import logging

from pydantic import Field

from ...consumers.sharding.settings import MAX_SHARD_COUNT, ShardPolicy, SharedEventSettings
from ...stream.errors import ThawrecError
from ...stream.setting_types import ShellArgumentList
from ...stream.settings import Settings
from ...stream.shard import Shard
lazy from ...consumers.checkpointing.backfill import lock_checkpoint_stores, save_backfill
lazy from ...consumers.sharding.reshard import Resharder
lazy from ..output.jit_compilation import report_jit_compilation
lazy from ..output.logging import configure_logging


class CommandSettings(SharedEventSettings, Settings):
    source: ShellArgumentList = Field(
        description="the state directory of a current shard; give one for each", json_schema_extra={"metavar": "DIR"}
    )
    target: ShellArgumentList = Field(
        max_length=MAX_SHARD_COUNT,
        description="the state directory of a new shard, without a checkpoint; give one for each, in order",
        json_schema_extra={"metavar": "DIR"},
    )


def run_command(settings: CommandSettings) -> None:
    configure_logging(level=logging.WARNING)
    sources, targets = list(map(Path, settings.source)), list(map(Path, settings.target))
    if len({path.resolve() for path in sources + targets}) < len(sources + targets):
        raise ThawrecError("each --source and --target must be a different directory")
    if missing_source := next((path for path in sources if not path.is_dir()), None):
        raise ThawrecError(f"--source {missing_source} is not a directory")
    if checkpoint_path := next((path for target in targets for path in target.glob("**/checkpoint*.npz")), None):
        raise ThawrecError(f"{checkpoint_path} exists; each --target must have no checkpoint")
    with ExitStack() as stack:
        for source in sources:
            stack.enter_context(lock_checkpoint_stores(source))
        resharder = Resharder(sources)
        stack.enter_context(report_jit_compilation())
        for index, target in enumerate(targets):
            with lock_checkpoint_stores(target) as stores:
                shard = Shard(index, len(targets))
                save_backfill(stores, resharder.create_checkpoint(ShardPolicy(shard, settings.shared_events)))
            print(f"shard {shard}: {target}")

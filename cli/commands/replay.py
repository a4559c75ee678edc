"""Stream files through the service's processing loop, without Kafka or Redis.

  thawrec replay --ratings ratings.csv --social friends.csv --lists lists.jsonl
  thawrec replay --interactions clicks.csv --items items.csv
  thawrec replay --ratings export.csv --state-dir state      # a backfill that 'consume' resumes from

Without --lists and --state-dir, it prints a sample of the lists.
"""

import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path
lazy import logging

from pydantic import Field

from ...consumers.retention.settings import RetentionSettings
from ...consumers.sharding.settings import ShardSettings
from ...models.settings import ModelSettings
from ...stream.errors import ThawrecError
from ...stream.files.settings import FileSettings
from ...stream.setting_types import PublishScope
from ...stream.settings import NamespaceSettings
lazy from ...consumers.checkpointing.backfill import lock_checkpoint_stores, save_backfill
lazy from ...consumers.checkpointing.erasure_file import read_erasures
lazy from ...consumers.checkpointing.file_format import Checkpoint
lazy from ...consumers.processing.engine import RecommenderEngine
lazy from ...consumers.processing.engine_snapshot import EngineSnapshot
lazy from ...consumers.processing.offline import apply_backfill_parts, run_idle_jobs, run_offline
lazy from ...consumers.sharding.checkpoint_check import check_checkpoint_shard
lazy from ...stream.files.load_report import LoadReport
lazy from ...stream.files.loader import Dataset
lazy from ...stream.files.part_loader import iter_dataset_parts
lazy from ..output.console import create_progress
lazy from ..output.jit_compilation import report_jit_compilation
lazy from ..output.load_report import load_and_report_dataset, print_load_reports
lazy from ..output.logging import configure_logging
lazy from ..output.replay_report import print_model_summary, print_sample_lists, write_lists

_STDOUT_PATH = Path("-")


class CommandSettings(ModelSettings, FileSettings, NamespaceSettings, RetentionSettings, ShardSettings):
    lists: Path | None = Field(None, description="write each user's list to this JSON Lines file; - for stdout")
    state_dir: Path | None = Field(
        None, description="write a checkpoint to this directory; an existing checkpoint is extended"
    )
    publish: PublishScope = "all"


def run_command(settings: CommandSettings) -> None:
    configure_logging(level=logging.WARNING)
    if settings.lists and settings.lists.exists() and any(map(settings.lists.samefile, settings.files.values())):
        raise ThawrecError(f"--lists {settings.lists} would overwrite an input file")
    with ExitStack() as stack:
        stores = stack.enter_context(lock_checkpoint_stores(settings.state_dir))
        checkpoint = stores[0].load() if stores else None
        if snapshot := checkpoint.snapshot if checkpoint else None:
            check_checkpoint_shard(snapshot, settings.shard_policy)
            settings.scale = settings.scale or snapshot.rating_scale
        dataset = None if settings.shard_policy else load_and_report_dataset(settings)
        if settings.lists and settings.lists != _STDOUT_PATH:
            # An unwritable path fails before learning, and append mode keeps the old lists until they are replaced.
            stack.enter_context(settings.lists.open("ab"))
        stack.enter_context(report_jit_compilation())
        erasures = read_erasures(stores[0].path) if stores else {}
        if dataset:
            engine = _replay_dataset(settings, dataset, snapshot, erasures)
        else:
            engine = _replay_shard(settings, snapshot, erasures)
        del dataset  # frees its memory before the snapshot and the ranking
        print_model_summary(engine)
        if stores:
            snapshot = engine.create_snapshot()
            save_backfill(stores, checkpoint._replace(snapshot=snapshot) if checkpoint else Checkpoint(snapshot, None))
            del snapshot
            print(f"checkpoint: {stores[0].path}", file=sys.stderr)
        if settings.lists:
            _export_lists(engine, settings.lists, cold_only=settings.publish == "cold")
        elif not stores:
            print_sample_lists(engine)


def _replay_dataset(
    settings: CommandSettings, dataset: Dataset, snapshot: EngineSnapshot | None, erasures: dict[str, int]
) -> RecommenderEngine:
    with create_progress() as progress:
        task = progress.add_task("learning", total=len(dataset.batch))
        return run_offline(
            settings,
            dataset.rating_scale,
            dataset.batch,
            lambda event_count: progress.advance(task, event_count),
            snapshot,
            erasures,
            settings.retention_policy,
        )


def _replay_shard(
    settings: CommandSettings, snapshot: EngineSnapshot | None, erasures: dict[str, int]
) -> RecommenderEngine:
    engine = RecommenderEngine(
        settings, settings.scale, snapshot, settings.retention_policy, shard_policy=settings.shard_policy
    )
    if not snapshot:
        engine.restore_erasures(erasures)
    reports: list[LoadReport] = []
    with create_progress() as progress:
        task = progress.add_task("learning", total=None)
        parts = iter_dataset_parts(settings, reports)
        apply_backfill_parts(engine, parts, lambda event_count: progress.advance(task, event_count))
        run_idle_jobs(engine)
    print_load_reports(reports)
    return engine


def _export_lists(engine: RecommenderEngine, path: Path, *, cold_only: bool) -> None:
    with nullcontext(sys.stdout.buffer) if path == _STDOUT_PATH else path.open("wb") as output:
        list_count = write_lists(engine, output, cold_only=cold_only)
    print(f"lists: {list_count:,} written to {path}", file=sys.stderr)

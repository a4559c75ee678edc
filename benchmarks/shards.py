"""The peak memory of one shard's backfill at a fixed `--shared-events`, with the shards run one after another."""

import os
import shutil
import subprocess
from pathlib import Path
from time import monotonic

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .harness.commands import build_thawrec_command
from .harness.context import BenchmarkContext

_EVENTS_PER_USER, _ITEM_COUNT, _ROWS_PER_WRITE = 20, 50_000, 1_000_000


def run(context: BenchmarkContext) -> None:
    _measure_shards(context, 400_000 if context.is_quick else 20_000_000, (1, 2, 4))


def run_100m(context: BenchmarkContext) -> None:
    _measure_shards(context, 100_000_000, (4,))


def _measure_shards(context: BenchmarkContext, event_count: int, shard_counts: tuple[int, ...]) -> None:
    """The fixed part is one process with only as many events as are shared, and with the same set of users."""
    shared_count, path = event_count // 20, context.directory / "interactions.parquet"
    _write_interactions(path, shared_count, event_count // _EVENTS_PER_USER)
    _measure_backfill(context, path, "0/2", shared_count // 4)  # compiles the kernels
    fixed_megabytes = _measure_backfill(context, path, "0/1", shared_count)
    context.report_value("fixed part", fixed_megabytes, "MB", note=f"{shared_count:,} shared events")
    _write_interactions(path, event_count, event_count // _EVENTS_PER_USER)
    for count in shard_counts:
        started_at = monotonic()
        peak = max(_measure_backfill(context, path, f"{index}/{count}", shared_count) for index in range(count))
        note = f"{event_count:,} interactions; {(monotonic() - started_at) / count:.0f} s per shard"
        context.report_value(f"peak above the fixed part, 1 of {count}", peak - fixed_megabytes, "MB", note=note)


def _write_interactions(path: Path, event_count: int, user_count: int) -> None:
    rng, schema = np.random.default_rng(0), pa.schema([(name, pa.int64()) for name in ("user", "item", "ts")])
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, event_count, _ROWS_PER_WRITE):
            rows = np.arange(start, min(start + _ROWS_PER_WRITE, event_count))
            items = (_ITEM_COUNT * rng.random(len(rows)) ** 3).astype(np.int64)
            writer.write_table(
                pa.table([rng.integers(user_count, size=len(rows)), items, 1_600_000_000 + rows], schema=schema)
            )


def _measure_backfill(context: BenchmarkContext, path: Path, shard: str, shared_count: int) -> float:
    """Return the peak resident megabytes of `thawrec replay`."""
    state_directory = context.directory / "state"
    flags = "--shard", shard, "--shared-events", shared_count, "--strategy", context.strategy
    command = build_thawrec_command("replay", "--interactions", path, "--state-dir", state_directory, *flags)
    with (log_path := context.directory / "replay.log").open("w") as log_file:
        process = subprocess.Popen(command, stderr=log_file)
        _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode:
        raise RuntimeError(f"replay exited with status {process.returncode}\n{log_path.read_text()[-3000:]}")
    shutil.rmtree(state_directory)
    return usage.ru_maxrss / 1024

"""CPU time per replica for a full refresh of all lists, which is triggered by flushing Redis."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from thawrec.producers.synthetic.dataset import SCALE

from .harness import workloads
from .harness.commands import build_thawrec_command, run_command
from .harness.consumer_process import ConsumerProcess, Status, is_settled
from .harness.context import BenchmarkContext

_IDLE_SECONDS = 3
_MAX_OVERHEAD_RATIO = 1.25
"""With N replicas, the busiest may use this multiple of 1/N of a single replica's CPU time."""


def run(context: BenchmarkContext) -> None:
    batch = workloads.generate_dataset(context, workloads.DEFAULT_SIZE).to_event_batch()
    flags = [*workloads.write_event_files(batch, context.directory), "--scale", *SCALE, "--strategy", context.strategy]
    backfill_directory = context.directory / "backfill"
    run_command(build_thawrec_command("replay", *flags, "--state-dir", backfill_directory))
    with ExitStack() as stack:
        replicas: list[ConsumerProcess] = []
        for replica_count in 1, 2, 4:
            for state_name in (f"state-{index}" for index in range(len(replicas), replica_count)):
                shutil.copytree(backfill_directory, context.directory / state_name)
                replicas.append(stack.enter_context(ConsumerProcess(context, state_name)))
            cpu_seconds, note = _measure_full_refresh(replicas)
            if replica_count == 1:
                context.report_value("ranking CPU of 1 replica", baseline_seconds := cpu_seconds, "s", note=note)
            else:
                metric_name = f"ranking CPU of the busiest of {replica_count} replicas"
                max_ratio = _MAX_OVERHEAD_RATIO / replica_count
                context.report_comparison(
                    metric_name, cpu_seconds, "s", "1 replica", baseline_seconds, max_ratio=max_ratio, note=note
                )


def _measure_full_refresh(replicas: list[ConsumerProcess]) -> tuple[float, str]:
    """Return the busiest replica's CPU seconds, excluding its idle usage, and a note for the report."""
    before = _wait_for_all(replicas, lambda _, status: status["share"][1] == len(replicas))
    cpu_before_idle, idle_started_at = _get_cpu_seconds(replicas), time.monotonic()
    time.sleep(_IDLE_SECONDS)
    cpu_before, started_at = _get_cpu_seconds(replicas), time.monotonic()
    idle_fraction = (cpu_before - cpu_before_idle).mean() / (started_at - idle_started_at)
    replicas[0].reader.get_client().flushdb()
    after = _wait_for_all(replicas, lambda name, status: status["lists_ranked"] > before[name]["lists_ranked"])
    total_seconds = (_get_cpu_seconds(replicas) - cpu_before).max()
    list_counts = " + ".join(f"{after[name]['lists_ranked'] - before[name]['lists_ranked']:,}" for name in after)
    note = f"{list_counts} lists; {total_seconds:.2f} s in total, minus an idle usage of {idle_fraction:.0%} of a core"
    return total_seconds - idle_fraction * (time.monotonic() - started_at), note


def _get_cpu_seconds(replicas: list[ConsumerProcess]) -> np.ndarray:
    return np.array([replica.cpu_seconds for replica in replicas])


def _wait_for_all(replicas: list[ConsumerProcess], condition: Callable[[str, Status], bool]) -> dict[str, Status]:
    while True:
        time.sleep(0.1)
        for replica in replicas:
            replica.raise_if_exited()
        statuses = replicas[0].reader.replicas()
        if sum(is_settled(status) and condition(name, status) for name, status in statuses.items()) == len(replicas):
            return statuses

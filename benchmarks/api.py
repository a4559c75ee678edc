"""The Python API: learning a DataFrame against `replay`, and the latency of single calls."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from thawrec.api import Recommender
from thawrec.producers.synthetic.dataset import SCALE, SyntheticDataset

from .harness import workloads
from .harness.commands import ROOT, build_thawrec_command, run_command, time_command
from .harness.context import BenchmarkContext

_TRIAL_COUNT = 3
_CALL_COUNT = 2000


def run(context: BenchmarkContext) -> None:
    dataset = workloads.generate_dataset(context, workloads.DEFAULT_SIZE)
    csv_path = workloads.write_ratings_csv(dataset, context.directory / "ratings.csv")
    _compare_with_replay(context, dataset, csv_path)

    ratings = pd.read_csv(csv_path).sort_values("ts", kind="stable")
    history, events = ratings[: -2 * _CALL_COUNT], ratings[-2 * _CALL_COUNT :].to_dict("records")
    recommender = Recommender(SCALE, strategy=context.strategy)
    recommender.learn_many(ratings=history)
    user_ids = history["user"].drop_duplicates().sample(_CALL_COUNT, random_state=0).tolist()

    def learn_and_recommend(event: dict) -> None:
        recommender.learn_one("ratings", event)
        recommender.recommend(event["user"], k=10)

    note = workloads.describe_dataset(dataset)
    _report_latency(context, "`recommend`", lambda user_id: recommender.recommend(user_id, k=10), user_ids, note, 1)
    _report_latency(
        context, "`learn_one`", lambda event: recommender.learn_one("ratings", event), events[:_CALL_COUNT], note
    )
    _report_latency(context, "`learn_one`, then `recommend`", learn_and_recommend, events[_CALL_COUNT:], note)
    recommender = Recommender(SCALE, strategy=context.strategy)
    first_events = history[: 5 * _CALL_COUNT].to_dict("records")
    note = f"the first {len(first_events):,} events, training included"
    _report_latency(context, "the same, from an empty model", learn_and_recommend, first_events, note)


def _compare_with_replay(context: BenchmarkContext, dataset: SyntheticDataset, csv_path: Path) -> None:
    """Both run in a new process, and include their imports and the loading of kernels."""

    def build_replay_command(path: Path) -> list[str]:
        return build_thawrec_command("replay", "--ratings", path, "--strategy", context.strategy)

    def time_api() -> float:
        command = [sys.executable, "-c", _LEARNING_PROGRAM, csv_path, context.strategy]
        return float(subprocess.check_output(command, cwd=ROOT))

    run_command(build_replay_command(workloads.write_ratings_csv(SyntheticDataset(), context.directory / "warmup.csv")))
    trials = [(time_api(), time_command(build_replay_command(csv_path))) for _ in range(_TRIAL_COUNT)]
    seconds, replay_seconds = np.median(trials, axis=0).tolist()
    context.report_comparison(
        "`learn_many` of a DataFrame",
        len(dataset.ratings.ts) / seconds,
        "ratings/s",
        "`replay` of a CSV",
        len(dataset.ratings.ts) / replay_seconds,
        min_ratio=1,
        note=f"{workloads.describe_dataset(dataset)}; {seconds:.1f} s against {replay_seconds:.1f} s, "
        f"thawrec's startup included; medians of {_TRIAL_COUNT}",
    )


_LEARNING_PROGRAM = """
import sys, time, pandas
ratings = pandas.read_csv(sys.argv[1])
started_at = time.perf_counter()
from thawrec.api import Recommender
recommender = Recommender(strategy=sys.argv[2])
recommender.learn_many(ratings=ratings)
recommender.recommend(ratings["user"][0])
print(time.perf_counter() - started_at)
"""


def _report_latency[T](
    context: BenchmarkContext,
    name: str,
    call: Callable[[T], object],
    arguments: Iterable[T],
    note: str,
    max_ms: float | None = None,
) -> None:
    durations_ms = []
    for argument in arguments:
        started_at = time.perf_counter()
        call(argument)
        durations_ms.append(1000 * (time.perf_counter() - started_at))
    median_ms, p99_ms = np.percentile(durations_ms, [50, 99]).tolist()
    note = f"median; mean {np.mean(durations_ms):.2f} ms, p99 {p99_ms:.2f} ms; {note}"
    context.report_value(name, median_ms, "ms", max_value=max_ms, note=note)

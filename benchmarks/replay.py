"""Throughput from a CSV of ratings to a file of every user's list. All implementations include startup."""

from pathlib import Path

import numpy as np

from thawrec.models.settings import ModelSettings
from thawrec.producers.synthetic.dataset import SyntheticDataset

from .baselines import ALS_README_FACTORS
from .harness import workloads
from .harness.commands import BASELINE_PYTHON, build_baseline_command, build_thawrec_command, run_command, time_command
from .harness.context import BenchmarkContext

_TRIAL_COUNT = 3
"""Trials are interleaved, so that machine noise affects all implementations equally."""


def run(context: BenchmarkContext) -> None:
    dataset = workloads.generate_dataset(context, workloads.DEFAULT_SIZE)
    csv_path = workloads.write_ratings_csv(dataset, context.directory / "ratings.csv")
    lists_path = context.directory / "lists.jsonl"
    rating_count, user_count = len(dataset.ratings.ts), len(set(dataset.ratings.user.tolist()))

    def build_replay_command(path: Path) -> list[str]:
        return build_thawrec_command("replay", "--ratings", path, "--lists", lists_path, "--strategy", context.strategy)

    def time_and_verify(command: list[str]) -> float:
        lists_path.unlink()
        seconds = time_command(command)
        if (list_count := lists_path.read_bytes().count(b"\n")) != user_count:
            raise RuntimeError(f"{command[:3]} wrote {list_count} lists for {user_count} users")
        return seconds

    warmup_path = workloads.write_ratings_csv(SyntheticDataset(), context.directory / "warmup.csv")
    run_command(build_replay_command(warmup_path))  # compiles the kernels
    min_ratios = {ALS_README_FACTORS: 2, ModelSettings().factors + 1: None}
    commands = [build_replay_command(csv_path)] + [
        build_baseline_command("als_replay", csv_path, lists_path, factor_count, python=BASELINE_PYTHON)
        for factor_count in min_ratios
    ]
    trials = [list(map(time_and_verify, commands)) for _ in range(_TRIAL_COUNT)]
    seconds, *baseline_durations = np.median(trials, axis=0).tolist()
    for (factor_count, min_ratio), baseline_seconds in zip(min_ratios.items(), baseline_durations, strict=True):
        context.report_comparison(
            "`replay` of a CSV, lists included",
            rating_count / seconds,
            "ratings/s",
            f"pandas and implicit, {factor_count} factors",
            rating_count / baseline_seconds,
            min_ratio=min_ratio,
            note=f"{workloads.describe_dataset(dataset)}; {seconds:.1f} s against {baseline_seconds:.1f} s, "
            f"startup included; medians of {_TRIAL_COUNT}",
        )

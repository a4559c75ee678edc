"""Ranking throughput: top-20 lists over 100,000 items, from trained models."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix, save_npz

from thawrec.consumers.processing.offline import run_offline
from thawrec.consumers.runtime.precompile import precompile_kernels
from thawrec.producers.synthetic.dataset import SCALE

from .baselines import ALS_README_FACTORS
from .harness import workloads
from .harness.commands import BASELINE_PYTHON, build_baseline_command, run_command
from .harness.context import BenchmarkContext
from .harness.timing import measure_seconds_per_list, sample_users


def run(context: BenchmarkContext) -> None:
    dataset = workloads.generate_dataset(context, workloads.DatasetSize(100_000, 100_000, 1_000_000, 1_000_000))
    precompile_kernels(context.model_settings, SCALE)
    wall_seconds, cpu_seconds = measure_seconds_per_list(
        run_offline(context.model_settings, SCALE, dataset.to_event_batch())
    )
    context.report_value(
        "CPU per list", 1e6 * cpu_seconds, "µs", max_value=100, note=workloads.describe_dataset(dataset)
    )

    batch = replace(dataset.to_event_batch(), ratings=None, interactions=dataset.generate_interactions())
    _, interaction_cpu_seconds = measure_seconds_per_list(run_offline(context.model_settings, None, batch))
    context.report_value(
        "CPU per list, on interactions",
        1e6 * interaction_cpu_seconds,
        "µs",
        max_value=100,
        note=f"{len(batch):,} events",
    )

    users, items, values, _ = dataset.ratings
    matrix_path, users_path = context.directory / "ratings.npz", context.directory / "users.npy"
    save_npz(matrix_path, csr_matrix((values, (users, items)), (dataset.user_count, dataset.item_count)))
    np.save(users_path, sampled_users := sample_users(dataset.user_count))
    for factor_count, min_ratio in (ALS_README_FACTORS, 2), (context.model_settings.factors + 1, None):
        command = build_baseline_command("als_ranking", matrix_path, users_path, factor_count, python=BASELINE_PYTHON)
        context.report_comparison(
            "ranking throughput",
            1 / wall_seconds,
            "lists/s",
            f"implicit, {factor_count} factors",
            len(sampled_users) / float(run_command(command).splitlines()[-1]),
            min_ratio=min_ratio,
            note="thawrec scores candidates on two cores; implicit scores every item on every core",
        )

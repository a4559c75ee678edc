"""Factor update throughput: one pass over ratings with integer IDs, excluding startup and parsing."""

import gc

import numpy as np

from thawrec.models.factorization.online_model import OnlineFactorModel
from thawrec.producers.synthetic.dataset import SCALE, SyntheticDataset

from .baselines.river_model import create_river_model
from .baselines.vowpal_wabbit import measure_pass_seconds
from .harness import workloads
from .harness.context import BenchmarkContext
from .harness.timing import measure_seconds

_BATCH_SIZE = 1 << 15


def run(context: BenchmarkContext) -> None:
    dataset = workloads.generate_dataset(context, workloads.DEFAULT_SIZE)
    users, items, values, _ = dataset.ratings
    rating_count, metric_name = len(values), "factor updates"
    _train_factors(dataset)  # compiles the kernels
    rate = rating_count / measure_seconds(lambda: _train_factors(dataset), repeats=3)

    model, rows = create_river_model(), list(zip(users.tolist(), items.tolist(), values.tolist(), strict=True))
    gc.freeze()
    river_rate = rating_count / measure_seconds(lambda: [model.learn_one(*row) for row in rows])
    note = f"{workloads.describe_dataset(dataset)}; 15 factors with replay of stored ratings, against 10 without"
    context.report_comparison(metric_name, rate, "ratings/s", "river's BiasedMF", river_rate, min_ratio=20, note=note)

    total_seconds = measure_pass_seconds(users, items, values, context.directory / "all.vw")
    startup_seconds = measure_pass_seconds(users[:1], items[:1], values[:1], context.directory / "one.vw")
    vowpal_rate = rating_count / (total_seconds - startup_seconds)
    note = f"from its cache file, excluding {startup_seconds:.2f} s of startup"
    context.report_comparison(metric_name, rate, "ratings/s", "Vowpal Wabbit", vowpal_rate, min_ratio=2, note=note)


def _train_factors(dataset: SyntheticDataset) -> None:
    users, items, values, _ = dataset.ratings
    factors = OnlineFactorModel(SCALE)
    factors.reserve(dataset.user_count, dataset.item_count)
    for start in range(0, len(values), _BATCH_SIZE):
        stop = min(start + _BATCH_SIZE, len(values))
        factors.learn_rows(np.arange(start, stop, dtype=np.int32), users[:stop], items[:stop], values[:stop])

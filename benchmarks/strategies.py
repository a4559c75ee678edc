"""The cost of each strategy and of each tosocial preference-like score in `replay`'s loop, excluding startup."""

import time
from typing import get_args

from thawrec.consumers.processing.offline import run_offline
from thawrec.consumers.runtime.precompile import precompile_kernels
from thawrec.models.settings import ModelSettings, PreferenceScore, StrategyName
from thawrec.producers.synthetic.dataset import SCALE
from thawrec.stream.events.batch import EventBatch

from .harness import workloads
from .harness.context import BenchmarkContext
from .harness.timing import measure_seconds_per_list


def run(context: BenchmarkContext) -> None:
    small_batch, large_batch = (
        workloads.generate_dataset(context, size).to_event_batch()
        for size in (workloads.SMALL_SIZE, workloads.DEFAULT_SIZE)
    )
    variants = {name: ModelSettings(strategy=name) for name in get_args(StrategyName) if name != "tosocial"}
    variants |= {
        f"tosocial, {score}": ModelSettings(strategy="tosocial", score=score) for score in get_args(PreferenceScore)
    }
    for name, settings in variants.items():
        precompile_kernels(settings, SCALE)
        large_costs, small_costs = _measure_costs_us(settings, large_batch), _measure_costs_us(settings, small_batch)
        note = f"{len(large_batch):,} events"
        for metric_name, cost_us in large_costs.items():
            context.report_comparison(
                f"{name}: {metric_name}", cost_us, "µs", "0.1× size", small_costs[metric_name], note=note
            )


def _measure_costs_us(settings: ModelSettings, batch: EventBatch) -> dict[str, float]:
    """The time per event includes rebuilds and training runs."""
    started_at = time.perf_counter()
    engine = run_offline(settings, SCALE, batch)
    return {
        "time per event": 1e6 * (time.perf_counter() - started_at) / len(batch),
        "CPU per list": 1e6 * measure_seconds_per_list(engine)[1],
    }

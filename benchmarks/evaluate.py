"""`thawrec evaluate` with every strategy, from launch to exit."""

from thawrec.producers.synthetic.dataset import SyntheticDataset

from .harness import workloads
from .harness.commands import build_thawrec_command, run_command, time_command
from .harness.context import BenchmarkContext


def run(context: BenchmarkContext) -> None:
    def prepare_command(dataset: SyntheticDataset) -> list[str]:
        return build_thawrec_command(
            "evaluate", *workloads.write_event_files(dataset.to_event_batch(), context.directory)
        )

    run_command(prepare_command(SyntheticDataset(300, 90, 6000, 2400)))  # compiles the kernels
    for name, size in ("small", workloads.SMALL_SIZE), ("large", workloads.DEFAULT_SIZE):
        dataset = workloads.generate_dataset(context, size)
        note = f"{workloads.describe_dataset(dataset)}; startup included"
        context.report_value(f"`evaluate`, {name}", time_command(prepare_command(dataset)), "s", note=note)

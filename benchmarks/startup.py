"""Short commands, from launch to exit, with cached kernels."""

from thawrec.cli.main import COMMANDS
from thawrec.producers.synthetic.dataset import SyntheticDataset

from .harness import workloads
from .harness.commands import build_thawrec_command, run_command, time_command
from .harness.consumer_process import ConsumerProcess
from .harness.context import BenchmarkContext


def run(context: BenchmarkContext) -> None:
    repeats = 1 if context.is_quick else 5
    context.report_value("`--help`", time_command(build_thawrec_command("--help"), repeats), "s", max_value=0.5)
    seconds, slowest_command = max(
        (time_command(build_thawrec_command(name, "--help"), min(repeats, 3)), name) for name in COMMANDS
    )
    context.report_value("slowest `COMMAND --help`", seconds, "s", max_value=0.5, note=slowest_command)

    workloads.send_packed(context, SyntheticDataset().to_event_batch())
    with ConsumerProcess(context) as consumer:
        consumer.wait_until_settled()
    get_command = build_thawrec_command("get", "u1", "--redis", context.redis_url, "--namespace", context.name)
    context.report_value("`get`", time_command(get_command, repeats), "s", max_value=0.5)
    context.report_value("`get --json`", time_command([*get_command, "--json"], repeats), "s", max_value=0.5)

    run_command(demo_command := build_thawrec_command("demo", "--strategy", context.strategy))
    context.report_value("`demo` with cached kernels", time_command(demo_command), "s", max_value=10)

"""Benchmark thawrec, with its default settings, against baselines. Run it on an idle Linux machine.

Kafka and Redis are started on free ports. Each result is appended to --out immediately.
The exit status is 1 if a benchmark failed or, at full size, missed a target.
"""

import argparse
import os
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from scripts.stack import Kafka, Redis
from scripts.stack.kafka import THROUGHPUT_JVM_OPTIONS
from thawrec.models.settings import ModelSettings, StrategyName

from .harness import results
from .harness.commands import ROOT
from .harness.context import BenchmarkContext
from .harness.isolation import run_isolated
from .harness.registry import BENCHMARKS, GROUPS


def parse_arguments() -> argparse.Namespace:
    benchmark_lines = [f"  {name:23}{spec.summary}" for name, spec in BENCHMARKS.items()]
    group_lines = [f"  {name:23}{' '.join(members)}" for name, members in GROUPS.items()]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["benchmarks:", *benchmark_lines, "", "groups:", *group_lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="benchmarks or groups (default: paths)")
    parser.add_argument("--quick", action="store_true", help="use small sizes, as a smoke test")
    parser.add_argument("--strategy", choices=get_args(StrategyName), default=ModelSettings().strategy)
    parser.add_argument("--minutes", type=float, help="duration of each soak test (default: 20)")
    parser.add_argument("--out", type=Path, default=ROOT / "build/benchmarks.jsonl", help="JSON Lines results file")
    parser.add_argument("--show", action="store_true", help="print the latest results in --out, and exit")
    arguments = parser.parse_args()
    if unknown_names := [name for name in arguments.names if name not in BENCHMARKS | GROUPS]:
        parser.error(f"unknown benchmark {unknown_names[0]!r}; --help lists the valid names")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.show:
        print(results.format_table(results.read_latest_rows(arguments.out, arguments.quick, arguments.strategy)))
        return 0
    names = dict.fromkeys(member for name in arguments.names or ["paths"] for member in GROUPS.get(name, [name]))
    for variable in [name for name in os.environ if name.startswith("THAWREC_")]:
        del os.environ[variable]
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")  # implicit's recommendation and thawrec's default
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwind the stack, which kills the child processes
    run_started_at = time.time()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="thawrec-bench-")))
        kafka, redis = Kafka(directory / "kafka", jvm_options=THROUGHPUT_JVM_OPTIONS), Redis(directory / "redis")
        for name in names:
            context = BenchmarkContext(
                name=name,
                is_quick=arguments.quick,
                strategy=arguments.strategy,
                soak_minutes=arguments.minutes or (0.5 if arguments.quick else 20),
                directory=directory / name,
                kafka=kafka.bootstrap,
                redis_url=redis.url,
                results_path=arguments.out.resolve(),
                run_started_at=run_started_at,
            )
            if BENCHMARKS[name].needs_servers:
                if not redis.is_running:
                    stack.enter_context(kafka)
                    stack.enter_context(redis)
                redis.execute_command("FLUSHALL")
            run_isolated(context, BENCHMARKS[name])
    rows = [row for row in results.read_rows(arguments.out) if row["run"] == run_started_at]
    print(f"\n{results.format_table(rows)}\n\nJSON results: {arguments.out}")
    failing_verdicts = {"FAILED"} if arguments.quick else {"FAILED", "MISSED"}
    return int(any(row["verdict"] in failing_verdicts for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())

"""Running thawrec and the baselines as subprocesses."""

import subprocess
import sys
from pathlib import Path

from .timing import measure_seconds

ROOT = Path(__file__).resolve().parents[2]
BASELINE_PYTHON = str(Path(sys.prefix) / "baselines/bin/python")
"""The environment that `make bench` creates for implicit and Vowpal Wabbit, which have no Python 3.15 wheels."""


def build_thawrec_command(*arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name("thawrec")), *map(str, arguments)]


def build_baseline_command(module_name: str, *arguments: object, python: str = sys.executable) -> list[str]:
    return [python, "-m", f"benchmarks.baselines.{module_name}", *map(str, arguments)]


def run_command(command: list[str]) -> str:
    """Run `command`, and return its combined stdout and stderr."""
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(command[:3])} exited with status {result.returncode}\n{result.stdout[-3000:]}")
    return result.stdout


def time_command(command: list[str], repeats: int = 1) -> float:
    """Return the median seconds from launch to exit."""
    return measure_seconds(lambda: run_command(command), repeats)

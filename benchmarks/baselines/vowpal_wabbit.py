"""Vowpal Wabbit's command-line driver, with the settings of the matrix factorization example in its wiki."""

from pathlib import Path

import numpy as np

from ..harness.commands import BASELINE_PYTHON, run_command, time_command

_OPTIONS = ["-b", "18", "-q", "ui", "--rank", "10", "--l2", "0.001", "--learning_rate", "0.015", "--power_t", "0"]


def measure_pass_seconds(users: np.ndarray, items: np.ndarray, values: np.ndarray, data_path: Path) -> float:
    """Return the time of one pass over a binary cache that an untimed run has written, including startup."""
    rows = zip(users.tolist(), items.tolist(), values.tolist(), strict=True)
    data_path.write_text("".join(f"{value:g} |u {user} |i {item}\n" for user, item, value in rows))
    input_options = ["--data", str(data_path), "--cache_file", str(data_path.with_suffix(".cache"))]
    command = [BASELINE_PYTHON, "-m", "vowpalwabbit", *_OPTIONS, *input_options]
    run_command([*command, "--quiet"])
    output = run_command(command)
    if "in favor of cache input" not in output or f"number of examples = {len(values)}\n" not in output:
        raise RuntimeError(f"Vowpal Wabbit did not read {len(values)} examples from its cache\n{output}")
    return time_command([*command, "--quiet"], repeats=3)

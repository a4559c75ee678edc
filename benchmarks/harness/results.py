"""Benchmark results: stored as JSON Lines, and displayed as a Markdown table."""

import json
import os
import platform
import re
from pathlib import Path
from typing import Any

import psutil

type Row = dict[str, Any]

ROW_DEFAULTS = {
    **dict.fromkeys(["value", "baseline_value", "ratio"]),
    **dict.fromkeys(["unit", "baseline", "target", "verdict", "note"], ""),
}
_COLUMNS = ["benchmark", "metric", "thawrec", "baseline", "ratio", "target", "verdict", "method"]


def describe_hardware() -> str:
    model_match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    core_count, memory_gib = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
    processor = model_match[1] if model_match else platform.machine()
    return f"{core_count} cores of {processor}, {memory_gib:.0f} GiB, Linux, Python {platform.python_version()}"


def read_rows(path: Path) -> list[Row]:
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def read_latest_rows(path: Path, is_quick: bool, strategy: str) -> list[Row]:
    """Return the rows of each benchmark's latest run with these options."""
    rows = [row for row in read_rows(path) if (row["quick"], row["strategy"]) == (is_quick, strategy)]
    latest_runs = {row["benchmark"]: row["run"] for row in rows}
    return [row for row in rows if row["run"] == latest_runs[row["benchmark"]]]


def format_cells(row: Row) -> list[str]:
    return [
        row["benchmark"],
        row["metric"],
        _format_quantity(row["value"], f" {row['unit']}"),
        row["baseline"] and f"{row['baseline']}: {_format_quantity(row['baseline_value'], ' ' + row['unit'])}",
        _format_quantity(row["ratio"], "×"),
        row["target"],
        row["verdict"],
        row["note"],
    ]


def format_table(rows: list[Row]) -> str:
    table = [_COLUMNS, ["---"] * len(_COLUMNS), *map(format_cells, rows)]
    conditions = {f"{row['hardware']}; strategy {row['strategy']}{'; QUICK SIZES' * row['quick']}" for row in rows}
    return "\n".join([*("| " + " | ".join(cells) + " |" for cells in table), "", *sorted(conditions)])


def _format_quantity(value: float | None, unit: str) -> str:
    return "" if value is None else f"{value:,.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"

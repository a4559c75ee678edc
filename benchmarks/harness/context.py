"""The argument of every benchmark function: its options, server addresses and result recording."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thawrec.models.settings import ModelSettings

from . import results


@dataclass(frozen=True)
class BenchmarkContext:
    name: str  # also the namespace of its topics and keys
    is_quick: bool
    strategy: str
    soak_minutes: float
    directory: Path
    kafka: str
    redis_url: str
    results_path: Path
    run_started_at: float

    @property
    def model_settings(self) -> ModelSettings:
        return ModelSettings(strategy=self.strategy)

    def report_value(
        self, metric_name: str, value: float, unit: str, *, max_value: float | None = None, note: str = ""
    ) -> None:
        """Record a measurement that has no baseline."""
        verdict = _evaluate_target(value, None, max_value, f" {unit}")
        self.record_row(metric_name, value=value, unit=unit, note=note, **verdict)

    def report_comparison(
        self,
        metric_name: str,
        value: float,
        unit: str,
        baseline_name: str,
        baseline_value: float,
        *,
        min_ratio: float | None = None,
        max_ratio: float | None = None,
        note: str = "",
    ) -> None:
        """Record a measurement and its baseline. `min_ratio` and `max_ratio` bound `value / baseline_value`."""
        ratio = value / baseline_value
        comparison = {"baseline": baseline_name, "baseline_value": baseline_value, "ratio": ratio}
        verdict = _evaluate_target(ratio, min_ratio, max_ratio, "×")
        self.record_row(metric_name, value=value, unit=unit, note=note, **comparison, **verdict)

    def report_failure(self, reason: str) -> None:
        self.record_row("did not finish", verdict="FAILED", note=reason)

    def record_row(self, metric_name: str, **fields: Any) -> None:
        row = {"benchmark": self.name, "metric": metric_name, **results.ROW_DEFAULTS, **fields}
        row |= {"quick": self.is_quick, "strategy": self.strategy, "run": self.run_started_at}
        row |= {"hardware": results.describe_hardware(), "load": round(os.getloadavg()[0], 1)}
        with self.results_path.open("a") as file:
            print(json.dumps(row, ensure_ascii=False), file=file)
        print("  " + " | ".join(filter(None, results.format_cells(row)[1:])), flush=True)


def _evaluate_target(value: float, min_value: float | None, max_value: float | None, unit: str) -> dict[str, str]:
    if min_value is not None:
        return {"target": f"≥ {min_value:g}{unit}", "verdict": "met" if value >= min_value else "MISSED"}
    if max_value is not None:
        return {"target": f"≤ {max_value:g}{unit}", "verdict": "met" if value <= max_value else "MISSED"}
    return {}

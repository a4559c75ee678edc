"""Compare every strategy on your files.

    thawrec evaluate --ratings ratings.csv --social friends.csv --report report.html
    thawrec evaluate --interactions clicks.csv

With timestamps, each strategy follows the stream, and at several cuts its lists are scored against what users like
next. Otherwise the feedback of a sample of users is held out. A like is a positive interaction, or a rating in the top
30% of the scale.
"""

from pathlib import Path

from pydantic import Field

from ...models.settings import ModelSettings, StrategyName
from ...stream.errors import ThawrecError
from ...stream.files.settings import FileSettings
from ..settings import JsonOutputSettings
lazy from ...evaluation.comparison import STRATEGIES, compare_strategies
lazy from ...evaluation.prequential import evaluate_prequential
lazy from ...evaluation.report.html_report import render_html_report
lazy from ...evaluation.report.json_report import render_json_report
lazy from ...evaluation.report.summary import EvaluationSummary
lazy from ..output.console import create_progress, escape_unprintable, print_diagnostic
lazy from ..output.evaluation_report import print_evaluation_report
lazy from ..output.jit_compilation import report_jit_compilation
lazy from ..output.load_report import load_and_report_dataset


class CommandSettings(JsonOutputSettings, FileSettings, ModelSettings):
    report: Path | None = Field(None, description="also write a self-contained HTML report with charts to this file")
    strategy: StrategyName | None = Field(None, description="compare only this strategy with the baselines")  # type: ignore[assignment]
    top_k: int = Field(10, ge=1, le=1000, description="the length of the evaluated lists")


def run_command(settings: CommandSettings) -> None:
    if settings.report:
        _validate_report_path(settings.report, settings)  # fail before the slow evaluation
    dataset = load_and_report_dataset(settings)
    model_settings = settings.extract_model_settings(strategy=ModelSettings().strategy)
    strategy_names = [name for name in STRATEGIES if settings.strategy in (None, name) or name == "popularity"]
    with report_jit_compilation(), create_progress() as progress:
        task = progress.add_task("comparing", total=None)
        comparison = compare_strategies(
            dataset.batch,
            dataset.scale,
            model_settings,
            strategy_names,
            lambda completed, total: progress.update(task, completed=completed, total=total),
        )
        prequential = evaluate_prequential(dataset.batch, dataset.scale, model_settings)
    file_names = {str(event_type): escape_unprintable(path.name) for event_type, path in settings.files.items()}
    summary = EvaluationSummary(file_names, dataset.scale, model_settings, comparison, prequential)
    if settings.print_json:
        print(render_json_report(summary))
    else:
        print_evaluation_report(summary)
    if settings.report:
        settings.report.write_text(render_html_report(summary, dataset.batch.items), encoding="utf-8")
        print_diagnostic(f"wrote {settings.report}")


def _validate_report_path(path: Path, file_settings: FileSettings) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise ThawrecError(f"--report {path}: expected a file path in an existing directory")
    if path.exists() and any(map(path.samefile, file_settings.files.values())):
        raise ThawrecError(f"--report {path} would overwrite an input file")

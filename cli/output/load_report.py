"""Loads the input files of `replay`, `evaluate` and `produce`, and reports what was read."""

from collections.abc import Iterable, Iterator

from ...stream.events.batch import RatingColumns
from ...stream.files.load_report import LoadReport
from ...stream.files.loader import Dataset, load_dataset
from ...stream.files.settings import FileSettings
from .console import create_progress, print_diagnostic


def load_and_report_dataset(settings: FileSettings) -> Dataset:
    """Load the files in `settings`, and print each file's report and the rating scale to standard error."""
    with create_progress() as progress:
        progress.add_task("reading", total=None)
        dataset = load_dataset(settings)
    print_load_reports(dataset.reports)
    if ratings := dataset.batch.ratings:
        _print_scale(dataset.scale, ratings, settings)
    return dataset


def print_load_reports(reports: Iterable[LoadReport]) -> None:
    for report in reports:
        for line in _format_report(report):
            print_diagnostic(line)


def _format_report(report: LoadReport) -> Iterator[str]:
    counts = f"{report.accepted_count:,} accepted, {report.rejected_count:,} rejected"
    yield f"{report.event_type}: {counts} ({report.path}: {report.file_format})"
    if report.sources:
        yield "  " + ", ".join(f"{field_name} = {source}" for field_name, source in report.sources.items())
    for note in report.notes:
        yield f"  {note}"
    for error in report.format_errors():
        yield f"  rejected {error}"


def _print_scale(scale: tuple[float, float], ratings: RatingColumns, settings: FileSettings) -> None:
    if settings.play_counts:
        origin = "counts ranked into its upper half"
    else:
        origin = "as given" if settings.scale else "inferred; set it with --scale LOW HIGH"
    low, high = scale
    print_diagnostic(f"scale: {low:g} to {high:g} ({origin})")
    values, midpoint = ratings.value, (low + high) / 2
    if (values < midpoint).any() and not (values >= midpoint).any():  # seen flags and deletions are NaN
        print_diagnostic(
            f"  no rating reaches the midpoint {midpoint:g}, so none counts as a like; "
            "give clicks as --interactions, or use --scale 0 1"
        )

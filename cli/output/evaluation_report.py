"""Prints the results of `evaluate` as tables."""

from ...evaluation.metrics import RATED_ITEMS_CUTOFFS
from ...evaluation.report.summary import PREDICTOR_TITLES, EvaluationSummary, format_estimate, format_rated_items_rows
from .console import print_line, print_table, stdout_console


def print_evaluation_report(summary: EvaluationSummary) -> None:
    k, prequential = summary.comparison.k, summary.prequential
    stdout_console.print(f"\n{summary.split_description}")
    print_line("Lists are ranked over the whole catalog. ± is a 95% confidence interval.")
    print_line("* marks the best nDCG, and any that is not significantly lower.")
    print_line("")
    for segment in summary.comparison.segments.values():
        rows = [
            (
                strategy_name,
                format_estimate(result.ndcg) + " *" * result.is_statistically_best,
                format_estimate(result.recall),
                format_estimate(result.coverage, ".2%"),
            )
            for strategy_name, result in segment.strategies.items()
        ]
        columns = ["strategy", f"nDCG@{k}", f"recall@{k}", "coverage"]
        print_table(columns, rows, f"{segment.title} ({segment.user_count:,} scored)")
    for title, item_list_rows in summary.item_list_tables.items():
        print_table(("method", f"nDCG@{k}"), item_list_rows, title)
    if rated_items_segment := summary.rated_items_segment:
        columns = ["strategy", *(f"@{cutoff}" for cutoff in RATED_ITEMS_CUTOFFS)]
        print_table(
            columns,
            format_rated_items_rows(rated_items_segment),
            f"Rated-items nDCG: {rated_items_segment.title.lower()}",
        )
    if summary.has_ratings:
        rmse_rows = [(PREDICTOR_TITLES[predictor], f"{rmse:.3f}") for predictor, rmse in prequential.rmse.items()]
        print_table(("predictor", "RMSE"), rmse_rows, f"Prequential error ({prequential.rating_count:,} ratings)")

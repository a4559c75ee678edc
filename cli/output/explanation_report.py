"""Prints the explanation of a list, as part of `inspect`."""

from typing import Any

from .console import print_line, print_table

type JsonObject = dict[str, Any]

_MAX_SUMMARY_TERMS = 3


def print_explanation(explanation: JsonObject) -> None:
    """Print a `ListExplanation`: the largest terms of each listed item's score, and all terms for `why_not`."""
    if items := explanation["items"]:
        has_terms = any(item["contributions"] for item in items)
        columns = ["#", "item", "title", "reason", "score", "largest contributions"][: 6 if has_terms else 5]
        rows = [
            [
                item["rank"],
                item["item"],
                item["title"] or "",
                item["reason"],
                f"{item['score']:.4g}",
                _summarize_terms(item),
            ]
            for item in items
        ]
        segment = f", with the weights for {explanation['segment']} users" if explanation["segment"] else ""
        title = f"The model's ranking ({explanation['strategy']}{segment})"
        print_table(columns, (row[: len(columns)] for row in rows), title)
    else:
        print_line("The model has no item for this user.")
    for item in explanation["why_not"]:
        name = f"{item['item']} ({item['title']})" if item["title"] else item["item"]
        print_line(f"{name} is {item['status'].replace('_', ' ')}: {item['detail']}.")
        if terms := item["contributions"]:
            print_table(
                ["feature", "value", "weight", "contribution"],
                (
                    [term["label"], f"{term['value']:.3g}", f"{term['weight']:.3g}", _format_term(term)]
                    for term in terms
                ),
            )


def _summarize_terms(item: JsonObject) -> str:
    terms, other_terms = item["contributions"][:_MAX_SUMMARY_TERMS], item["contributions"][_MAX_SUMMARY_TERMS:]
    if other_terms:
        terms.append({"label": "others", "contribution": sum(term["contribution"] for term in other_terms)})
    return "; ".join(f"{term['label']} {_format_term(term)}" for term in terms)


def _format_term(term: JsonObject) -> str:
    return f"{term['contribution']:+.3f}"

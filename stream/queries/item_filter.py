"""Parses filters, which are lists of `attribute:value` terms."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..events.limits import MAX_LABEL_CHARS
from ..events.text_values import PATH_SEPARATOR

MAX_FILTER_TERMS = 64
MAX_TERM_CHARS = 4 * MAX_LABEL_CHARS
CATEGORY_ATTRIBUTE = "category"


class FilterTerm(NamedTuple):
    """An attribute name and a value. Both are results of `normalize_term`."""

    attribute: str
    value: str


class ItemFilter(NamedTuple):
    """A parsed filter. Equivalent spellings of a filter compare equal.

    Attributes:
        required: Groups of alternatives. An item must have at least one term of each group.
        excluded: An item must have none of these.
    """

    required: frozenset[frozenset[FilterTerm]] = frozenset()
    excluded: frozenset[FilterTerm] = frozenset()

    def intersect(self, other: ItemFilter) -> ItemFilter:
        """Return the filter that matches the items that both filters match. Neither can widen the other."""
        return ItemFilter(self.required | other.required, self.excluded | other.excluded)


NO_FILTER = ItemFilter()


def normalize_term(attribute: str, value: str) -> FilterTerm:
    """Remove letter case and surrounding whitespace, also from each level of a category path."""
    attribute = attribute.strip().casefold()
    levels = value.split(PATH_SEPARATOR) if attribute == CATEGORY_ATTRIBUTE else (value,)
    return FilterTerm(attribute, PATH_SEPARATOR.join(level.strip() for level in levels).casefold())


def parse_filter(terms: Sequence[str]) -> ItemFilter:
    """Parse `terms`, each of the form `attribute:value` or `-attribute:value`. A value may contain colons.

    Raises:
        ValueError: A term is malformed, or `terms` exceeds `MAX_FILTER_TERMS` or `MAX_TERM_CHARS`.
    """
    if len(terms) > MAX_FILTER_TERMS:
        raise ValueError(f"a filter has at most {MAX_FILTER_TERMS} terms, got {len(terms)}")
    return _group_terms(map(_parse_term, terms)) if terms else NO_FILTER


def _parse_term(text: str) -> tuple[FilterTerm, bool]:
    """Return the term, and whether it excludes."""
    if len(text) > MAX_TERM_CHARS:
        raise ValueError(f"a filter term has at most {MAX_TERM_CHARS} characters, got {len(text)}")
    attribute, _, value = text.strip().partition(":")
    term = normalize_term(attribute.removeprefix("-"), value)
    if not term.attribute or not term.value or term.attribute.startswith("-"):
        raise ValueError(f"a filter term must be attribute:value or -attribute:value, got {text[:80]!r}")
    return term, attribute.startswith("-")


def _group_terms(terms: Iterable[tuple[FilterTerm, bool]]) -> ItemFilter:
    alternatives: dict[str, set[FilterTerm]] = {}
    excluded: set[FilterTerm] = set()
    for term, is_excluded in terms:
        (excluded if is_excluded else alternatives.setdefault(term.attribute, set())).add(term)
    return ItemFilter(frozenset(map(frozenset, alternatives.values())), frozenset(excluded))

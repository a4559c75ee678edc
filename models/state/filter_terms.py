"""Encodes the `attribute:value` terms that an item matches, as 63-bit hashes."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b

from ...stream.events.text_values import PATH_SEPARATOR
from ...stream.queries.item_filter import CATEGORY_ATTRIBUTE, FilterTerm, normalize_term


def encode_term(term: FilterTerm) -> int:
    text = f"{len(term.attribute)}:{term.attribute}{term.value}"
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little") >> 1


def encode_attribute_terms(attributes: Mapping[str, str | list[str]]) -> list[int]:
    """Return one code for each value of each of an item's `attributes`."""
    return [
        encode_term(normalize_term(name, value))
        for name, values in attributes.items()
        for value in ([values] if isinstance(values, str) else values)
    ]


def encode_category_terms(paths: Sequence[Sequence[str]]) -> list[int]:
    """Return one code for each result of `list_category_names`."""
    return [encode_term(normalize_term(CATEGORY_ATTRIBUTE, name)) for name in list_category_names(paths)]


def list_category_names(paths: Sequence[Sequence[str]]) -> list[str]:
    """Return the distinct names of each level of `paths`, and of each path from the root to a level."""
    names = (name for path in paths for end in range(len(path)) for name in _get_level_names(path[: end + 1]))
    return list(dict.fromkeys(names))


def _get_level_names(path: Sequence[str]) -> tuple[str, str]:
    return path[-1], PATH_SEPARATOR.join(path)

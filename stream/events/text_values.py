"""Parsers for values that are written as text: the cells of a delimited file, and quoted values in JSON.

Each parser raises `ValueError` for text that it does not accept.
"""

import ast
import csv
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from .limits import MAX_CATEGORIES, MAX_LABEL_CHARS

NULL_VALUES = frozenset(
    {"", "na", "n/a", "nan", "nat", "null", "none", "\\n", "<na>", "#n/a", "0000-00-00", "0000-00-00 00:00:00"}
)
"""The spellings of a missing value, in lower case."""
PATH_SEPARATOR = " > "
LIST_DELIMITER = "|"

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_ENUMERATION = re.compile(r", [^,]* (&|and) [^,]*$")  # one name, as in "Patio, Lawn & Garden"
_QUOTED = r"""(?:'(?:[^'\\]|\\[\\'"xuUnrt])*+'|"(?:[^"\\]|\\[\\'"xuUnrt])*+")"""
_PYTHON_LITERAL = re.compile(rf"(?:{_QUOTED}|[\[\](){{}},: 0-9])++")
_MAX_LITERAL_CHARS = MAX_CATEGORIES * MAX_LABEL_CHARS


def parse_number(text: str) -> float:
    """Parse a number with a decimal point or comma. `1,234` is rejected, since its comma may separate thousands."""
    if not _NUMBER.fullmatch(text) or _AMBIGUOUS_NUMBER.fullmatch(text):
        raise ValueError
    return float(text.replace(",", "."))


def parse_boolean(text: str) -> bool:
    """Parse true or false, yes or no, 1 or 0, in any letter case."""
    if text.lower() not in _BOOLEANS:
        raise ValueError
    return _BOOLEANS[text.lower()]


def parse_vector(text: str) -> list[float]:
    """Parse `[0.1, 0.7]`, `{0.1,0.7}` or `0.1|0.7`. Outside brackets, a lone comma is a decimal comma."""
    has_comma_delimiters = _is_bracketed(text) or "." in text
    components = re.findall(r"[^|;\s,]+" if has_comma_delimiters else r"[^|;\s]+", text.strip("[]{}"))
    return [parse_number(component) for component in components]


def parse_list(text: str, delimiter: str = LIST_DELIMITER) -> Any:
    """Parse JSON, a Python list, a PostgreSQL array, or values separated by `delimiter`."""
    if _is_bracketed(text):
        with suppress(ValueError):
            return from_json(text) or []
        if len(text) <= _MAX_LITERAL_CHARS and _PYTHON_LITERAL.fullmatch(text):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                # numpy prints an array without commas, and Python would concatenate its strings.
                values = ast.literal_eval(re.sub(rf"({_QUOTED})(?: *(:)| *,?)", _terminate_string, text))
                if isinstance(values, list | tuple):  # a set has no order, and is parsed below
                    return list(values)
        if not re.search(r"[\[\]{}']", text[1:-1]) or text[0] == "{":
            with suppress(csv.Error):
                cells = next(csv.reader([text[1:-1]], escapechar="\\", skipinitialspace=True), [])
                return [_unquote(cell) for cell in cells if cell != "NULL"]
    return text.split(delimiter)


def detect_list_delimiter(texts: Iterable[str]) -> str | None:
    """Return the delimiter of the lists in `texts`, or None if no text contains a candidate.

    A comma may be part of a name. It is a delimiter unless most names that contain one read like
    "Patio, Lawn & Garden" and share no part with another name.
    """
    names = {name for text in texts if not _is_bracketed(text) for name in text.split(PATH_SEPARATOR)}
    if any(LIST_DELIMITER in name for name in names):
        return LIST_DELIMITER
    if any(";" in re.sub(r"&#?\w+;", "", name) for name in names):  # the semicolon of "&amp;" is no delimiter
        return ";"
    if not (names_with_comma := [name for name in names if "," in name]):
        return None
    part_counts = Counter(part.strip() for name in names for part in set(name.split(",")))
    list_count = sum(
        any(part_counts[part.strip()] > 1 for part in name.split(","))
        or not _ENUMERATION.search(name[-MAX_LABEL_CHARS:])
        for name in names_with_comma
    )
    return "," if list_count * 2 >= len(names_with_comma) else LIST_DELIMITER


def _terminate_string(match: re.Match[str]) -> str:
    return match[1] + (match[2] or ",")


def _is_bracketed(text: str) -> bool:
    return text[:1] + text[-1:] in ("[]", "{}") or (text[:2] in ("('", '("') and text.endswith(")"))


def _unquote(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell

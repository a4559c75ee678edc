"""The types of event fields. A type defines the shape of a value; validation.py and the builders check its range."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool
from pydantic_core import from_json, to_json

from ..queries.item_filter import MAX_FILTER_TERMS, MAX_TERM_CHARS, parse_filter
from . import limits
from .interaction_types import DEFAULT_INTERACTION_TYPE, DEFAULT_INTERACTION_WEIGHTS
from .text_values import LIST_DELIMITER, PATH_SEPARATOR, parse_boolean, parse_list, parse_number, parse_vector
from .timestamps import TIMESTAMP_REQUIREMENT, parse_timestamp


@dataclass(frozen=True, eq=False)
class FieldType:
    """A type of field. Readers may register a faster implementation for it, and otherwise use these attributes.

    Attributes:
        annotation: The pydantic annotation that validates a value and gives its JSON Schema.
        parse_text: Converts a value that is written as text, or raises `ValueError`. None if text needs no conversion.
        error_code: The dead-letter code of an invalid value.
        requirement: The reason given for an invalid value, in place of pydantic's message.
    """

    annotation: Any
    parse_text: Callable[[str], Any] | None = None
    error_code: str = "bad_field"
    requirement: str | None = None


def stringify_scalar(value: Any) -> Any:
    """Return a number or boolean as its JSON text, and any other value unchanged."""
    return str(value).lower() if isinstance(value, int | float) else value


def _split_category_paths(value: Any) -> Any:
    """Convert `"Books > Maths|Games"` and `["Books > Maths", "Games"]` to `[["Books", "Maths"], ["Games"]]`."""
    if isinstance(value, str):
        value = value.split(LIST_DELIMITER)
    if not isinstance(value, list) or (all(value) and {*map(type, value)} <= {list}):
        return value
    paths = (
        [name.strip() for name in path.split(PATH_SEPARATOR) if name.strip()] if isinstance(path, str) else path
        for path in value
    )
    return [[path] if isinstance(path, int) else path for path in paths if path != []]


def _encode_filter(terms: list[str]) -> str:
    """Return the valid `terms` as JSON, which a text column can hold."""
    parse_filter(terms)
    return to_json(terms).decode()


def _truncate_description(text: str) -> str:
    return text[: limits.MAX_DESCRIPTION_CHARS]


_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_StringifiedScalar = Annotated[
    str, Field(max_length=limits.MAX_LABEL_CHARS), BeforeValidator(stringify_scalar, int | float | bool)
]
_LEFT_TO_RIGHT = Field(union_mode="left_to_right")  # so that a string is validated without a call into Python
_Label = Annotated[
    Annotated[str, Field(strict=True, max_length=limits.MAX_LABEL_CHARS)] | _StringifiedScalar, _LEFT_TO_RIGHT
]
_CategoryPath = Annotated[list[_Label], Field(max_length=limits.MAX_CATEGORY_DEPTH, fail_fast=True)]

ID = FieldType(
    Annotated[
        Annotated[str, Field(strict=True, min_length=1, max_length=limits.MAX_ID_CHARS)]
        | Annotated[int, Field(strict=True, gt=-(10**limits.MAX_ID_DIGITS), lt=10**limits.MAX_ID_DIGITS)],
        Field(union_mode="left_to_right", description='Text. The number 42 and "42" are one id.'),
    ],
    error_code="bad_id",
    requirement=(
        f"should be text of 1 to {limits.MAX_ID_CHARS} characters, "
        f"or a whole number of up to {limits.MAX_ID_DIGITS} digits"
    ),
)
OPTIONAL_ID = replace(ID, annotation=ID.annotation | Literal[""])
"""An id that is not part of the event's key. Empty text is a missing value."""
INTERACTION_TYPE = FieldType(
    Annotated[
        Annotated[str, Field(strict=True)] | Annotated[str, BeforeValidator(stringify_scalar, int | float | bool)],
        Field(
            union_mode="left_to_right",
            description=f"{', '.join(DEFAULT_INTERACTION_WEIGHTS)}, or a type that --interaction-type adds. "
            f"The default is {DEFAULT_INTERACTION_TYPE}.",
        ),
    ],
    requirement="should be text",
)
NUMBER = FieldType(_Number, parse_number)
BOOLEAN = FieldType(StrictBool, parse_boolean)
TIMESTAMP = FieldType(
    Annotated[
        _Number | Annotated[str, Field(strict=True, max_length=64), AfterValidator(parse_timestamp)],
        Field(
            union_mode="left_to_right",
            description="Epoch seconds, milliseconds, microseconds or nanoseconds, or ISO 8601 (UTC if no zone).",
        ),
    ],
    parse_timestamp,
    error_code="bad_time",
    requirement=TIMESTAMP_REQUIREMENT,
)
TITLE = FieldType(
    Annotated[
        Annotated[str, Field(strict=True, max_length=limits.MAX_TITLE_CHARS)] | _StringifiedScalar, _LEFT_TO_RIGHT
    ]
)
DESCRIPTION = FieldType(
    Annotated[
        str,
        Field(strict=True, description=f"Text, of which the first {limits.MAX_DESCRIPTION_CHARS} characters are used."),
        AfterValidator(_truncate_description),
    ]
)
ATTRIBUTES = FieldType(Annotated[dict[_Label, _Label | None], Field(max_length=limits.MAX_ATTRIBUTES)], from_json)
_LabelList = Annotated[list[_Label], Field(max_length=limits.MAX_CATEGORIES, fail_fast=True)]
ITEM_ATTRIBUTES = FieldType(
    Annotated[
        dict[_Label, Annotated[_Label | _LabelList, _LEFT_TO_RIGHT] | None], Field(max_length=limits.MAX_ATTRIBUTES)
    ],
    from_json,
    requirement=(
        f"should be an object of up to {limits.MAX_ATTRIBUTES} names, each with a value or a list of up to "
        f"{limits.MAX_CATEGORIES} values of at most {limits.MAX_LABEL_CHARS} characters"
    ),
)
FILTER = FieldType(
    Annotated[
        list[Annotated[str, Field(strict=True, max_length=MAX_TERM_CHARS)]],
        Field(
            max_length=MAX_FILTER_TERMS, fail_fast=True, description="Terms like attribute:value or -attribute:value."
        ),
        AfterValidator(_encode_filter),
    ],
    parse_list,
    requirement=f"should be a list of up to {MAX_FILTER_TERMS} terms like attribute:value or -attribute:value",
)
CATEGORIES = FieldType(
    Annotated[
        list[_CategoryPath],
        Field(
            max_length=limits.MAX_CATEGORIES, fail_fast=True, description="Paths in a tree, each from its root down."
        ),
        BeforeValidator(_split_category_paths, json_schema_input_type=list[_CategoryPath | str] | str),
    ]
)
_Vector = list[Annotated[_Number, Field(ge=-limits.MAX_MAGNITUDE, le=limits.MAX_MAGNITUDE)]]
VECTOR = FieldType(Annotated[_Vector, Field(max_length=limits.MAX_VECTOR_LENGTH, fail_fast=True)], parse_vector)
EMBEDDING = FieldType(Annotated[_Vector, Field(max_length=limits.MAX_EMBEDDING_SIZE, fail_fast=True)], parse_vector)

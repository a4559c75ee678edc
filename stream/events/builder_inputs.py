"""The inputs of a column builder: what a reader parsed, and the context that applies to it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .batch import ProfileEvent
from .field_mapping import FieldMapping
from .id_columns import DictionaryIdColumn
from .validation import BoolArray, ColumnValidator, FloatArray


class ParsedColumns(Protocol):
    """Events whose values have the right types, as a reader provides them. Each column has one entry per event."""

    def has_column(self, name: str) -> bool:
        """Return whether any event may have the field `name`."""

    def get_id_column(self, name: str) -> Sequence[str]: ...

    def get_text_column(self, name: str) -> DictionaryIdColumn:
        """Return the values of an optional field for which `has_column` is true. A missing value is empty text."""

    def get_float_column(self, name: str) -> FloatArray:
        """Return numbers, epochs, or booleans as 0 and 1. A missing value is NaN."""

    def get_profiles(self, ts: NDArray[np.int64], is_deleted: BoolArray, is_valid: BoolArray) -> Sequence[ProfileEvent]:
        """Return the profile events of the rows in `is_valid`."""


class BuildContext(NamedTuple):
    """What a builder needs besides the parsed columns."""

    validator: ColumnValidator
    ts: NDArray[np.int64]
    is_deleted: BoolArray
    scale: tuple[float, float] | None  # None accepts any rating that the model can store
    mapping: FieldMapping
    may_quote_values: bool = True  # in the reason for a rejection; never for a topic, whose reasons are logged

"""Conversion of text columns to numbers, booleans and timestamps.

Arrow casts a clean column in one call. Any other column is converted one distinct value at a time, so that an invalid
cell rejects only its own row.
"""

from collections.abc import Callable, Set
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..events.field_types import BOOLEAN, NUMBER, TIMESTAMP, FieldType
from ..events.text_values import NULL_VALUES, parse_boolean, parse_number
from ..events.validation import BoolArray, ColumnValidator, FloatArray, ValidationFailure
from .read_context import ReadContext

_COMPACT_DATE_RANGES = (19000101, 21000101), (190001010000, 210001010000)  # YYYYMMDD and YYYYMMDDhhmm


class ColumnConverter:
    """Converts columns to floats, with NaN for null, and rejects the rows that it cannot convert in `validator`."""

    def __init__(self, validator: ColumnValidator, context: ReadContext) -> None:
        self._validator, self._report, self._timestamp_parser = validator, context.report, context.timestamp_parser

    def convert_numbers(self, name: str, column: pa.StringArray) -> FloatArray:
        with suppress(pa.ArrowInvalid):
            return _cast_to_floats(column, pa.float64())
        failure = ValidationFailure("bad_field", f"{name}: should be a number, with no thousands separator")
        return self._convert_distinct(column.dictionary_encode(), parse_number, failure)

    def convert_booleans(self, name: str, column: pa.StringArray) -> FloatArray:
        failure = ValidationFailure("bad_field", f"{name}: should be true or false, yes or no, 1 or 0")
        return self._convert_distinct(column.dictionary_encode(), parse_boolean, failure)

    def convert_timestamps(self, name: str, column: pa.StringArray) -> FloatArray:
        parser = self._timestamp_parser
        if not parser.date_format:
            with suppress(pa.ArrowInvalid):
                epochs = _cast_to_floats(column, pa.int64())
                if not any(np.any((epochs >= low) & (epochs < high)) for low, high in _COMPACT_DATE_RANGES):
                    return epochs
            for zone in None, "UTC":
                with suppress(pa.ArrowInvalid):
                    return _cast_to_floats(column, pa.timestamp("ns", zone)) / 1e9
        encoded = column.dictionary_encode()
        parser.detect_date_order(encoded.dictionary.to_pylist())
        failure = ValidationFailure("bad_time", f"{name}: {parser.requirement}")
        return self._convert_distinct(encoded, parser.parse_text, failure)

    def _convert_distinct(
        self, column: pa.DictionaryArray, parse_text: Callable[[str], float], failure: ValidationFailure
    ) -> FloatArray:
        values, is_invalid = np.full(len(column.dictionary), np.nan), np.zeros(len(column.dictionary), bool)
        for index, text in enumerate(column.dictionary.to_pylist()):
            try:
                values[index] = np.nan if text.lower() in NULL_VALUES else parse_text(text)
            except ValueError:
                is_invalid[index] = True
                self._report.failure_examples.setdefault(failure, text)
        indices = column.indices.to_numpy()
        self._validator.reject(is_invalid[indices], *failure)
        return values[indices]


FLOAT_CONVERTERS: dict[FieldType, Callable[[ColumnConverter, str, pa.StringArray], FloatArray]] = {
    NUMBER: ColumnConverter.convert_numbers,
    BOOLEAN: ColumnConverter.convert_booleans,
    TIMESTAMP: ColumnConverter.convert_timestamps,
}


def is_in(column: pa.StringArray, values: Set[str]) -> BoolArray:
    """Return a mask of the cells of `column` that are in `values`."""
    return np.asarray(pc.is_in(column, pa.array(list(values))).to_numpy(zero_copy_only=False))


def _cast_to_floats(column: pa.StringArray, arrow_type: pa.DataType) -> FloatArray:
    column[:8].cast(arrow_type)  # fails early: Arrow processes the whole column before it raises
    return np.asarray(column.cast(arrow_type).to_numpy(), np.float64)

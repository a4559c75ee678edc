"""A fast path that parses many JSON events of one shape in a single Arrow call.

It accepts a subset of what object_parser.py accepts, with the same result. If any line is invalid or unusual, the
whole batch is left to that parser, which also produces every error message.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from numpy.typing import NDArray

from ..events.batch import ProfileColumns
from ..events.event_types import EventSpec
from ..events.field_types import (
    ATTRIBUTES,
    BOOLEAN,
    CATEGORIES,
    DESCRIPTION,
    ID,
    INTERACTION_TYPE,
    NUMBER,
    TIMESTAMP,
    TITLE,
    VECTOR,
)
from ..events.id_columns import ArrowIdColumn, DictionaryIdColumn
from ..events.limits import MAX_ATTRIBUTES, MAX_ID_CHARS
from ..events.text_columns import encode_arrow_texts
from ..events.timestamps import is_implausible
from ..events.validation import BoolArray, FloatArray
from .arrow_profiles import create_profile_columns, serialize_profiles
from .json_lines import JsonLinesBuffer
from .source_resolver import SourceResolver

_MAX_FIELD_COUNT = 32
_BLOCK_BYTES = 256 << 10
"""A block fits in the CPU cache. With `use_threads`, several are parsed at once, at a higher total CPU cost."""
_SAMPLE_LINE_COUNT = 16
_SCALAR_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_ARROW_TYPES = {
    NUMBER: pa.float64(),
    TIMESTAMP: pa.float64(),
    BOOLEAN: pa.bool_(),
    TITLE: pa.string(),
    DESCRIPTION: pa.string(),
    INTERACTION_TYPE: pa.string(),
    CATEGORIES: pa.list_(pa.list_(pa.string())),
    VECTOR: pa.list_(pa.float64()),
}


class ArrowColumns:
    """`ParsedColumns` in an Arrow table whose columns are named after fields.

    Raises:
        ArrowInvalid: A profile has a value that only pydantic handles.
    """

    def __init__(self, spec: EventSpec, table: pa.Table) -> None:
        self._spec, self._table = spec, table
        self._profiles = serialize_profiles(spec, table) if spec.profile_fields else None

    def has_column(self, name: str) -> bool:
        return name in self._table.column_names

    def get_id_column(self, name: str) -> ArrowIdColumn:
        return ArrowIdColumn(self._table[name].combine_chunks().cast(pa.string()))

    def get_text_column(self, name: str) -> DictionaryIdColumn:
        return encode_arrow_texts(self._table[name])

    def get_float_column(self, name: str) -> FloatArray:
        if not self.has_column(name):
            return np.full(len(self._table), np.nan)
        return np.asarray(self._table[name].cast(pa.float64()).to_numpy())

    def get_profiles(self, ts: NDArray[np.int64], is_deleted: BoolArray, is_valid: BoolArray) -> ProfileColumns:
        assert self._profiles is not None
        ids = self.get_id_column(*self._spec.key_fields)[is_valid]
        return create_profile_columns(ids, ts[is_valid], is_deleted[is_valid], self._profiles.filter(is_valid))


def parse_with_arrow(
    spec: EventSpec, resolver: SourceResolver, lines: Sequence[bytes], *, use_threads: bool = False
) -> ArrowColumns | None:
    """Parse `lines`, or return None unless each is one object with the keys and types found in a sample of them."""
    buffer = lines if isinstance(lines, JsonLinesBuffer) else JsonLinesBuffer.from_texts(_strip_line_endings(lines))
    # Arrow may start a block after a carriage return, and pyarrow 20 crashes on a block that starts with `null`.
    if not buffer or len(buffer) != len(lines) or b"\0" in buffer.text or b"\r" in buffer.text:
        return None
    try:
        sample = [orjson.loads(buffer[row]) for row in range(0, len(buffer), len(buffer) // _SAMPLE_LINE_COUNT + 1)]
    except ValueError:
        return None
    sampled_types = _infer_types(sample)
    sources = resolver.resolve(sampled_types.keys())
    if sources.attribute_keys:
        return None
    keys = {
        name: [*(path[0] for path in sources.paths.get(name, ())), *sources.aliases.get(name, ())]
        for name in spec.fields
    }
    read_options = pyarrow.json.ReadOptions(use_threads, _BLOCK_BYTES)
    for schema in _create_schemas(spec, keys, sample, sampled_types):
        with suppress(pa.ArrowInvalid):
            parse_options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
            table = pyarrow.json.read_json(pa.BufferReader(buffer.text), read_options, parse_options)
            table.validate(full=True)
            if len(table) != len(lines) or not all(map(_is_finite, table.columns)):
                return None
            field_table = _select_fields(spec, keys, table)
            return None if field_table is None else ArrowColumns(spec, field_table)
    return None


def _strip_line_endings(lines: Sequence[bytes]) -> Sequence[bytes]:
    return lines if lines[0].endswith(b"}") else [line.rstrip(b"\r\n") for line in lines]


def _create_schemas(
    spec: EventSpec, keys: dict[str, list[str]], sample: list[dict[str, Any]], sampled_types: dict[str, Any]
) -> list[pa.Schema]:
    """Return the schemas to try: the keys of `sample`, then every field too, since an absent field costs time.

    `keys` holds the sampled keys of each field, in order of precedence.
    """
    types = dict(sampled_types)
    for name, field in spec.fields.items():
        key = keys[name][0] if keys[name] else name
        if field.type is ID:
            if not keys[name] or types[key] not in (pa.string(), pa.int64()):
                return []
        elif keys[name]:
            types[key] = _infer_struct(sample, key) if field.type is ATTRIBUTES else _ARROW_TYPES.get(field.type)
        elif field.is_in_schema and field.type in _ARROW_TYPES:
            types[key] = _ARROW_TYPES[field.type]
    if len(types) > _MAX_FIELD_COUNT or None in types.values():
        return []
    return [pa.schema({key: types[key] for key in names}) for names in dict.fromkeys([(*sampled_types,), (*types,)])]


def _select_fields(spec: EventSpec, keys: dict[str, list[str]], table: pa.Table) -> pa.Table | None:
    """Return the column of each field under the field's name, or None if the choice of a key depends on the row."""
    columns, column_names = {}, set(table.column_names)
    for name, field in spec.fields.items():
        key, *fallback_keys = keys[name] or [name]
        if key not in column_names:
            continue
        column = columns[name] = table[key]
        if field.type is ID and not _has_valid_ids(column):
            return None
        if fallback_keys and (column.null_count or (column.type == pa.string() and _has_empty_text(column))):
            return None
        if key != name or not field.is_in_schema:
            if field.type is TIMESTAMP and is_implausible(column.to_numpy()).any():
                return None
            if any(other in column_names and pc.any(table[other]).as_py() for other in field.required_unless):
                return None
    return pa.table(columns)


def _infer_types(objects: list[dict[str, Any]]) -> dict[str, pa.DataType | None]:
    """Return the type of each key, or None if it is not a scalar. A key that is always null is taken for a string."""
    types = {key: pa.string() for event in objects for key in event}
    return types | {
        key: _SCALAR_TYPES.get(type(value)) for event in objects for key, value in event.items() if value is not None
    }


def _infer_struct(sample: list[dict[str, Any]], key: str) -> pa.StructType | None:
    """Return the type of the attributes under `key`, or None if Arrow would not format them as pydantic does."""
    types = _infer_types([attributes for event in sample if isinstance(attributes := event.get(key), dict)])
    return pa.struct(types) if len(types) <= MAX_ATTRIBUTES and not {None, pa.float64()} & set(types.values()) else None


def _has_valid_ids(column: pa.ChunkedArray) -> bool:
    if column.null_count or column.type != pa.string():
        return not column.null_count
    lengths = pc.binary_length(column).to_numpy()
    return bool(lengths.min(initial=1) >= 1 and lengths.max(initial=1) <= MAX_ID_CHARS)


def _has_empty_text(column: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.equal(column, "")).as_py())


def _is_finite(column: pa.ChunkedArray) -> bool:
    if column.type != pa.float64():
        return True
    return bool(np.count_nonzero(np.isfinite(column.to_numpy())) + column.null_count == len(column))

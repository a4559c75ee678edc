"""Serialization of profiles to canonical JSON with Arrow kernels, without a Python object per field.

The canonical JSON of a profile is what orjson writes for `ProfileEvent.fields` with sorted keys, and tests hold this
module to it byte for byte. Without this module, catch-up on packed records that include profiles takes about a fifth
more CPU time. A value that pydantic would convert or reject raises `ArrowInvalid`, and so does a field type that has
no serializer here; the batch is then parsed by pydantic.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..events import limits
from ..events.batch import ProfileColumns
from ..events.event_types import EventSpec
from ..events.field_types import ATTRIBUTES, CATEGORIES, DESCRIPTION, TITLE, VECTOR, FieldType
from ..events.id_columns import ArrowIdColumn
from ..events.validation import BoolArray

type Serializer = Callable[[pa.Array], pa.StringArray]
"""Returns the JSON of each value, or null for a value that is missing or empty."""


def serialize_profiles(spec: EventSpec, events: pa.Table) -> pa.Table:
    """Return the columns that `create_profile_columns` needs, for the profile fields in `events`."""
    columns = {name: events[name].combine_chunks() for name in spec.profile_fields if name in events.column_names}
    _require_supported(all(spec.fields[name].type in _SERIALIZERS for name in columns))
    texts = {name: _SERIALIZERS[spec.fields[name].type](column) for name, column in columns.items()}
    texts_by_type = {spec.fields[name].type: text for name, text in texts.items()}
    nulls = pa.nulls(len(events), pa.string())
    return pa.table(
        {
            "document": _serialize_objects(texts, len(events)).fill_null("{}"),
            "attributes": texts_by_type.get(ATTRIBUTES, nulls),
            "categories": texts_by_type.get(CATEGORIES, nulls),
            "perception": columns.get("perception", pa.nulls(len(events), pa.list_(pa.float64()))),
        }
    )


def create_profile_columns(
    ids: ArrowIdColumn, ts: NDArray[np.int64], is_deleted: BoolArray, profiles: pa.Table
) -> ProfileColumns:
    """Combine the result of `serialize_profiles` with each row's id, timestamp and deletion flag."""
    documents, vectors = pc.if_else(is_deleted, None, profiles["document"]), profiles["perception"].combine_chunks()
    perception = pc.list_value_length(vectors).fill_null(0).to_numpy(), vectors.flatten().to_numpy()
    attributes, categories = _encode_dictionary(profiles["attributes"]), _encode_dictionary(profiles["categories"])
    return ProfileColumns(ids, ts, documents.to_pylist(), attributes, categories, perception)


def _encode_dictionary(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32]]:
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()


def _require_supported(condition: object) -> None:
    if not condition:
        raise pa.ArrowInvalid("a profile has a value that only pydantic handles")


def _concatenate_strings(*parts: pa.StringArray | str) -> pa.StringArray:
    arguments = (pa.scalar(part, pa.string()) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*arguments)


def _null_if_empty(lengths: pa.Array, max_length: int, texts: pa.StringArray) -> pa.StringArray:
    length_range = pc.min_max(lengths).as_py()
    _require_supported((length_range["max"] or 0) <= max_length)
    return pc.if_else(pc.equal(lengths, 0), None, texts) if length_range["min"] == 0 else texts


def _serialize_strings(column: pa.Array, max_length: int = limits.MAX_LABEL_CHARS) -> pa.StringArray:
    escaped = column = column.cast(pa.string())
    data = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    _require_supported(data.min(initial=ord(" ")) >= ord(" "))  # control characters have escapes of their own
    for character in '\\"':
        if (data == ord(character)).any():
            escaped = pc.replace_substring(escaped, character, "\\" + character)
    return _null_if_empty(pc.binary_length(column), max_length, _concatenate_strings('"', escaped, '"'))


def _serialize_numbers(column: pa.Array) -> pa.StringArray:
    values = column.to_numpy(zero_copy_only=False)  # null becomes NaN
    _require_supported((np.abs(values) <= limits.MAX_MAGNITUDE).all())
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    return pc.split_pattern(pa.array([text], pa.string()), ",").flatten()


def _serialize_lists(column: pa.ListArray, serialize_elements: Serializer, max_length: int) -> pa.StringArray:
    elements = serialize_elements(column.values)
    _require_supported(not elements.null_count)
    contents = pc.binary_join(pa.ListArray.from_arrays(column.offsets, elements), ",")
    lengths = pc.list_value_length(column).fill_null(0)
    return _null_if_empty(lengths, max_length, _concatenate_strings("[", contents, "]"))


def _serialize_objects(fields: dict[str, pa.StringArray], row_count: int) -> pa.StringArray:
    members = [
        _concatenate_strings(f",{orjson.dumps(name).decode()}:", fields[name]).fill_null("") for name in sorted(fields)
    ]
    contents = _concatenate_strings(pa.repeat("", row_count), *members, "}")
    return pc.if_else(pc.equal(contents, "}"), None, pc.binary_replace_slice(contents, 0, 1, "{"))


def _serialize_attributes(column: pa.StructArray) -> pa.StringArray:
    names = [field.name for field in column.type]
    _require_supported(max(map(len, names), default=0) <= limits.MAX_LABEL_CHARS)
    return _serialize_objects(dict(zip(names, map(_serialize_strings, column.flatten()), strict=True)), len(column))


_serialize_path = partial(_serialize_lists, serialize_elements=_serialize_strings, max_length=limits.MAX_CATEGORY_DEPTH)
_SERIALIZERS: dict[FieldType, Serializer] = {
    ATTRIBUTES: _serialize_attributes,
    CATEGORIES: partial(_serialize_lists, serialize_elements=_serialize_path, max_length=limits.MAX_CATEGORIES),
    TITLE: partial(_serialize_strings, max_length=limits.MAX_TITLE_CHARS),
    DESCRIPTION: partial(_serialize_strings, max_length=limits.MAX_DESCRIPTION_CHARS),
    VECTOR: partial(_serialize_lists, serialize_elements=_serialize_numbers, max_length=limits.MAX_VECTOR_LENGTH),
}

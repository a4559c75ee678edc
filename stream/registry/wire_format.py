"""Confluent's wire format: a zero byte, a schema id as a big-endian int32, and the encoded value."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..events.validation import ValidationFailure

HEADER_BYTES = 5
PROBLEM_LABEL = "schema registry"
SCHEMA_NAME_KEY = "@schema"
"""The key that is added to a decoded Avro record or Protobuf message. Its value is the full name of the type."""
_FORMAT_NAME = "the schema registry's wire format (Avro, Protobuf or JSON Schema)"
INSTALL_HINT = "install the extra 'registry', as in pip install '.[registry]'"
REGISTRY_REQUIRED = ValidationFailure(
    "bad_json", f"the record is in {_FORMAT_NAME}; pass --schema-registry URL, and {INSTALL_HINT}"
)

type ValueDecoder = Callable[[bytes], Any]
"""Decodes the bytes after the header. It may raise any exception for invalid bytes."""


class JsonText(bytes):
    """A decoded value that is already JSON, as that of a JSON Schema record."""


class TranscodedRecord(NamedTuple):
    """A Kafka record whose value, or whose key if it is a tombstone, is now JSON, unless there is a `failure`."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    failure: ValidationFailure | None


def get_schema_id(data: bytes | None) -> int | None:
    """Return the schema id in the header of `data`, or None if `data` is not in the wire format."""
    if not data or data[0] or len(data) < HEADER_BYTES:
        return None
    schema_id = int.from_bytes(data[1:HEADER_BYTES], signed=True)
    return schema_id if schema_id > 0 else None

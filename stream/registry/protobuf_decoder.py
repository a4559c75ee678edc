"""Decoding of Protobuf messages into dicts with the field names of their schema."""

from collections.abc import Mapping, Set
from decimal import Decimal
from io import BytesIO
from typing import Any

from fastavro import schemaless_reader
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from .protobuf_schema import build_file_descriptor
from .wire_format import SCHEMA_NAME_KEY

_MAX_DECIMAL_SCALE = 100


class ProtobufDecoder:
    """Decodes an enum as its name, a 64-bit integer exactly, and a well-known type as its JSON form.

    proto3 does not encode a default value. A zero, `false` and an enum's first value are restored, because they are
    valid ratings, ids and types. An empty string or list is absent.

    Args:
        schema_text: The writer's schema.
        references: The imported schemas by file name, each after its own imports.
        time_field_names: The fields in which a zero is absent, and not a time in 1970.
    """

    def __init__(self, schema_text: str, references: Mapping[str, str], time_field_names: Set[str]) -> None:
        self._file = build_file_descriptor(schema_text, references)
        self._top_level_types = list(self._file.message_types_by_name.values())
        self._time_field_names = time_field_names
        self._defaults: dict[Descriptor, dict[str, Any]] = {}

    def __call__(self, data: bytes) -> Any:
        descriptor, body = self._split_message_indexes(data)
        value = self._convert_message(GetMessageClass(descriptor).FromString(body))
        if isinstance(value, dict):
            value[SCHEMA_NAME_KEY] = descriptor.full_name
        return value

    def _split_message_indexes(self, data: bytes) -> tuple[Descriptor, bytes]:
        """Return the message type and the message. The type's path is a count and indexes, encoded as Avro longs."""
        if data[0] == 0:  # short for the path [0]
            return self._top_level_types[0], data[1:]
        stream, message_types = BytesIO(data), self._top_level_types
        index_count: Any = schemaless_reader(stream, "long")
        descriptor = None
        for _ in range(index_count):
            index: Any = schemaless_reader(stream, "long")
            if index < 0:
                raise ValueError("a message index is negative")
            descriptor = message_types[index]
            message_types = descriptor.nested_types
        if descriptor is None:
            raise ValueError("the count of message indexes is negative")
        return descriptor, stream.read()

    def _convert_message(self, message: Any) -> Any:
        descriptor = message.DESCRIPTOR
        if descriptor.full_name == "confluent.type.Decimal" and abs(message.scale) <= _MAX_DECIMAL_SCALE:
            return Decimal(f"{int.from_bytes(message.value, signed=True)}E{-message.scale}")
        if descriptor.file.package == "google.protobuf" and descriptor.name != "Any":  # Any needs another schema
            return MessageToDict(message)
        values = self._get_defaults(descriptor).copy()
        for field, value in message.ListFields():
            if not field.is_repeated:
                values[field.name] = self._convert_value(field, value)
            elif field.message_type and field.message_type.GetOptions().map_entry:
                value_field = field.message_type.fields_by_name["value"]
                values[field.name] = {str(key): self._convert_value(value_field, value[key]) for key in sorted(value)}
            else:
                values[field.name] = [self._convert_value(field, element) for element in value]
        return values

    def _convert_value(self, field: FieldDescriptor, value: Any) -> Any:
        if field.message_type:
            return self._convert_message(value)
        if field.enum_type and (enum_value := field.enum_type.values_by_number.get(value)):
            return enum_value.name
        return value

    def _get_defaults(self, descriptor: Descriptor) -> dict[str, Any]:
        if descriptor not in self._defaults:
            self._defaults[descriptor] = {
                field.name: self._convert_value(field, field.default_value)
                for field in descriptor.fields
                if (field.has_default_value or not (field.has_presence or field.is_repeated))
                and field.default_value not in ("", b"")
                and field.name not in self._time_field_names
            }
        return self._defaults[descriptor]

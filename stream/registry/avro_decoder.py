"""Decoding of Avro values with the schema that wrote them."""

import json
from collections.abc import Mapping
from io import BytesIO
from typing import Any, cast

from fastavro import parse_schema, schemaless_reader

from .wire_format import SCHEMA_NAME_KEY


class AvroDecoder:
    """Decodes a union as its bare value, an enum as its symbol, and a logical type as its Python type.

    Args:
        schema_text: The writer's schema, as JSON.
        references: The schemas that it refers to, each after its own references.

    Raises:
        Exception: The schema is invalid.
    """

    def __init__(self, schema_text: str, references: Mapping[str, str]) -> None:
        named_schemas: dict[str, Any] = {}
        for reference_text in references.values():
            parse_schema(json.loads(reference_text), named_schemas)
        # A record with one field has that field's encoding, and fastavro keeps the named schemas only in a record.
        root = {"type": "record", "name": "ThawrecRoot", "fields": [{"name": "value", "type": json.loads(schema_text)}]}
        self._root = cast(dict[str, Any], parse_schema(root, named_schemas))
        _validate_arrays([self._root, *named_schemas.values()], named_schemas)
        schema = self._root["fields"][0]["type"]
        self._is_union = isinstance(schema, list)
        self._type_names = [
            branch.get("name") if isinstance(branch, dict) else branch
            for branch in (schema if self._is_union else [schema])
        ]

    def __call__(self, data: bytes) -> Any:
        stream = BytesIO(data)
        root: Any = schemaless_reader(stream, self._root)
        if stream.tell() != len(data):
            raise ValueError("there are bytes after the value")
        if isinstance(value := root["value"], dict):
            branch_index: Any = schemaless_reader(BytesIO(data), "long") if self._is_union else 0
            value[SCHEMA_NAME_KEY] = self._type_names[branch_index]
        return value


def _validate_arrays(schema: Any, named_schemas: dict[str, Any]) -> None:
    """Raise `ValueError` for an array whose items take no bytes, because ten bytes could claim 2**63 of them."""
    if isinstance(schema, list):
        for member in schema:
            _validate_arrays(member, named_schemas)
    elif isinstance(schema, dict):
        if schema.get("type") == "array" and _has_empty_encoding(schema["items"], named_schemas):
            raise ValueError("an array's items have an empty encoding")
        _validate_arrays([schema.get(key) for key in ("type", "fields", "items", "values")], named_schemas)


def _has_empty_encoding(schema: Any, named_schemas: dict[str, Any]) -> bool:
    if isinstance(schema, str):
        schema = named_schemas.get(schema, {"type": schema})
    match schema:
        case {"type": "null"} | {"type": "fixed", "size": 0}:
            return True
        case {"type": "record" | "error", "fields": fields}:
            return all(_has_empty_encoding(field["type"], named_schemas) for field in fields)
    return False

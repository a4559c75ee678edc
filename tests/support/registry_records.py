"""Records in the schema registry's wire format."""

import io
import json
import uuid

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

RATING_SCHEMA = {
    "type": "record",
    "name": "Rating",
    "fields": [{"name": "user", "type": "string"}, {"name": "item", "type": "long"}, {"name": "rating", "type": "int"}],
}


def register_schema(url, schema, schema_type="AVRO", references=(), subject=None):
    """Register `schema`, which is text or JSON, and return its id."""
    text = schema if isinstance(schema, str) else json.dumps(schema)
    with SchemaRegistryClient({"url": url}) as client:
        return client.register_schema(subject or uuid.uuid4().hex, Schema(text, schema_type, list(references)))


def add_header(schema_id, data):
    return b"\0" + schema_id.to_bytes(4) + data


def encode_avro(schema_id, schema, value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return add_header(schema_id, stream.getvalue())

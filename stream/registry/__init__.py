"""Avro, Protobuf and JSON Schema records whose schemas are in a Confluent-compatible schema registry."""

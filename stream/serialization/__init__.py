"""Decoding of Kafka records and JSON lines into event batches."""

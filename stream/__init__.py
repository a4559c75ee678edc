"""Input and output: event types, serialization, files, Kafka and Redis, and their settings."""

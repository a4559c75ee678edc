"""The Redis key schema, the writer, and the readers that applications embed."""

"""Event types, their validation, and columnar batches of events."""

"""The checkpoint format, its migrations, storage and scheduling."""

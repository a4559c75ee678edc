"""The stored events: vocabularies, edge tables and profile tables."""

"""User, item and category similarity indexes."""

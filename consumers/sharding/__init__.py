"""Divides the users among processes: what a shard retains, and what shards exchange through Redis."""

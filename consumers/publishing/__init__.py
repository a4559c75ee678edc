"""Ranks outdated lists and writes them to Redis."""

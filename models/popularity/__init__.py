"""Per-item counts, decayed counts and the popularity forecast."""

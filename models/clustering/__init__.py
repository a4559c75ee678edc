"""User clusters, their consensus predictions and diff(t)."""

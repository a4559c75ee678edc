"""Offline comparison of the strategies on a held-out test set."""

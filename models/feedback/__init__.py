"""Interpretation of feedback values and timestamps."""

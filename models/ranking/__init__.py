"""Scoring, re-ranking and ranked lists."""

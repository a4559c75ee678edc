"""Answers the queries that no stored list answers, from the live model."""

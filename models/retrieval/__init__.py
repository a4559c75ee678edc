"""Candidate retrieval: the first stage of the pipeline."""

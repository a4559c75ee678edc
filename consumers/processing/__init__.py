"""Applies event batches to the model."""

"""Event producers: the client that applications embed, the file sender and the synthetic data set."""

lazy from .client import InvalidEvent, InvalidEventError, Producer  # so that the data set does not load kafka-python

__all__ = ["InvalidEvent", "InvalidEventError", "Producer"]

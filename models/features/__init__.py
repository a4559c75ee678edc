"""Feature extraction for retrieved candidates."""

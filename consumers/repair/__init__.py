"""Reads records again with corrected settings, while the service keeps running."""

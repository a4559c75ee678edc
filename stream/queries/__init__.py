"""Requests for lists, and their filters. This package imports no numerical library."""

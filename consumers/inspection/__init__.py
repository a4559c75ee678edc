"""Explains a user's list, and reports their stored data, for `thawrec inspect` and the Python API."""

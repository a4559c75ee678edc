"""The results of an evaluation as text, JSON and HTML."""

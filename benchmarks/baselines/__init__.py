"""Alternatives to thawrec, each configured as its documentation recommends.

The `als_*` modules run in the baseline environment (requirements/baselines.in): they must not import thawrec or use
Python 3.15 syntax.
"""

ALS_README_FACTORS = 50
"""The value in implicit's README. Its constructor's default, 100, is slower."""
TOP_K = 20

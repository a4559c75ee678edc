"""The stored events, the models and the ranking pipeline. This package performs no I/O."""

lazy from .factorization.river_estimator import BiasedMF

__all__ = ["BiasedMF"]

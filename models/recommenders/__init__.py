"""The recommenders, with one module per strategy."""

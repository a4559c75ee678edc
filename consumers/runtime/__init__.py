"""Process tuning and kernel precompilation."""

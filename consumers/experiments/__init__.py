"""Experiments: several strategies in one deployment, each serving a fixed fraction of the users."""

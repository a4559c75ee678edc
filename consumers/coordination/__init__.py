"""Coordination between replicas."""

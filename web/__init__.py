"""The HTTP API, the dashboard, and the health checks and metrics of a replica."""

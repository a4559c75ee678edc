"""The service: processes events, schedules jobs, publishes lists and writes checkpoints."""

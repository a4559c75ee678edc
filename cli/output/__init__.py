"""Terminal output and logging."""

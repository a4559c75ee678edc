"""Live quality: scores the published lists against the events that follow them."""

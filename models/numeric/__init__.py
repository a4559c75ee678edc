"""Array helpers, kernel compilation and generic numeric algorithms."""

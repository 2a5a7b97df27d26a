"""Linear algebra that knows nothing of tables."""

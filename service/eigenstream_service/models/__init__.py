"""A stream's models."""

"""Rows in from bytes, files and arrays; results out to files."""

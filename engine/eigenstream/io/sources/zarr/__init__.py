"""Zarr stores, read a chunk at a time."""

"""Paths, Zarr nodes, and the files that hold Models and Moments."""

"""Dask graphs over a Matrix, and their memory plan."""

"""Passes over a source, on threads or a cluster and within a memory budget."""

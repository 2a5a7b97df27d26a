"""Rows into a stream, and the parts that hold them."""

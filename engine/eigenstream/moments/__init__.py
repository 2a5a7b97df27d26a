"""Rows → Moments, and merging them."""

"""Moments → Model."""

"""Exact k-means."""

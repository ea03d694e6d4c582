"""Algorithms for data that fits in memory. They know nothing of Dask or of files."""

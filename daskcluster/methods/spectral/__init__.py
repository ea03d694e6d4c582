"""Spectral clustering."""

GRAPHS = ("auto", "nearest_neighbors")  # which stand in the place of a kernel

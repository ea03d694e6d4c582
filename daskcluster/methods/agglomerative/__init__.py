"""Agglomerative clustering."""

LINKAGES = ("ward", "single", "genie", "average", "complete")

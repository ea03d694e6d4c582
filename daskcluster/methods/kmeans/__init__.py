"""Exact k-means."""

INITS = ("auto", "k-means++", "k-means||", "random")

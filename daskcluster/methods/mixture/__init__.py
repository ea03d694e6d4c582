"""Gaussian mixtures."""

COVARIANCE_TYPES = ("full", "diag", "tied", "spherical")

"""Explicit vectors for numba, and the cache of compiled code."""

"""Exact neighbour search: one tree, queried 16 rows at a time, for every method that needs it."""

"""Readers into one `Samples` type, and the stores that runs are written to."""

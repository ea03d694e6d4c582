"""Kernel matrices, and what the methods that use them share."""

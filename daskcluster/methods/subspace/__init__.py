"""Subspace clustering: DESSC, SRR and their baselines."""

"""Subspace clustering: DESSC, SRR and their baselines."""

CODINGS = ("dessc", "srr", "ssc", "ensc", "omp", "lsr", "lrr", "bdr")
LOSSES = ("squared", "robust")

"""Choices and numberings that rounding cannot change."""

from collections.abc import Sequence

import numpy as np


def first_least(values: Sequence[float] | np.ndarray) -> int:
    """Return the first position whose value is least, up to rounding. NaN is least of nothing."""
    values = np.where(np.isnan(values), np.inf, values)
    return int(np.isclose(values, values.min(), rtol=1e-9, atol=0).argmax())


def by_first_row(labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the clusters in order of their first rows, a numbering that rounding cannot change."""
    firsts = len(labels) + np.arange(n_clusters + 1)  # the last is for -1
    np.minimum.at(firsts, labels, np.arange(len(labels)))
    return np.argsort(firsts[:-1])


def rounded(values: np.ndarray) -> np.ndarray:
    """Drop the last bits, so that equal values stay equal however they were summed."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(fractions.round(8), exponents)


def largest_first(sizes: np.ndarray) -> np.ndarray:
    """Return the clusters from the largest to the smallest. Equal ones keep their order."""
    fractions, exponents = np.frexp(sizes.astype(np.float64))
    return np.argsort(-np.ldexp(np.round(fractions * 2**40), exponents), kind="stable")

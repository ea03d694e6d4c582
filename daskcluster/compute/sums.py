"""Sums that come out the same in any order, so that no tie hangs on how the rows were split.

Beside each sum runs a residue of all that rounding took from it. The two hold about 30 digits, so
their total rounds to the same float64 however the terms were grouped.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskcluster.compute.simd.jit import compiled, frozen, helper
from daskcluster.compute.simd.loads import load, store
from daskcluster.compute.simd.vectors import Vector


@helper
def two_sum(left: Any, right: Any) -> tuple[Any, Any]:
    """Return the rounded sum of two numbers or vectors, and its exact error (Knuth)."""
    rounded = left + right
    counted = rounded - left
    return rounded, (left - (rounded - counted)) + (right - counted)


@helper
def add_number(sums: np.ndarray, row: int, column: int, residue_column: int, term: float) -> None:
    sums[row, column], error = two_sum(sums[row, column], term)
    sums[row, residue_column] += error


@helper
def add_vector(sums: np.ndarray, row: int, column: int, residue_column: int, terms: Vector) -> None:
    rounded, errors = two_sum(load(sums, row, column), terms)
    store(sums, row, column, rounded)
    store(sums, row, residue_column, load(sums, row, residue_column) + errors)


@compiled
def _fill_added(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.shape[1]):
        out[0, i], error = two_sum(left[0, i], right[0, i])
        out[1, i] = left[1, i] + right[1, i] + error


@compiled
def _fill_groups(terms: np.ndarray, groups: np.ndarray, out: np.ndarray) -> None:
    for i, term in enumerate(terms):
        add_number(out, groups[i], 0, 1, term)


@dataclass(frozen=True)
class ExactSum:
    """An array of sums; those of different blocks add.

    parts : (1 or 2, ...) the sums as rounded so far, and their residues if those are kept
    """

    parts: np.ndarray

    @classmethod
    def by_group(cls, terms: np.ndarray, groups: np.ndarray, n_groups: int) -> ExactSum:
        """Add up (n,) float64 terms by their (n,) int32 groups, each in [0, n_groups)."""
        out = np.zeros((n_groups, 2))
        _fill_groups(frozen(terms), frozen(groups), out)
        return cls(out.T)

    @property
    def value(self) -> np.ndarray:
        return self.parts[0] + self.parts[1] if len(self.parts) == 2 else self.parts[0]

    def __add__(self, other: ExactSum) -> ExactSum:
        if min(len(self.parts), len(other.parts)) == 1:
            return ExactSum((self.value + other.value)[None])
        out = np.empty(self.parts.shape)
        left, right = (frozen(side.parts).reshape(2, -1) for side in (self, other))
        _fill_added(left, right, out.reshape(2, -1))
        return ExactSum(out)

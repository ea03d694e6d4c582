"""Missing values: features that have none at all are dropped, and other gaps may be filled."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.scaling import moments
from daskcluster.compute.sums import ExactSum


def total_known(block: Block) -> tuple[ExactSum, ExactSum]:
    """Return the `moments` around zero of the values that are known, and of ones in their place."""
    known = ~np.isnan(block.rows)
    origin = np.zeros(block.rows.shape[1])
    sides = np.where(known, block.rows, 0), known.astype(block.rows.dtype)
    values, ones = (moments(block.with_rows(side), origin) for side in sides)
    return values, ones


class Filling(NamedTuple):
    """A dropped feature becomes zero in every row, so that results still fit the input's grid."""

    dropped: np.ndarray  # (n_features,) bool
    values: np.ndarray  # for the gaps of each other feature; NaN leaves them

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """A row without any value stays missing: nothing is known that could place it."""
        gaps = np.isnan(rows)
        filled = np.where(gaps, self.values.astype(rows.dtype), rows)
        np.copyto(filled, 0, where=self.dropped)
        filled[(gaps | self.dropped).all(axis=1)] = np.nan
        return filled

    def undo(self, points: np.ndarray) -> np.ndarray:
        return np.where(self.dropped, np.nan, points)

"""Standardising: the same arithmetic for fitted rows, new rows and centres."""

from typing import NamedTuple

import numpy as np

from daskcluster.blocks.block import Block
from daskcluster.blocks.conversion import unit_rows


class Scaling(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Standardise in float64, then round to the rows' own type."""
        scaled = np.empty_like(rows)
        step = max(2**15 // rows.shape[1], 1)  # keeps the float64 copy in the cache
        for start in range(0, len(rows), step):
            scaled[start : start + step] = (rows[start : start + step] - self.mean) / self.scale
        return scaled

    def undo(self, centers: np.ndarray) -> np.ndarray:
        return centers * self.scale + self.mean


def scale_block(block: Block, scaling: Scaling) -> Block:
    return block.with_rows(scaling.apply(block.rows))


def normalise_block(block: Block) -> Block:
    """Scale rows to length one, leaving out rows of zeros. Flawed rows stay, to be reported."""
    units = unit_rows(block.rows)
    odd = np.flatnonzero(~np.isfinite(units).all(axis=1))
    units[odd] = block.rows[odd]
    dropped = np.zeros(len(units), bool)
    dropped[odd] = ~block.rows[odd].any(axis=1)
    return block.with_rows(units).without(dropped)

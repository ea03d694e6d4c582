"""Standardising: the same arithmetic for fitted rows, new rows and centres."""

from typing import NamedTuple

import numpy as np

from daskcluster.blocks.block import Block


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
    rows = scaling.apply(block.rows)
    return Block(rows, block.weights, block.start, block.kept, block.cache_bytes)

"""Standardising: the same arithmetic for fitted rows, new rows and centres."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.cpu.totals import weights_or_empty
from daskcluster.compute.rows import is_sparse
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen
from daskcluster.compute.simd.loads import load, load_ragged, pad_columns
from daskcluster.compute.simd.vectors import broadcast
from daskcluster.compute.sums import ExactSum, add_vector


@compiled
def _fill_scaled(rows: np.ndarray, mean: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            out[row, feature] = (rows[row, feature] - mean[feature]) / scale[feature]


@compiled
def _add_moments(
    rows: np.ndarray, weights: np.ndarray, origin: np.ndarray, out: np.ndarray
) -> None:
    width = origin.shape[1]
    for row in range(len(rows)):
        weight = broadcast(weights[row] if len(weights) else 1.0)
        for column in range(0, rows.shape[1], LANES):
            offsets = load_ragged(rows, row, column) - load(origin, 0, column)
            add_vector(out, 0, column, column + width, offsets * weight)
            add_vector(out, 1, column, column + width, offsets * weight * offsets)


def moments(block: Block, origin: np.ndarray) -> ExactSum:
    """Return (2, n_features): weighted sums of the offsets from `origin`, and their squares."""
    wide = pad_columns(origin[None])
    out = np.zeros((2, 2 * wide.shape[1]))
    _add_moments(frozen(block.rows), weights_or_empty(block.weights), wide, out)
    return ExactSum(np.stack(np.split(out, 2, axis=1))[..., : len(origin)])


class Scaling(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Return float64, since beside an outlier float32 could not tell scaled rows apart."""
        scaled = np.empty(rows.shape)
        _fill_scaled(frozen(rows), frozen(self.mean), frozen(self.scale), scaled)
        return scaled

    def undo(self, points: np.ndarray) -> np.ndarray:
        return points * self.scale + self.mean


def normalise_block(block: Block) -> Block:
    """Scale rows to length one, leaving out rows of zeros. Flawed rows stay, to be reported."""
    if is_sparse(block.rows):
        block = block.without(~block.rows.rows_where(block.rows.data != 0))
        return block.with_rows(unit_rows(block.rows))
    units = unit_rows(block.rows)
    odd = np.flatnonzero(~np.isfinite(units[:, 0]))
    units[odd] = block.rows[odd]
    dropped = np.zeros(len(units), bool)
    dropped[odd] = ~block.rows[odd].any(axis=1)
    return block.with_rows(units).without(dropped)

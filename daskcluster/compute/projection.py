"""Principal components: what a block adds to them, and rows in their coordinates."""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.cpu import sparse_kernels
from daskcluster.compute.distances import assigned_squares
from daskcluster.compute.draws import row_uniforms
from daskcluster.compute.rows import dense, is_sparse, strips
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen
from daskcluster.compute.simd.loads import as_panels, load, store
from daskcluster.compute.simd.vectors import broadcast, fma
from daskcluster.compute.slices import take_rows
from daskcluster.compute.stored_types import stored_as

_STRIP_VALUES = 2**17  # these stay in the cache
_LEAST_STRIP_ROWS = 256
_TILE_ROWS = 32


@compiled
def _fill_centred(rows: np.ndarray, mean: np.ndarray, roots: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            out[row, feature] = (rows[row, feature] - mean[feature]) * roots[row]


def _centred_strips(block: Block, mean: np.ndarray) -> Any:
    """Yield float64 rows less the mean, each times the root of its weight."""
    roots = np.sqrt(block.full_weights())
    spans = strips(block.rows, max(_STRIP_VALUES, min(_LEAST_STRIP_ROWS * len(mean), 2**22)))
    space = np.empty((len(roots[spans[0]]), len(mean)))
    for span in spans:
        rows = dense(block.rows[span])
        _fill_centred(frozen(rows), frozen(mean), roots[span], space)
        yield space[: len(rows)]


def scatter_matrix(block: Block, mean: np.ndarray) -> np.ndarray:
    """Return the weighted sum of (x - mean)(x - mean)', as (n_features, n_features)."""
    return sum(strip.T @ strip for strip in _centred_strips(block, mean))  # type: ignore[return-value]


def scatter_times(block: Block, mean: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return `directions @ scatter_matrix(block, mean)`, without building that matrix."""
    if not is_sparse(block.rows):
        return sum((directions @ strip.T) @ strip for strip in _centred_strips(block, mean))  # type: ignore[return-value]
    places = sparse_kernels.products(block.rows, directions) - directions @ mean
    places *= block.full_weights()[:, None]
    return (block.rows.T @ places).T - np.outer(places.sum(axis=0), mean)


def draw_by_length(block: Block, mean: np.ndarray, rate: float, key: int) -> Block:
    """Keep rows by their part of the variance, times `rate`, weighted to stand for all."""
    weights = block.full_weights()
    squares = assigned_squares(block.rows, np.zeros(len(weights), np.int32), mean[None])
    chances = np.minimum(weights * squares * rate, 1)
    picks = np.flatnonzero(row_uniforms(block, key) < chances)
    return Block(take_rows(block.rows, picks), weights[picks] / chances[picks])


@compiled
def _fill_places(
    rows: np.ndarray, mean: np.ndarray, panels: np.ndarray, space: np.ndarray, out: np.ndarray
) -> None:
    for first in range(0, len(rows), len(space)):
        n_rows = min(len(space), len(rows) - first)
        for row in range(n_rows):
            for feature in range(len(mean)):
                space[row, feature] = rows[first + row, feature] - mean[feature]
        for number, panel in enumerate(panels):
            for row in range(0, n_rows, 2):
                upper = lower = broadcast(0.0)
                for feature in range(len(mean)):
                    directions = load(panel, feature, 0)
                    upper = fma(directions, broadcast(space[row, feature]), upper)
                    lower = fma(directions, broadcast(space[row + 1, feature]), lower)
                store(out, first + min(row + 1, n_rows - 1), LANES * number, lower)
                store(out, first + row, LANES * number, upper)


@stored_as("Projection")
class Projection(NamedTuple):
    mean: np.ndarray
    components: np.ndarray  # (n_components, n_features), orthonormal
    shares: np.ndarray  # of the variance

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Return float64. BLAS would round a row otherwise in another block."""
        if is_sparse(rows):
            offset = (self.components * self.mean).sum(axis=1)
            return sparse_kernels.products(rows, self.components) - offset
        panels = as_panels(self.components)
        out = np.empty((len(rows), LANES * len(panels)))
        space = np.zeros((_TILE_ROWS, rows.shape[1]))
        _fill_places(frozen(rows), frozen(self.mean), panels, space, out)
        return np.ascontiguousarray(out[:, : len(self.components)])

    def undo(self, points: np.ndarray) -> np.ndarray:
        return points @ self.components + self.mean

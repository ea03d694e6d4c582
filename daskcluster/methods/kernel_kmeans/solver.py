"""Restarts of kernel k-means on a block of landmarks."""

from collections.abc import Sequence

import numpy as np

from daskcluster.compute.draws import Purpose, generator
from daskcluster.methods.kernel.block import KernelBlock
from daskcluster.methods.kernel.moves import improve_by_moves
from daskcluster.methods.spectral.graph_cut import cut, embed


def _start(
    matrix: np.ndarray, n_clusters: int, restart: int, rng: np.random.Generator
) -> np.ndarray:
    if restart == 0 and matrix.min() >= 0 and matrix.any():  # finds thin shapes such as rings
        return cut(embed(matrix, n_clusters, rng).vectors, n_clusters, rng)[0]
    # k-means++, on the squared distances that the kernel implies.
    diagonal = matrix.diagonal()
    squares = []
    chances = np.ones(len(matrix))
    for _ in range(n_clusters):
        cumulative = chances.cumsum()
        seed = cumulative.searchsorted(rng.random() * cumulative[-1])
        squares.append(diagonal + diagonal[seed] - 2 * matrix[seed])
        chances = np.min(squares, axis=0).clip(0)
    return np.argmin(squares, axis=0)


def solve_restarts(
    block: KernelBlock, n_clusters: int, seed: int, restarts: Sequence[int]
) -> list[tuple[np.ndarray, float, np.ndarray]]:
    """Return each restart's labels, its inertia, and each cluster's mean kernel value."""
    matrix = block.matrix()
    results = []
    for restart in restarts:
        start = _start(
            matrix, n_clusters, restart, generator(seed, Purpose.RESTART, n_clusters, restart)
        )
        labels, between = improve_by_moves(matrix, start, n_clusters)
        shares = shares_of(labels, n_clusters)
        results.append((labels, matrix.trace() - between, ((matrix @ shares) * shares).sum(axis=0)))
    return results


def shares_of(labels: np.ndarray, n_clusters: int) -> np.ndarray:
    return np.eye(n_clusters)[labels] / np.bincount(labels, minlength=n_clusters)

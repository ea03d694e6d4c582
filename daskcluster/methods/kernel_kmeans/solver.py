"""Restarts of kernel k-means on a block of landmarks."""

from collections.abc import Sequence

import numpy as np

from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.ties import first_least
from daskcluster.engine.tasks import run_restarts_of
from daskcluster.methods.kernel.block import KernelBlock
from daskcluster.methods.kernel.moves import improve_by_moves
from daskcluster.methods.spectral.graph_cut import cut, embed


def _start(
    matrix: np.ndarray, n_clusters: int, restart: int, rng: np.random.Generator
) -> np.ndarray:
    if restart == 0 and matrix.min() >= 0 and matrix.any():  # finds thin shapes such as rings
        return cut(embed(matrix, n_clusters, rng).vectors, n_clusters, rng).labels
    # k-means++, on the squared distances that the kernel implies.
    diagonal = matrix.diagonal()
    squares = []
    chances = np.ones(len(matrix))
    for _ in range(n_clusters):
        cumulative = chances.cumsum()
        pick = cumulative.searchsorted(rng.random() * cumulative[-1])
        squares.append(diagonal + diagonal[pick] - 2 * matrix[pick])
        chances = np.min(squares, axis=0).clip(0)
    return np.argmin(squares, axis=0)


def _solve_restarts(
    block: KernelBlock, n_clusters: int, seed: int, restarts: Sequence[int]
) -> list[tuple[np.ndarray, float, np.ndarray]]:
    matrix = block.matrix()
    results = []
    for restart in restarts:
        rng = generator(seed, Purpose.RESTART, n_clusters, restart)
        start = _start(matrix, n_clusters, restart, rng)
        labels, between = improve_by_moves(matrix, start, n_clusters)
        shares = shares_of(labels, n_clusters)
        results.append((labels, matrix.trace() - between, ((matrix @ shares) * shares).sum(axis=0)))
    return results


def best_restart(
    block: KernelBlock, n_clusters: int, seed: int, n_restarts: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the labels of least inertia, their clusters' mean kernel values, and all inertias."""
    arguments = n_clusters, seed
    results = run_restarts_of("kernel-kmeans", _solve_restarts, block, arguments, n_restarts)
    inertias = np.array([inertia for _, inertia, _ in results])
    labels, _, means = results[first_least(inertias)]
    return labels, means, inertias


def shares_of(labels: np.ndarray, n_clusters: int) -> np.ndarray:
    return np.eye(n_clusters)[labels] / np.bincount(labels, minlength=n_clusters)

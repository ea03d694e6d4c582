"""Escape local optima by adding centres and taking the least useful away again.

The cycle is that of breathing k-means (Fritzke 2020). Here a new centre starts on a row drawn by
its error, which reaches small far groups, and centres leave by Ward merges, which need no pass.
"""

import numpy as np

from daskcluster.blocks.block import Block
from daskcluster.blocks.distances import all_distances, assigned_squares
from daskcluster.blocks.packing import Frame
from daskcluster.solvers.lloyd import Partition, descend

_MOST_CYCLES = 24
_LEAST_GAIN = 1e-4  # as a share of the SSE, for a cycle to count as progress


def _breathe_in(
    block: Block, frame: Frame, partition: Partition, depth: int, rng: np.random.Generator
) -> np.ndarray:
    """Add a centre to each of the `depth` clusters of largest error."""
    centers = partition.centers
    labels = block.nearest(centers, frame)
    errors = assigned_squares(block.rows, labels, centers) * block.full_weights()
    added = []
    for cluster in np.argsort(-_rounded(partition.own_scatter.costs), kind="stable")[:depth]:
        members = np.flatnonzero(labels == cluster)
        cumulative = errors[members].cumsum()
        if len(members) and cumulative[-1] > 0:
            added.append(members[cumulative.searchsorted(rng.random() * cumulative[-1])])
    return np.concatenate([centers, block.rows[added]])


def _rounded(values: np.ndarray) -> np.ndarray:
    """Drop the last bits, so that equal values stay equal however they were summed."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(fractions.round(8), exponents)


def _breathe_out(partition: Partition, n_clusters: int) -> np.ndarray:
    """Merge the pairs of clusters whose union adds least to the SSE, down to `n_clusters`."""
    means, weights = partition.middles.copy(), np.maximum(partition.scatter.weights, 1e-300)
    costs = all_distances(means, means) ** 2 / np.add.outer(1 / weights, 1 / weights)
    np.fill_diagonal(costs, np.inf)
    alive = np.ones(len(means), bool)
    for _ in range(len(means) - n_clusters):
        first, second = np.unravel_index(costs.argmin(), costs.shape)
        weights[first] += weights[second]
        means[first] += (means[second] - means[first]) * (weights[second] / weights[first])
        alive[second] = False
        merged = all_distances(means, means[first, None])[:, 0] ** 2
        costs[first] = costs[:, first] = merged / (1 / weights + 1 / weights[first])
        costs[~alive, first] = costs[first, ~alive] = costs[first, first] = np.inf
        costs[second] = costs[:, second] = np.inf
    return means[alive]


def breathe(
    block: Block, frame: Frame, start: Partition, max_iter: int, rng: np.random.Generator
) -> Partition:
    """Return a partition of the block with as many centres as `start` and no more SSE."""
    best, n_clusters = start, len(start.centers)
    depth = min(n_clusters, max(5, n_clusters // 12))
    for _ in range(_MOST_CYCLES):
        if depth == 0 or best.inertia == 0:
            break
        grown, _ = descend(
            block, frame, _breathe_in(block, frame, best, depth, rng), max_iter, 1e-3
        )
        shrunk, _ = descend(block, frame, _breathe_out(grown, n_clusters), max_iter, 1e-4)
        if shrunk.inertia < best.inertia * (1 - _LEAST_GAIN):
            best = shrunk
        else:
            depth -= max(1, depth // 3)
    return best

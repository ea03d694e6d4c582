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
_BUDGET = 4 * 10**11  # rows x features x clusters x cycles; a few minutes of one core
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


def _cheapest_partners(means: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's partner whose union adds least to the SSE, and what it adds."""
    partners, least = np.empty(len(means), np.intp), np.empty(len(means))
    for start in range(0, len(means), 256):
        own = np.arange(start, min(start + 256, len(means)))
        costs = all_distances(means[own], means) ** 2 / np.add.outer(1 / weights[own], 1 / weights)
        costs[own - start, own] = np.inf
        partners[own], least[own] = costs.argmin(axis=1), costs.min(axis=1)
    return partners, least


def _breathe_out(partition: Partition, n_clusters: int) -> np.ndarray:
    """Merge the cheapest pairs of clusters, down to `n_clusters`."""
    means, weights = partition.middles.copy(), np.maximum(partition.scatter.weights, 1e-300)
    while len(means) > n_clusters:
        partners, costs = _cheapest_partners(means, weights)
        merged: set[int] = set()
        gone = []
        # A cost is stale once either side has merged.
        for first in np.argsort(_rounded(costs), kind="stable")[: len(means) - n_clusters]:
            second = partners[first]
            if not merged & (pair := {first, second}):
                weights[first] += weights[second]
                means[first] += (means[second] - means[first]) * (weights[second] / weights[first])
                merged |= pair
                gone.append(second)
        means, weights = np.delete(means, gone, axis=0), np.delete(weights, gone)
    return means


def breathe(
    block: Block, frame: Frame, start: Partition, max_iter: int, rng: np.random.Generator
) -> Partition:
    """Return a partition of the block with as many centres as `start` and no more SSE."""
    best, n_clusters = start, len(start.centers)
    depth = min(n_clusters, max(5, n_clusters // 12))
    for _ in range(min(_MOST_CYCLES, _BUDGET // (block.rows.size * n_clusters))):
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

"""Escape local optima by adding centres and taking the least useful away again.

The cycle is that of breathing k-means (Fritzke 2020). Here a new centre starts on a row drawn by
its error, which reaches small far groups, and centres leave by Ward merges, which need no pass.
"""

import numpy as np

from daskcluster.compute.block import Block, Rows
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.distances import all_distances
from daskcluster.compute.rows import dense, is_sparse
from daskcluster.compute.slices import in_slices
from daskcluster.compute.ties import rounded
from daskcluster.methods.kmeans.lloyd import DESCENT, Partition, descend, nearest_of_all

_MOST_CYCLES = 24
_BUDGET = 4 * 10**11  # rows x features x clusters x cycles; a few minutes of one core
_LEAST_GAIN = 1e-4  # as a share of the SSE, for a cycle to count as progress
_SPARSE_COST = 50  # of a stored value in a cycle, in dense ones, which are pruned
_FEATURE_COST = 100  # of moving a centre's feature, in stored values
_SPARSE_STEP = 0.01  # of the way from a centre to a row


def _breathe_in(
    block: Block,
    rows: Rows,
    frame: ReferenceFrame,
    partition: Partition,
    depth: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Add a centre to each of the `depth` clusters of largest error."""
    centers = partition.centers
    labels, squares = nearest_of_all(rows, frame, centers, DESCENT)
    errors = squares * block.full_weights()
    added = []
    for cluster in np.argsort(-rounded(partition.own_scatter.costs), kind="stable")[:depth]:
        members = np.flatnonzero(labels == cluster)
        cumulative = errors[members].cumsum()
        if len(members) and cumulative[-1] > 0:
            added.append(members[cumulative.searchsorted(rng.random() * cumulative[-1])])
    picks = np.array(added, np.intp)
    starts = dense(block.rows[picks])
    if is_sparse(block.rows):  # they have so little in common that one would stay alone
        starts = centers[labels[picks]] * (1 - _SPARSE_STEP) + starts * _SPARSE_STEP
    return np.concatenate([centers, starts])


def _cheapest_partners(
    means: np.ndarray, weights: np.ndarray, clusters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return these clusters' partners whose union adds least to the SSE, and what it adds."""
    partners = np.empty(len(clusters), np.intp)
    least = np.empty(len(clusters))

    def find(share: slice) -> None:
        for start in range(share.start, share.stop, 32):
            span = slice(start, min(start + 32, share.stop))
            own = clusters[span]
            costs = all_distances(means[own], means) ** 2
            costs /= np.add.outer(1 / weights[own], 1 / weights)
            costs[np.arange(len(own)), own] = np.inf
            partners[span] = costs.argmin(axis=1)
            least[span] = costs.min(axis=1)

    in_slices(find, len(clusters), len(clusters) * means.size // 16)
    return partners, least


def _breathe_out(partition: Partition, n_clusters: int) -> np.ndarray:
    """Merge the cheapest pairs of clusters, down to `n_clusters`."""
    means = partition.middles.copy()
    weights = np.maximum(partition.scatter.weights, 1e-300)
    partners = np.zeros(len(means), np.intp)
    costs = np.zeros(len(means))
    stale = np.ones(len(means), bool)  # a cost is, once either side has merged
    while len(means) > n_clusters:
        partners[stale], costs[stale] = _cheapest_partners(means, weights, stale.nonzero()[0])
        merged = np.zeros(len(means), bool)
        kept = np.ones(len(means), bool)
        for first in np.argsort(rounded(costs), kind="stable")[: len(means) - n_clusters]:
            second = partners[first]
            if not (merged[first] or merged[second]):
                weights[first] += weights[second]
                means[first] += (means[second] - means[first]) * (weights[second] / weights[first])
                merged[first] = True
                merged[second] = True
                kept[second] = False
        stale = (merged | merged[partners])[kept]
        partners = kept.cumsum()[partners[kept]] - 1
        means = means[kept]
        weights = weights[kept]
        costs = costs[kept]
    return means


def breathe(
    block: Block,
    rows: Rows,
    frame: ReferenceFrame,
    start: Partition,
    max_iter: int,
    rng: np.random.Generator,
) -> Partition:
    """Return a partition of as many centres as `start` and no more SSE. `rows` are the block's."""
    best = start
    n_clusters = len(start.centers)
    depth = min(n_clusters, max(5, n_clusters // 12))
    n_values = block.rows.size
    if is_sparse(block.rows):
        n_values = _SPARSE_COST * (n_values + _FEATURE_COST * block.rows.shape[1])
    for _ in range(min(_MOST_CYCLES, _BUDGET // (n_values * n_clusters))):
        if depth == 0 or best.inertia == 0:
            break
        more = _breathe_in(block, rows, frame, best, depth, rng)
        grown, _ = descend(rows, frame, more, max_iter, 1e-3)
        shrunk, _ = descend(rows, frame, _breathe_out(grown, n_clusters), max_iter, 1e-4)
        if shrunk.inertia < best.inertia * (1 - _LEAST_GAIN):
            best = shrunk
        else:
            depth -= max(1, depth // 3)
    return best

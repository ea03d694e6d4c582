"""Each cluster's mean and spread in every feature, over the values that are not missing."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from daskcluster.compute.block import Block
from daskcluster.compute.rows import is_sparse, strips


def _ratio(above: Any, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(below.shape), where=below > 0)


class ClusterMoments(NamedTuple):
    """Every field is (k, n_features)."""

    weights: np.ndarray
    means: np.ndarray
    squares: np.ndarray  # the sum of squared deviations from the mean

    def merge(self, other: ClusterMoments) -> ClusterMoments:
        weights = self.weights + other.weights
        gap = other.means - self.means
        share = _ratio(other.weights, weights)
        squares = self.squares + other.squares + gap**2 * share * self.weights
        return ClusterMoments(weights, self.means + gap * share, squares)

    def of_all(self) -> ClusterMoments:
        """Return those of all clusters together, with k = 1."""
        weights = self.weights.sum(axis=0, keepdims=True)
        means = _ratio((self.weights * self.means).sum(axis=0), weights)
        squares = self.squares + self.weights * (self.means - means) ** 2
        return ClusterMoments(weights, means, squares.sum(axis=0, keepdims=True))

    def means_and_stds(self) -> tuple[np.ndarray, np.ndarray]:
        """Both are NaN where a cluster has no value."""
        variances = _ratio(self.squares, self.weights)
        means, stds = np.where(self.weights > 0, [self.means, np.sqrt(variances)], np.nan)
        return means, stds


def _of_rows(rows: Any, weights: np.ndarray, labels: np.ndarray, k: int) -> ClusterMoments:
    members = sparse.csr_array((weights, (labels, np.arange(len(labels)))), (k, len(labels)))
    if is_sparse(rows):
        counted = members.sum(axis=1)[:, None].repeat(rows.shape[1], axis=1)
        means = _ratio((members @ rows).toarray(), counted)
        squares = (members @ rows.astype(np.float64).power(2)).toarray() - counted * means**2
        return ClusterMoments(counted, means, np.maximum(squares, 0))
    known = np.isfinite(rows)
    counted = members @ known
    means = _ratio(members @ np.where(known, rows, 0), counted)
    return ClusterMoments(counted, means, members @ np.where(known, rows - means[labels], 0) ** 2)


def cluster_moments(block: Block, n_clusters: int) -> ClusterMoments:
    """Go by the block's own labels."""
    weights = block.full_weights()
    size = max(2**21, 4 * n_clusters * block.rows.shape[1])
    spans = [slice(None)] if is_sparse(block.rows) else strips(block.rows, size)
    parts = (_of_rows(block.rows[at], weights[at], block.labels[at], n_clusters) for at in spans)
    return reduce(ClusterMoments.merge, parts)

"""Scores of a partition from its clusters' means and spreads alone."""

import numpy as np

from daskcluster.compute.distances import all_distances
from daskcluster.methods.kmeans.lloyd import Partition


def radii_and_middles(partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """Return the radius and the middle of each cluster that has rows."""
    _, weights, distances, _ = partition.own_scatter
    return distances[weights > 0] / weights[weights > 0], partition.middles[weights > 0]


def separations_of(middles: np.ndarray, p: float) -> np.ndarray:
    separations = all_distances(middles, middles, p)
    np.fill_diagonal(separations, np.inf)
    return separations


def between_within(partition: Partition) -> float:
    """Return the sum of squares between the clusters over that within them."""
    weights = partition.scatter.weights
    means = partition.means
    between = weights @ ((means - weights @ means / weights.sum()) ** 2).sum(axis=1)
    within = partition.scatter.costs.sum() - weights @ ((means - partition.centers) ** 2).sum(
        axis=1
    )
    return float(between / within) if within > 1e-24 * between else np.inf


def calinski_harabasz(partition: Partition) -> float:
    """Higher is better. It is Euclidean for any metric."""
    n_clusters = np.count_nonzero(partition.scatter.weights)
    n_rows = partition.scatter.sizes.sum()
    if not 1 < n_clusters < n_rows:
        return np.nan
    return between_within(partition) * (n_rows - n_clusters) / (n_clusters - 1)


def worst_overlaps(radii: np.ndarray, middles: np.ndarray, p: float) -> float:
    """Return the Davies-Bouldin index of clusters with these radii and middles."""
    if len(radii) < 2:
        return np.nan
    separations = separations_of(middles, p)
    separations[separations == 0] = np.inf  # as scikit-learn treats clusters with one mean
    return float((np.add.outer(radii, radii) / separations).max(axis=1).mean())


def davies_bouldin(partition: Partition) -> float:
    """Lower is better."""
    return worst_overlaps(*radii_and_middles(partition), partition.p)

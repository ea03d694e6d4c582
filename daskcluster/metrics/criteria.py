"""Scores of a partition from its clusters' means and spreads alone."""

from collections.abc import Callable

import numpy as np

from daskcluster.compute.pairs import pair_costs
from daskcluster.compute.simd.loads import as_panels
from daskcluster.compute.slices import in_slices
from daskcluster.engine.scheduler import idle_threads_helping
from daskcluster.methods.kmeans.lloyd import Partition

_TABLE_VALUES = 2**20


def radii_and_middles(partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """Return the radius and the middle of each cluster that has rows."""
    _, weights, distances, _ = partition.own_scatter
    return distances[weights > 0] / weights[weights > 0], partition.middles[weights > 0]


def over_separations(
    middles: np.ndarray, p: float, summarise: Callable[[slice, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return `summarise(span, distances)` for a few middles at a time, against the others."""
    n_clusters = len(middles)
    panels = as_panels(middles)
    out = np.empty(n_clusters)
    step = max(_TABLE_VALUES // n_clusters, 32)

    def fill(share: slice) -> None:
        for start in range(share.start, share.stop, step):
            span = slice(start, min(start + step, share.stop))
            separations = pair_costs(middles[span], middles, p, panels=panels) ** (1 / p)
            np.fill_diagonal(separations[:, span], np.inf)
            out[span] = summarise(span, separations)

    with idle_threads_helping():
        in_slices(fill, n_clusters, n_clusters * middles.size // 16)
    return out


def between_within(partition: Partition) -> float:
    """Return the sum of squares between the clusters over that within them."""
    weights = partition.scatter.weights
    means = partition.means
    between = weights @ ((means - weights @ means / weights.sum()) ** 2).sum(axis=1)
    off_center = weights @ ((means - partition.centers) ** 2).sum(axis=1)
    within = partition.scatter.costs.sum() - off_center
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

    def worst(span: slice, separations: np.ndarray) -> np.ndarray:
        separations[separations == 0] = np.inf  # as scikit-learn treats clusters with one mean
        return (np.add.outer(radii[span], radii) / separations).max(axis=1)

    return float(over_separations(middles, p, worst).mean())


def davies_bouldin(partition: Partition) -> float:
    """Lower is better."""
    return worst_overlaps(*radii_and_middles(partition), partition.p)

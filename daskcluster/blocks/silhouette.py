"""Silhouettes of a sample of rows, under several labellings at once."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from daskcluster.blocks.distances import all_distances

_TILE_ROWS = 256


def silhouettes(
    sums: np.ndarray, labels: np.ndarray, sizes: np.ndarray, own: np.ndarray
) -> np.ndarray:
    """Return each row's silhouette, 0 if it is alone in its cluster.

    sums : (n_rows, k) the weighted sum of its distances to each cluster's rows
    sizes : (k,) each cluster's weight
    own : (n_rows,) the row's own weight
    """
    index = np.arange(len(labels)), labels
    others = sizes[labels] - own
    with np.errstate(divide="ignore", invalid="ignore"):
        inside, means = sums[index] / others, np.where(sizes > 0, sums / sizes, np.inf)
        means[index] = np.inf
        outside = means.min(axis=1)
        values = (outside - inside) / np.maximum(inside, outside)
    return np.where(others > 0, np.nan_to_num(values), 0.0)


def mean_silhouettes(
    rows: np.ndarray, weights: np.ndarray, labellings: Sequence[np.ndarray]
) -> np.ndarray:
    """Return each labelling's weighted mean silhouette, or NaN if it has a single cluster."""
    n_rows, totals = len(rows), np.zeros(len(labellings))
    members = [sparse.csr_array((weights, (labels, np.arange(n_rows)))) for labels in labellings]
    sizes = [member.sum(axis=1) for member in members]
    # A row of whole-number weight stands for that many equal rows.
    own = np.where(weights % 1 == 0, 1.0, weights)
    for start in range(0, n_rows, _TILE_ROWS):
        tile = slice(start, start + _TILE_ROWS)
        distances = all_distances(rows, rows[tile]).astype(np.float64, copy=False)
        for i, (labels, member) in enumerate(zip(labellings, members, strict=True)):
            sums = (member @ distances).T
            totals[i] += weights[tile] @ silhouettes(sums, labels[tile], sizes[i], own[tile])
    several = [np.count_nonzero(size) > 1 for size in sizes]
    return np.where(several, totals / weights.sum(), np.nan)

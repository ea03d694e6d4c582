"""Improve a partition one row at a time, from the rows' inner products alone."""

import numpy as np

from daskcluster.compute.simd.jit import compiled, frozen, helper


@helper
def _shift(gram: np.ndarray, row: int, sign: float, links: np.ndarray) -> float:
    """Add a row to a cluster's links, or take it out; return the change in their total."""
    change = 2 * sign * links[row] + gram[row, row]
    for other in range(len(links)):
        links[other] += sign * gram[row, other]
    return change


@compiled
def _move_greedily(
    gram: np.ndarray,
    diagonal: np.ndarray,
    least_size: int,
    labels: np.ndarray,
    links: np.ndarray,
    totals: np.ndarray,
    sizes: np.ndarray,
    leaving: np.ndarray,
) -> None:
    n_clusters, n_rows = links.shape
    for row, label in enumerate(labels):
        totals[label] += _shift(gram, row, 1.0, links[label])
        sizes[label] += 1
    for _ in range(20 * n_rows):
        smallest = sizes[0]
        scale = 0.0
        for cluster in range(n_clusters):
            smallest = min(smallest, sizes[cluster])
            scale += abs(totals[cluster]) / max(sizes[cluster], 1)
        for row, label in enumerate(labels):
            rest = totals[label] - 2 * links[label, row] + diagonal[row]
            change = rest / (sizes[label] - 1) - totals[label] / sizes[label]
            leaving[row] = change if sizes[label] > least_size else -np.inf

        # A cluster that is too small is filled first, at whatever loss.
        filling = smallest < least_size
        mover = -1
        target = -1
        best = -np.inf if filling else 1e-12 * scale
        for cluster in range(n_clusters):
            if filling and sizes[cluster] >= least_size:
                continue
            share = 1 / (sizes[cluster] + 1)
            base = totals[cluster] / max(sizes[cluster], 1)
            for row in range(n_rows):
                gain = (
                    leaving[row]
                    + (totals[cluster] + 2 * links[cluster, row] + diagonal[row]) * share
                    - base
                )
                if gain > best and labels[row] != cluster:
                    mover = row
                    target = cluster
                    best = gain
        if mover < 0:
            return
        for cluster, sign in ((labels[mover], -1.0), (target, 1.0)):
            totals[cluster] += _shift(gram, mover, sign, links[cluster])
            sizes[cluster] += sign
        labels[mover] = target


def improve_by_moves(
    gram: np.ndarray, labels: np.ndarray, n_clusters: int, least_size: int = 1
) -> tuple[np.ndarray, float]:
    """Make the move of greatest gain until none gains, leaving no cluster under `least_size`.

    Returns the labels and the sum over clusters of sum(gram[c, c]) / |c|, which is what rises.
    It needs no positive definiteness, and also escapes many partitions where Lloyd steps stall.
    """
    labels = labels.astype(np.intp)
    links = np.zeros((n_clusters, len(gram)))
    totals, sizes = np.zeros((2, n_clusters))
    diagonal = frozen(gram.diagonal())
    leaving = np.empty(len(gram))
    _move_greedily(
        frozen(gram), diagonal, max(least_size, 1), labels, links, totals, sizes, leaving
    )
    return labels, float((totals / np.maximum(sizes, 1)).sum())

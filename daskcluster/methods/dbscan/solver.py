"""DBSCAN on rows in memory. The result depends on their order only through ties."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.neighbours.linking import linked_sets
from daskcluster.compute.neighbours.nearest import NONE, Queries, nearest, weight_within
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.simd.jit import compiled


class Density(NamedTuple):
    """A row is core if there is `enough` weight within this square of it, its own included."""

    square: float
    enough: float

    @classmethod
    def of(cls, square: float, min_samples: int) -> Density:
        return cls(float(square), min_samples * (1 - 1e-12))  # however weights are summed


@compiled
def _number_by_first_row(labels: np.ndarray, numbering: np.ndarray) -> None:
    n_seen = 0
    for row, label in enumerate(labels):
        if label >= 0:
            if numbering[label] < 0:
                numbering[label] = n_seen
                n_seen += 1
            labels[row] = numbering[label]


@compiled
def _clear_crowded(tree: Tree, density: Density, is_unsure: np.ndarray) -> None:
    """In a node of enough rows that is no wider than eps, every row is core."""
    for node in range(len(tree.spans) - 1, -1, -1):
        start, stop = tree.spans[node]
        if stop - start >= density.enough and is_unsure[start]:
            square = 0.0
            for feature in range(tree.rows.shape[1]):
                square += (tree.boxes[node, 1, feature] - tree.boxes[node, 0, feature]) ** 2
            if square <= density.square:
                is_unsure[start:stop] = False


def solve_rows(
    rows: np.ndarray, weights: np.ndarray | None, density: Density
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the labels, which rows are core, and the number of clusters.

    Clusters are numbered by their first core rows. A border row goes with its nearest core row,
    or the first of several.
    """
    tree = Tree.of(rows)
    totals = np.full(len(rows), np.inf)
    is_unsure = np.ones(len(rows), bool)
    if weights is None:
        _clear_crowded(tree, density, is_unsure)
    totals[is_unsure] = weight_within(tree, weights, Queries.of(tree, is_unsure), *density)
    is_dense = totals >= density.enough
    if weights is not None:  # a row without weight is as if absent, and so bridges nothing
        is_dense &= weights[tree.numbers] > 0
    cores = tree.keeping(is_dense)
    sets, n_clusters = linked_sets(cores, density.square)
    labels = np.full(len(rows), -1, np.int32)
    labels[cores.numbers] = sets
    _number_by_first_row(labels, np.full(n_clusters, -1, np.int32))
    is_core = labels >= 0
    others = Queries.of(tree, ~is_dense & (totals > 1) if weights is None else ~is_dense)
    # Many copies near a row make it a core row, unless they weigh little.
    cores = cores if weights is None else cores.without_repeats()
    found = nearest(cores, others, 1, density.square)[1][:, 0]
    labels[others.numbers[found != NONE]] = labels[found[found != NONE]]
    return labels, is_core, n_clusters

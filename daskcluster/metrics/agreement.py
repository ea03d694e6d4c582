"""How far two labellings agree, from their contingency table with labels numbered from 0."""

import math
from typing import NamedTuple

import numpy as np

from daskcluster.compute.contingency import Cells


class _Pairs(NamedTuple):
    """Counts of pairs of rows, as Python integers, which cannot overflow."""

    both: int  # together in both labellings
    true: int  # together in the true one
    predicted: int
    total: int


def _sizes(codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    sizes = np.zeros(codes.max() + 1, np.int64)
    np.add.at(sizes, codes, counts)
    return sizes


def _pairs(cells: Cells) -> _Pairs:
    counts = cells.counts
    groups = (
        counts,
        _sizes(cells.classes, counts),
        _sizes(cells.clusters, counts),
        counts.sum(keepdims=True),
    )
    return _Pairs(*(sum(n * (n - 1) // 2 for n in sizes[sizes > 1].tolist()) for sizes in groups))


def jaccard(cells: Cells) -> float:
    both, true, predicted, _ = _pairs(cells)
    return both / (true + predicted - both) if true or predicted else 1.0


def fowlkes_mallows(cells: Cells) -> float:
    both, true, predicted, _ = _pairs(cells)
    return math.sqrt(both * both / (true * predicted)) if both else 0.0


def rand(cells: Cells) -> float:
    both, true, predicted, total = _pairs(cells)
    return (total - true - predicted + 2 * both) / total if total else 1.0


def adjusted_rand(cells: Cells) -> float:
    both, true, predicted, total = _pairs(cells)  # Hubert and Arabie 1985, equation 5
    if both == true == predicted:
        return 1.0
    chance = true * predicted
    return 2 * (both * total - chance) / ((true + predicted) * total - 2 * chance)


def normalized_mutual_info(cells: Cells) -> float:
    def entropy(sizes: np.ndarray) -> float:
        shares = sizes / sizes.sum()
        return float(-shares @ np.log(shares))

    apart = sum(entropy(_sizes(side, cells.counts)) for side in (cells.classes, cells.clusters))
    return min(max(2 * (apart - entropy(cells.counts)) / apart, 0.0), 1.0) if apart else 1.0


def purity(cells: Cells) -> float:
    largest = np.zeros(cells.clusters.max() + 1, np.int64)
    np.maximum.at(largest, cells.clusters, cells.counts)
    return float(largest.sum() / cells.counts.sum())


def error(cells: Cells) -> float:
    from scipy.sparse import csr_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # A spare column for each class lets it stay unmatched; the 1 keeps those edges in the graph.
    table = csr_array((cells.counts + 1.0, (cells.classes, cells.clusters)))
    graph = hstack([table, eye_array(table.shape[0])], format="csr")
    matched = graph[min_weight_full_bipartite_matching(graph, maximize=True)] - 1
    return float(1 - matched.sum() / cells.counts.sum())


SCORES = {
    "jaccard": jaccard,
    "fowlkes_mallows": fowlkes_mallows,
    "rand": rand,
    "adjusted_rand": adjusted_rand,
    "normalized_mutual_info": normalized_mutual_info,
    "purity": purity,
    "clustering_error": error,
}

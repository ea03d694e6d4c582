"""Scores that compare two labellings. All come from one contingency table."""

import math
from typing import Any, NamedTuple

import numpy as np

from daskcluster.blocks.contingency import Cells, count_pairs
from daskcluster.engine.dataset import reduce_arrays
from daskcluster.errors import InputError
from daskcluster.io.labels import as_labels, check_length, in_order_of


def contingency(labels_true: Any, labels_pred: Any) -> Cells:
    classes, clusters = as_labels(labels_true), as_labels(in_order_of(labels_pred, labels_true))
    check_length(clusters, len(classes), "true labels")
    cells = reduce_arrays("count-label-pairs", count_pairs, [classes, clusters], Cells.merge)
    if len(cells.counts) == 0:
        raise InputError("There is nothing to score: no row has a label other than -1.")
    return cells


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


def _jaccard(cells: Cells) -> float:
    both, true, predicted, _ = _pairs(cells)
    return both / (true + predicted - both) if true or predicted else 1.0


def _fowlkes_mallows(cells: Cells) -> float:
    both, true, predicted, _ = _pairs(cells)
    return math.sqrt(both * both / (true * predicted)) if both else 0.0


def _rand(cells: Cells) -> float:
    both, true, predicted, total = _pairs(cells)
    return (total - true - predicted + 2 * both) / total if total else 1.0


def _adjusted_rand(cells: Cells) -> float:
    both, true, predicted, total = _pairs(cells)  # Hubert and Arabie 1985, equation 5
    if both == true == predicted:
        return 1.0
    return (
        2 * (both * total - true * predicted) / ((true + predicted) * total - 2 * true * predicted)
    )


def _normalized_mutual_info(cells: Cells) -> float:
    def entropy(sizes: np.ndarray) -> float:
        shares = sizes / sizes.sum()
        return float(-shares @ np.log(shares))

    apart = entropy(_sizes(cells.classes, cells.counts)) + entropy(
        _sizes(cells.clusters, cells.counts)
    )
    return min(max(2 * (apart - entropy(cells.counts)) / apart, 0.0), 1.0) if apart else 1.0


def _purity(cells: Cells) -> float:
    largest = np.zeros(cells.clusters.max() + 1, np.int64)
    np.maximum.at(largest, cells.clusters, cells.counts)
    return float(largest.sum() / cells.counts.sum())


def _error(cells: Cells) -> float:
    from scipy.sparse import csr_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # A spare column for each class lets it stay unmatched; the 1 keeps those edges in the graph.
    table = csr_array((cells.counts + 1.0, (cells.classes, cells.clusters)))
    graph = hstack([table, eye_array(table.shape[0])], format="csr")
    matched = graph[min_weight_full_bipartite_matching(graph, maximize=True)] - 1
    return float(1 - matched.sum() / cells.counts.sum())


SCORES = {
    "jaccard": _jaccard,
    "fowlkes_mallows": _fowlkes_mallows,
    "rand": _rand,
    "adjusted_rand": _adjusted_rand,
    "normalized_mutual_info": _normalized_mutual_info,
    "purity": _purity,
    "clustering_error": _error,
}


def external_scores(labels_true: Any, labels_pred: Any) -> dict[str, float]:
    """Return all seven scores from one pass. Labels may be arrays, Series, maps or run stores."""
    cells = contingency(labels_true, labels_pred).coded()
    return {name: score(cells) for name, score in SCORES.items()}


def jaccard_index(labels_true: Any, labels_pred: Any) -> float:
    """Pairs together in both labellings, over those together in either. Higher is better."""
    return _jaccard(contingency(labels_true, labels_pred).coded())


def fowlkes_mallows_score(labels_true: Any, labels_pred: Any) -> float:
    """The geometric mean of precision and recall over pairs. Higher is better."""
    return _fowlkes_mallows(contingency(labels_true, labels_pred).coded())


def rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The share of pairs on which the labellings agree. Higher is better."""
    return _rand(contingency(labels_true, labels_pred).coded())


def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The Rand index, scaled so that chance gives 0 and a perfect match 1."""
    return _adjusted_rand(contingency(labels_true, labels_pred).coded())


def normalized_mutual_info_score(labels_true: Any, labels_pred: Any) -> float:
    """Mutual information over the arithmetic mean of the entropies. Higher is better."""
    return _normalized_mutual_info(contingency(labels_true, labels_pred).coded())


def purity_score(labels_true: Any, labels_pred: Any) -> float:
    """The share of rows that are of their cluster's commonest class. Higher is better."""
    return _purity(contingency(labels_true, labels_pred).coded())


def clustering_error(labels_true: Any, labels_pred: Any) -> float:
    """The share of rows misassigned under the best one-to-one matching. Lower is better."""
    return _error(contingency(labels_true, labels_pred).coded())

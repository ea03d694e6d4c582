"""Scores that compare two labellings. All come from one contingency table."""

from typing import Any

from daskcluster.compute.contingency import Cells, count_pairs
from daskcluster.engine.chunks import reduce_arrays
from daskcluster.errors import InputError
from daskcluster.io.label_files import open_labels
from daskcluster.io.readers import is_shuffled_pair
from daskcluster.metrics import agreement


def count_cells(classes: Any, clusters: Any) -> Cells:
    """Count the pairs of two flat arrays of labels."""
    cells = reduce_arrays("count-label-pairs", count_pairs, [classes, clusters], Cells.merge)
    if len(cells.counts) == 0:
        raise InputError("There is nothing to score: no row has a label other than -1.")
    return cells


def contingency(labels_true: Any, labels_pred: Any) -> Cells:
    if is_shuffled_pair(labels_true, labels_pred):
        both = labels_true.to_frame("true").assign(found=labels_pred).compute()
        return count_cells(both["true"].to_numpy(), both["found"].to_numpy())
    clusters = open_labels(labels_pred)
    classes = open_labels(labels_true, clusters.rows).in_order_of(clusters.rows, "true labels")
    return count_cells(classes, clusters.values)


def scores_of(cells: Cells) -> dict[str, float]:
    coded = cells.coded()
    return {name: score(coded) for name, score in agreement.SCORES.items()}


def external_scores(labels_true: Any, labels_pred: Any) -> dict[str, float]:
    """Return all seven scores from one pass. Labels may be arrays, Series, maps or run stores."""
    return scores_of(contingency(labels_true, labels_pred))


def jaccard_index(labels_true: Any, labels_pred: Any) -> float:
    """Pairs together in both labellings, over those together in either. Higher is better."""
    return agreement.jaccard(contingency(labels_true, labels_pred).coded())


def fowlkes_mallows_score(labels_true: Any, labels_pred: Any) -> float:
    """The geometric mean of precision and recall over pairs. Higher is better."""
    return agreement.fowlkes_mallows(contingency(labels_true, labels_pred).coded())


def rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The share of pairs on which the labellings agree. Higher is better."""
    return agreement.rand(contingency(labels_true, labels_pred).coded())


def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The Rand index, scaled so that chance gives 0 and a perfect match 1."""
    return agreement.adjusted_rand(contingency(labels_true, labels_pred).coded())


def normalized_mutual_info_score(labels_true: Any, labels_pred: Any) -> float:
    """Mutual information over the arithmetic mean of the entropies. Higher is better."""
    return agreement.normalized_mutual_info(contingency(labels_true, labels_pred).coded())


def purity_score(labels_true: Any, labels_pred: Any) -> float:
    """The share of rows that are of their cluster's commonest class. Higher is better."""
    return agreement.purity(contingency(labels_true, labels_pred).coded())


def clustering_error(labels_true: Any, labels_pred: Any) -> float:
    """The share of rows misassigned under the best one-to-one matching. Lower is better."""
    return agreement.error(contingency(labels_true, labels_pred).coded())

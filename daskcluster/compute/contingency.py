"""Count (class, cluster) pairs, for labels of any type."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskcluster.compute.simd.jit import compiled, frozen

_DENSE_CELLS = 2**20


class Cells(NamedTuple):
    """The filled cells of a contingency table."""

    classes: np.ndarray
    clusters: np.ndarray
    counts: np.ndarray

    def merge(self, other: Cells) -> Cells:
        return count_pairs(*map(np.concatenate, zip(self, other, strict=True)))

    def coded(self) -> Cells:
        """Number the classes and the clusters from 0."""
        return Cells(pd.factorize(self.classes)[0], pd.factorize(self.clusters)[0], self.counts)


def _is_missing(labels: np.ndarray, *marks: Any) -> np.ndarray:
    return pd.isna(labels) | pd.Series(labels, copy=False).isin(["", *marks]).to_numpy()


def as_hashable(labels: np.ndarray) -> np.ndarray:
    """Return labels in a type that pandas can look up."""
    is_text = labels.dtype.kind in "TUS"
    return labels.astype(object if is_text else labels.dtype.newbyteorder("="), copy=False)


def _codes(labels: np.ndarray) -> tuple[np.ndarray, int, Any]:
    """Return whole numbers, the least of them, and the label for each number from that one on."""
    if labels.dtype.kind in "iu" and labels.dtype.isnative and labels.dtype != np.uint64:
        low = int(labels.min())
        high = int(labels.max())
        if (high - low) ** 2 < _DENSE_CELLS:  # much quicker than hashing
            return labels, low, np.arange(low, high + 1)
    codes, values = pd.factorize(as_hashable(labels), use_na_sentinel=False)
    return codes, 0, values


@compiled
def _count(
    first: np.ndarray, first_low: int, second: np.ndarray, second_low: int, table: np.ndarray
) -> None:
    for row in range(len(first)):
        table[np.uintp(first[row] - first_low), np.uintp(second[row] - second_low)] += 1


def count_pairs(
    classes: np.ndarray, clusters: np.ndarray, counts: np.ndarray | None = None
) -> Cells:
    """Count one block's pairs, but for those with a missing label, or in cluster -1."""
    if len(classes) == 0:
        return Cells(classes, clusters, np.zeros(0, np.int64))
    (first, first_low, class_of) = _codes(classes)
    (second, second_low, cluster_of) = _codes(clusters)
    if counts is None and len(class_of) * len(cluster_of) <= _DENSE_CELLS:
        table = np.zeros((len(class_of), len(cluster_of)), np.int64)
        _count(frozen(first), first_low, frozen(second), second_low, table)
        cells = np.flatnonzero(table)
        totals = table.ravel()[cells]
    else:
        pairs = (first.astype(np.int64) - first_low) * len(cluster_of) + (
            second.astype(np.int64) - second_low
        )
        codes, cells = pd.factorize(pairs)
        totals = np.zeros(len(cells), np.int64)
        np.add.at(totals, codes, 1 if counts is None else counts)
    classes = class_of[cells // len(cluster_of)]
    clusters = cluster_of[cells % len(cluster_of)]
    kept = ~(_is_missing(classes) | _is_missing(clusters, -1, "-1"))
    return Cells(classes[kept], clusters[kept], totals[kept])

"""A basis for each cluster, by which any row is labelled with one product."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from daskcluster.compute.cpu.panels import PRODUCTS
from daskcluster.compute.pairs import pair_costs
from daskcluster.compute.simd.loads import as_panels
from daskcluster.compute.stored_types import stored_as
from daskcluster.compute.ties import first_least

_MOST_RANK = 64
_FOLDS = 4
_STRIP_ROWS = 1024


@stored_as("Bases")
class Bases(NamedTuple):
    directions: np.ndarray  # (sum of ranks, n_features), cluster by cluster
    ranks: np.ndarray

    def label(self, rows: np.ndarray) -> np.ndarray:
        """Label by the longest projection; a row of zeros, or one that is not finite, gets -1."""
        panels = as_panels(self.directions)

        def score(strip: np.ndarray) -> np.ndarray:
            return self._squared_lengths(
                pair_costs(strip, self.directions, PRODUCTS, panels=panels)
            )

        return _label_by_highest(score, rows)

    def label_about(self, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Like `label`, by the least distance from subspaces that pass through these points."""
        origin = offsets.mean(axis=0)
        offsets = offsets - origin
        probes = np.vstack([offsets, self.directions])
        panels = as_panels(probes)
        along = (self.directions * offsets.repeat(self.ranks, axis=0)).sum(axis=1)

        def score(strip: np.ndarray) -> np.ndarray:
            products = pair_costs(strip - origin, probes, PRODUCTS, panels=panels)
            with np.errstate(invalid="ignore"):
                nearness = 2 * products[:, : len(offsets)] - (offsets**2).sum(axis=1)
                return self._squared_lengths(products[:, len(offsets) :] - along) + nearness

        return _label_by_highest(score, rows)

    def _squared_lengths(self, coordinates: np.ndarray) -> np.ndarray:
        """Sum the squares along each cluster's own directions."""
        return np.add.reduceat(coordinates**2, self.ranks.cumsum() - self.ranks, axis=1)


def _label_by_highest(score: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    labels = np.empty(len(rows), np.int32)
    for start in range(0, len(rows), _STRIP_ROWS):
        span = slice(start, start + _STRIP_ROWS)
        scores = score(rows[span])
        usable = np.isfinite(scores[:, 0]) & rows[span].any(axis=1)
        labels[span] = np.where(usable, scores.argmax(axis=1), -1)
    return labels


def _principal(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return uncentred principal values and directions, with zeros beyond the rows' rank."""
    values = np.zeros(most + 1)
    directions = np.zeros((most + 1, rows.shape[1]))
    if len(rows):
        _, found, right = np.linalg.svd(rows, full_matrices=False)
        rank = min(np.count_nonzero(found > 1e-5 * found[0]), most + 1)
        values[:rank] = found[:rank]
        directions[:rank] = right[:rank]
    return values, directions[:most]


def fit_bases(
    rows: np.ndarray, labels: np.ndarray, n_clusters: int, offsets: np.ndarray | None = None
) -> Bases:
    """Choose ranks by how well they give held-out rows their labels.

    The candidates are each cluster's widest gap in its spectrum, and each rank common to all.
    With `offsets`, each cluster's subspace passes through its own.
    """
    own = rows if offsets is None else rows - offsets[labels]
    most = max(min(_MOST_RANK, rows.shape[1] - 1), 1)
    spectra = [_principal(own[labels == cluster], most) for cluster in range(n_clusters)]
    gaps = [
        np.argmax(values[:-1] / np.maximum(values[1:], 1e-5 * values[0] + 1e-300)) + 1
        for values, _ in spectra
    ]
    candidates = np.array([gaps, *([rank] * n_clusters for rank in range(1, most + 1))])

    n_wrong = np.zeros(len(candidates))
    folds = np.empty(len(rows), int)
    folds[np.argsort(labels, kind="stable")] = np.arange(len(rows)) % _FOLDS
    for fold in range(_FOLDS):
        tried = np.flatnonzero(folds == fold)
        tried = tried[:: len(tried) // 2500 + 1]
        winners = np.zeros((len(tried), len(candidates)))
        longest = winners - np.inf
        for cluster in range(n_clusters):
            directions = _principal(own[(labels == cluster) & (folds != fold)], most)[1]
            shifted = rows[tried] if offsets is None else rows[tried] - offsets[cluster]
            by_rank = ((shifted @ directions.T) ** 2).cumsum(axis=1)
            lengths = by_rank[:, candidates[:, cluster] - 1]
            if offsets is not None:
                lengths -= (shifted**2).sum(axis=1, keepdims=True)
            winners[lengths > longest] = cluster
            longest = np.maximum(lengths, longest)
        n_wrong += (winners != labels[tried, None]).sum(axis=0)
    ranks = candidates[first_least(n_wrong)]
    bases = [directions[:rank] for (_, directions), rank in zip(spectra, ranks, strict=True)]
    return Bases(np.concatenate(bases), ranks)

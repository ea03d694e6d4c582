"""What fitted centres make of new rows."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.cpu.assign import nearest_centers
from daskcluster.compute.cpu.minkowski import nearest_and_costs
from daskcluster.compute.cpu.search import CenterSearch
from daskcluster.compute.distances import all_distances, assigned_squares
from daskcluster.compute.metric import Metric
from daskcluster.compute.rows import dense, is_sparse, strips
from daskcluster.compute.summary import Summary, summarize

_TABLE_VALUES = 2**20


class CenterRule(NamedTuple):
    """Its centres, and the rows that it is given, are preprocessed."""

    centers: np.ndarray
    metric: Metric

    def labels(self, rows: np.ndarray) -> np.ndarray:
        if self.metric.p != 2:
            return nearest_and_costs(rows, self.centers, self.metric.p)[0]
        return nearest_centers(self._as_fitted(rows), self.centers)

    def costs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels, and each row's cost: NaN where the label is -1."""
        if self.metric.p != 2:
            labels, costs = nearest_and_costs(rows, self.centers, self.metric.p)
            return labels, costs[:, 0]
        rows = self._as_fitted(rows)
        labels = nearest_centers(rows, self.centers)
        return labels, assigned_squares(rows, labels, self.centers)

    def nearest(self, rows: np.ndarray, n: int) -> np.ndarray:
        """Return (n_rows, 2 n): the label and the distance of each nearest centre in turn."""
        if n == 1:
            labels, costs = self.costs(rows)
        elif is_sparse(rows):
            return np.vstack([self.nearest(dense(rows[span]), n) for span in strips(rows, 2**22)])
        elif self.metric.p == 2:
            labels, costs = CenterSearch(self.centers).nearest(self._as_fitted(rows), n)
        else:
            slices = np.array_split(rows, len(rows) * len(self.centers) // _TABLE_VALUES + 1)
            labels, costs = map(
                np.vstack, zip(*(self._sort_costs(s, n) for s in slices), strict=True)
            )
        distances = np.where(labels < 0, np.nan, self.metric.distance(costs))
        return np.stack([labels, distances], axis=-1).reshape(len(rows), 2 * n)

    def _sort_costs(self, rows: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        firsts, costs = nearest_and_costs(rows, self.centers, self.metric.p, every_center=True)
        labels = np.argsort(costs, kind="stable")[:, :n]
        return np.where(firsts[:, None] < 0, -1, labels), np.take_along_axis(costs, labels, axis=1)

    def distances(self, rows: np.ndarray) -> np.ndarray:
        lengths = all_distances(self._as_fitted(rows), self.centers, self.metric.p)
        return self.metric.of_lengths(lengths)

    def score(self, block: Block) -> tuple[Summary, float]:
        costs = self.costs(block.rows)[1]
        return summarize(block), float(np.nansum(costs * block.full_weights()))

    def _as_fitted(self, rows: np.ndarray) -> np.ndarray:
        return unit_rows(rows) if self.metric.cosine else rows

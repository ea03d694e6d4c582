"""Label new rows by the nearest of some fitted ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.metric import Metric
from daskcluster.compute.neighbours.nearest import NONE, Queries, nearest
from daskcluster.compute.neighbours.tree import Tree


@dataclass
class NearestRule:
    """Ties go to the earlier landmark.

    labels : (n_landmarks,) int32, -1 for noise
    reach : a row whose square to every landmark is greater is noise
    """

    landmarks: np.ndarray
    labels: np.ndarray
    metric: Metric = Metric()
    reach: float = np.inf

    @cached_property
    def _tree(self) -> Tree:
        return Tree.of(self.landmarks).without_repeats()

    def find(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's nearest landmark, or -1 if it has none in reach; and its square."""
        return self.find_measured(unit_rows(rows) if self.metric.cosine else rows)

    def find_measured(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Like `find`, for rows that are unit ones already if the metric needs that."""
        is_sound = np.isfinite(rows).all(axis=1)
        queries = Queries.among(rows if is_sound.all() else rows[is_sound])
        squares, found = nearest(self._tree, queries, 1, self.reach)
        places = np.flatnonzero(is_sound)[queries.numbers]
        landmarks = np.full(len(rows), -1, np.int32)
        landmarks[places] = np.where((found == NONE) | (squares == np.inf), -1, found)[:, 0]
        all_squares = np.full(len(rows), np.inf)
        all_squares[places] = squares[:, 0]
        return landmarks, all_squares

    def labels_of(self, landmarks: np.ndarray) -> np.ndarray:
        labels = np.full(len(landmarks), -1, np.int32)
        labels[landmarks >= 0] = self.labels[landmarks[landmarks >= 0]]
        return labels

    def label(self, rows: np.ndarray) -> np.ndarray:
        return self.labels_of(self.find(rows)[0])

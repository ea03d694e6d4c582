"""What every kind of assigner offers, and the plain one for metrics that have no fast kernel."""

from typing import NamedTuple, Protocol

import numpy as np

from daskcluster.compute.cpu.minkowski import nearest_and_costs
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.cpu.totals import Totals, total_by_label
from daskcluster.compute.distances import Scatter, assigned_squares, scatter


class Steps(NamedTuple):
    centers: np.ndarray  # where they led
    n_taken: int
    converged: bool


class Labelling(Protocol):
    """A block's rows with their nearest centres. What it remembers only saves work."""

    n_clusters: int
    rows: np.ndarray
    weights: np.ndarray | None

    def assign(self, centers: np.ndarray) -> object:
        """Give each row its nearest centre; exact ties go to the first."""

    def labels(self) -> np.ndarray:
        """Return (n_rows,) int32 labels, with -1 for a row that is not finite."""

    def totals(self) -> Totals: ...

    def take_steps(self, n_steps: int, least_gain: float) -> Steps | None:
        """Move the centres as `lloyd.step` would on these rows alone, if there is a quicker way."""
        return None

    def squares(self, points: np.ndarray) -> np.ndarray:
        """Return each row's squared Euclidean distance to its cluster's row of `points`."""
        return assigned_squares(self.rows, self.labels(), points)

    def scatter(self, points: np.ndarray, p: float = 2.0) -> Scatter:
        """Measure each cluster around its row of `points`."""
        return scatter(self.rows, self.weights, self.labels(), points, p)


class MinkowskiAssigner(Labelling):
    """For p other than 2, whose centres take several passes under the same labels to find."""

    def __init__(
        self, rows: np.ndarray, weights: np.ndarray | None, frame: ReferenceFrame, n_clusters: int
    ) -> None:
        self.rows = rows
        self.weights = weights
        self.n_clusters = n_clusters
        self._frame = frame
        self._centers = np.empty(0)

    def assign(self, centers: np.ndarray) -> None:
        if not np.array_equal(centers, self._centers):
            self._labels = nearest_and_costs(self.rows, centers, self._frame.metric.p)[0]
            self._centers = centers.copy()

    def labels(self) -> np.ndarray:
        return self._labels

    def totals(self) -> Totals:
        frame = self._frame
        return total_by_label(
            self.rows, self.weights, self._labels, frame.origin, self.n_clusters, frame.has_ties
        )

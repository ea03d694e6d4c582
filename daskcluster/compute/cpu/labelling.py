"""What every kind of assigner offers."""

from typing import NamedTuple, Protocol

import numpy as np

from daskcluster.compute.cpu.totals import Totals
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

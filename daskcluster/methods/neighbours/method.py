"""The base of the methods that label new rows by their nearest landmark."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from daskcluster.base.fitting import renumber
from daskcluster.base.landmarks import LANDMARK_ARRAYS
from daskcluster.base.method import Fitted, Method, RowFunction
from daskcluster.compute.metric import NEIGHBOUR_METRICS, Metric
from daskcluster.engine.gather import check_fits, task_memory
from daskcluster.methods.neighbours.rule import NearestRule

_LEAST_SAMPLE = 1024


@dataclass(eq=False, repr=False, kw_only=True)
class NeighbourMethod(Method):
    metric: str = "euclidean"

    stored_arrays: ClassVar = LANDMARK_ARRAYS | {
        "landmarks_": ("landmarks", ("landmark", "feature"))
    }

    @property
    def distance(self) -> Metric:
        return Metric.named(self.metric, among=NEIGHBOUR_METRICS)

    def rule(self, fitted: Fitted) -> NearestRule:
        return NearestRule(fitted["landmarks_"], fitted["landmark_labels_"], self.distance)

    def labeller(self, fitted: Fitted) -> RowFunction:
        return self.rule(fitted).label

    def renumbered(self, fitted: Fitted, order: np.ndarray) -> Fitted:
        return {"landmark_labels_": renumber(fitted["landmark_labels_"], order)}


def count_fitting(n_rows: int, asked: int | None, workspace: Callable[[int], float]) -> int:
    """Return how many rows to solve: those asked for; or all, or a round number that fits."""
    count = min(asked or n_rows, n_rows)
    while not asked and count > _LEAST_SAMPLE and workspace(count) > task_memory():
        count = 2 ** ((count - 1).bit_length() - 1)
    remedy = "Pass a smaller n_landmarks (--landmarks), or give workers more memory."
    check_fits(f"Solving {count:,} rows", workspace(count), remedy)
    return count

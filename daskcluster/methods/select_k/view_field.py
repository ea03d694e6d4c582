"""The view-field criterion, and the ladder of views from which each k wins."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from daskcluster.compute.ties import first_least
from daskcluster.methods.kmeans.lloyd import Partition
from daskcluster.metrics.criteria import over_separations, radii_and_middles


class Shape(NamedTuple):
    """What the view-field criterion needs of a partition, for each cluster that has rows."""

    radii: np.ndarray  # d_i: the mean distance from its rows to its centre
    gaps: np.ndarray  # D_i before the cap: the distance to the nearest other mean

    @classmethod
    def of(cls, partition: Partition) -> Shape:
        radii, middles = radii_and_middles(partition)
        return cls(radii, over_separations(middles, partition.p, lambda _, gaps: gaps.min(axis=1)))

    def view_field(self, view: float | np.ndarray, balance: float = 0.0) -> np.ndarray:
        """Return G = mean(min(T, D_i) - d_i) - balance * std(d_i) for each T; NaN if k is 1."""
        gaps = np.sort(self.gaps)
        if len(gaps) < 2:
            return np.full(np.shape(view), np.nan)
        n_below = np.searchsorted(gaps, view)
        capped = np.append(0, gaps.cumsum())[n_below] + (len(gaps) - n_below) * view
        return capped / len(gaps) - self.radii.mean() - balance * self.radii.std()


def ladder_of_views(shapes: Sequence[Shape], balance: float) -> list[tuple[int, float, float]]:
    """Return (which shape wins, from this T, up to this T), from coarse to fine."""
    gaps = [shape.gaps for shape in shapes if len(shape.gaps) > 1]
    if not gaps:
        return []

    def costs(views: np.ndarray) -> np.ndarray:
        return -np.array([shape.view_field(views, balance) for shape in shapes])

    def changes(low: float, high: float, below: int, above: int) -> list[tuple[int, float]]:
        # Between two neighbouring gaps every G is a straight line in T.
        if below == above:
            return []
        ends = costs(np.array([low, high]))
        lead, deficit = np.abs(ends[above] - ends[below])
        crossing = low + (high - low) * lead / (lead + deficit)
        third = first_least(costs(np.array(crossing)))
        if third in (below, above) or not low < crossing < high:
            return [(above, crossing)]
        return changes(low, crossing, below, third) + changes(crossing, high, third, above)

    corners = np.unique(np.concatenate([[0.0], *gaps]))
    winners = [first_least(column) for column in costs(corners).T]
    rungs = [(winners[0], 0.0)]
    for (low, high), (below, above) in zip(pairwise(corners), pairwise(winners), strict=True):
        rungs += changes(low, high, below, above)
    tops = [start for _, start in rungs[1:]] + [np.inf]
    ladder = [(winner, start, top) for (winner, start), top in zip(rungs, tops, strict=True)]
    return [rung for rung in reversed(ladder) if rung[2] > rung[1]]


def view_of(place: int, shape: Shape, ladder: Sequence[tuple[int, float, float]]) -> float:
    """Return a T from which this shape wins, if any does: its least gap, or one on its rung."""
    gap = float(shape.gaps.min())
    rungs = [(low, high) for winner, low, high in ladder if winner == place]
    if rungs and not any(low < gap < high for low, high in rungs):
        low, high = rungs[0]
        return (low + high) / 2 if high < np.inf else 1.5 * low
    return gap if gap < np.inf else 0.0

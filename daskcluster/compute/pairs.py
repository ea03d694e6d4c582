"""Distances between all pairs of rows, summarised by cluster as they are computed."""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.compute.cpu.panels import four_costs
from daskcluster.compute.metric import Metric
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen
from daskcluster.compute.simd.loads import (
    aligned_zeros,
    as_panels,
    load,
    padded,
    store,
    widen_range,
)
from daskcluster.compute.simd.powers import exponential, power
from daskcluster.compute.simd.vectors import (
    broadcast,
    fma,
    square_root,
)
from daskcluster.compute.slices import in_slices

_SUM, _LEAST, _GREATEST = range(3)


class Neighbourhood(NamedTuple):
    """How rows lie among the clusters. Each field is (n_labellings, n_rows)."""

    own_sum: np.ndarray  # the weighted sum of distances to its own cluster's rows
    other_mean: np.ndarray  # the least mean distance to another cluster
    other_least: np.ndarray  # with `extremes`: the distance to the nearest row of another cluster
    own_greatest: np.ndarray  # with `extremes`: the distance to the farthest row of its own


@compiled
def _visit_pairs(
    rows: np.ndarray,
    weights: np.ndarray,
    clusters: np.ndarray,
    p: float,
    cosine: bool,
    extremes: bool,
    panel: np.ndarray,
    table: np.ndarray,
) -> None:
    """Add the distances from the panel's rows to all rows into `table`: (3, clusters, 16)."""
    sums = table[_SUM]
    least = table[_LEAST]
    greatest = table[_GREATEST]
    for first in range(0, len(rows), 4):
        for offset, costs in enumerate(four_costs(panel, rows, first, p)):
            if first + offset < len(rows):
                if p == 2:
                    distances = costs * broadcast(0.5) if cosine else square_root(costs)
                else:
                    distances = power(costs, 1 / p)
                weight = broadcast(weights[first + offset])
                for cluster in clusters[first + offset]:
                    store(sums, cluster, 0, fma(distances, weight, load(sums, cluster, 0)))
                    if extremes:
                        widen_range(least, greatest, cluster, 0, distances)


class Labelled(NamedTuple):
    """Rows in memory with one or more labellings, each numbered from 0."""

    rows: np.ndarray  # (n_rows, n_features) float64
    weights: np.ndarray  # (n_rows,) float64
    labellings: np.ndarray  # (n_labellings, n_rows) int
    metric: Metric

    def sizes(self) -> np.ndarray:
        """Return each cluster's weight, as (n_labellings, the largest k)."""
        width = self.labellings.max() + 1
        return np.array([np.bincount(labels, self.weights, width) for labels in self.labellings])


def neighbourhood(data: Labelled, start: int, stop: int, extremes: bool = False) -> Neighbourhood:
    """Compare rows `start:stop` with all rows, by direct differences in float64."""
    sizes = data.sizes()
    rows = frozen(data.rows)
    n_labellings, width = sizes.shape
    clusters = frozen(data.labellings.T + width * np.arange(n_labellings))
    out = np.empty((4, n_labellings, stop - start))
    firsts = range(start, stop, LANES)
    kind = data.metric.p, data.metric.is_of_directions  # places are compared by their chords

    def visit(panels: slice) -> None:
        panel = aligned_zeros((rows.shape[1], LANES), np.float64)
        table = aligned_zeros((3, sizes.size, LANES), np.float64)
        for first in firsts[panels]:
            own = slice(first, min(first + LANES, stop))
            panel[:, : own.stop - first] = rows[own].T
            table[_SUM] = 0
            table[_LEAST] = np.inf
            table[_GREATEST] = 0
            _visit_pairs(rows, frozen(data.weights), clusters, *kind, extremes, panel, table)
            found = _read_table(table, sizes, data.labellings[:, own])
            out[:, :, first - start : own.stop - start] = found

    in_slices(visit, len(firsts), len(firsts) * rows.size // LANES)
    return Neighbourhood(*out)


def _read_table(table: np.ndarray, sizes: np.ndarray, labellings: np.ndarray) -> Neighbourhood:
    """Sum up one panel, whose rows have these labels."""
    n_labellings, n_lanes = labellings.shape
    sums, least, greatest = table.reshape(3, *sizes.shape, LANES)[..., :n_lanes]
    own = np.arange(n_labellings)[:, None], labellings, np.arange(n_lanes)
    means = np.divide(
        sums, sizes[..., None], where=sizes[..., None] > 0, out=np.full(sums.shape, np.inf)
    )
    means[own] = least[own] = np.inf
    return Neighbourhood(sums[own], means.min(axis=1), least.min(axis=1), greatest[own])


def mean_silhouettes(data: Labelled, around: Neighbourhood, own_weights: np.ndarray) -> np.ndarray:
    """Return each labelling's weighted mean silhouette, or NaN if it has a single cluster.

    own_weights : how much of each row's weight is that row itself, rather than others like it
    """
    sizes = data.sizes()
    judged = slice(around.own_sum.shape[1])  # the first rows, or all
    weights = data.weights[judged]
    own_weights = own_weights[judged]
    others = np.take_along_axis(sizes, data.labellings[:, judged], axis=1) - own_weights
    with np.errstate(divide="ignore", invalid="ignore"):
        inside = around.own_sum / others
        values = (around.other_mean - inside) / np.maximum(inside, around.other_mean)
    values = np.where(others > 1e-9 * own_weights, np.nan_to_num(values), 0.0)  # 0 if it is alone
    means = values @ weights / weights.sum()
    return np.where(np.count_nonzero(sizes, axis=1) > 1, means, np.nan)


@compiled
def _fill_tile(
    rows: np.ndarray, panels: np.ndarray, p: float, decay: float, out: np.ndarray
) -> None:
    """Set `out` to the costs between rows and the panels' rows; to exp(-decay * cost) if given."""
    for start in range(0, len(rows), 32):
        for panel in range(len(panels)):
            for first in range(start, min(start + 32, len(rows)), 4):
                for offset, costs in enumerate(four_costs(panels[panel], rows, first, p)):
                    if first + offset < len(rows):
                        values = exponential(costs * broadcast(-decay)) if decay else costs
                        store(out, first + offset, panel * LANES, values)


def pair_costs(
    rows: np.ndarray,
    others: np.ndarray,
    p: float,
    decay: float = 0.0,
    dtype: Any = np.float64,
    panels: Any = None,
) -> np.ndarray:
    """Return sum |x - y| ** p, or x . y, for all pairs. `panels` is `as_panels(others)`."""
    out = np.empty((len(rows), padded(len(others))), dtype)
    panels = as_panels(others) if panels is None else panels
    _fill_tile(frozen(rows.astype(np.float64, copy=False)), frozen(panels), p, decay, out)
    return out[:, : len(others)]

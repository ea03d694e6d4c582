"""Block functions for costs of the form sum |x - c| ** p, where p is not 2."""

import numpy as np

from daskcluster.compute.cpu.panels import fill_panel, four_costs
from daskcluster.compute.cpu.totals import weights_or_empty
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen
from daskcluster.compute.simd.loads import (
    aligned_zeros,
    load,
    load_ragged,
    pad_columns,
    padded,
    store,
)
from daskcluster.compute.simd.masks import exceeds, where
from daskcluster.compute.simd.powers import power
from daskcluster.compute.simd.vectors import absolute, broadcast, greater, total
from daskcluster.compute.sums import ExactSum, add_vector


@compiled
def _fill_nearest(
    rows: np.ndarray,
    centers: np.ndarray,
    p: float,
    panel: np.ndarray,
    found: np.ndarray,
    table: np.ndarray,
) -> None:
    """Set `found` to the labels and their costs, and `table`, if it has rows, to every cost."""
    for first in range(0, len(rows), LANES):
        fill_panel(rows, first, panel)
        labels = broadcast(-1.0)
        least = broadcast(np.inf)
        for start in range(0, len(centers), 4):
            for offset, costs in enumerate(four_costs(panel, centers, start, p)):
                if start + offset < len(centers):
                    # A tie must not hang on rounding.
                    wins = exceeds(least * broadcast(1 - 1e-14), costs)
                    labels = where(wins, broadcast(start + offset), labels)
                    least = where(wins, costs, least)
                    if len(table):
                        store(table, start + offset, first, costs)
        store(found, 0, first, labels)
        store(found, 1, first, where(exceeds(broadcast(0.0), labels), broadcast(np.nan), least))


def nearest_and_costs(
    rows: np.ndarray, centers: np.ndarray, p: float, every_center: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return labels (-1 if not finite) and (n_rows, 1) costs, or the costs under every centre."""
    centers = frozen(centers.astype(np.float64, copy=False))
    panel = aligned_zeros((rows.shape[1], LANES), np.float64)
    found = np.empty((2, padded(len(rows))))
    table = np.empty((len(centers) * every_center, padded(len(rows))))
    _fill_nearest(frozen(rows), centers, p, panel, found, table)
    costs = table if every_center else found[1:]
    return found[0, : len(rows)].astype(np.int32), np.ascontiguousarray(costs.T[: len(rows)])


@compiled
def _fill_assigned(
    rows: np.ndarray, labels: np.ndarray, centers: np.ndarray, p: float, out: np.ndarray
) -> None:
    for row in range(len(rows)):
        sums = broadcast(0.0)
        for column in range(0, rows.shape[1], LANES):
            gap = load_ragged(rows, row, column) - load(centers, labels[row], column)
            sums = sums + power(absolute(gap), p)
        out[row] = total(sums)


def assigned_costs(
    rows: np.ndarray, labels: np.ndarray, centers: np.ndarray, p: float
) -> np.ndarray:
    out = np.empty(len(rows))
    _fill_assigned(frozen(rows), frozen(labels), pad_columns(centers), p, out)
    return out


@compiled
def _add_slopes(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    centers: np.ndarray,
    p: float,
    out: np.ndarray,
) -> None:
    slopes = out[0]
    sizes = out[1]
    curvatures = out[2]
    width = centers.shape[1]
    for row in range(len(rows)):
        label = labels[row]
        weight = broadcast(weights[row] if len(weights) else 1.0)
        for column in range(0, rows.shape[1], LANES):
            gap = load(centers, label, column) - load_ragged(rows, row, column)
            size = power(absolute(gap), p - 1) * weight
            bend = size / greater(absolute(gap), broadcast(1e-150))
            for sums, terms in ((slopes, bend * gap), (sizes, size), (curvatures, bend)):
                if sums.shape[1] > width:
                    add_vector(sums, label, column, column + width, terms)
                else:
                    store(sums, label, column, load(sums, label, column) + terms)


def cost_slopes(
    rows: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    centers: np.ndarray,
    p: float,
    has_ties: bool,
) -> ExactSum:
    """Return (3, k, n_features): the cost's slope / p, its terms' size, and its slope / (p - 1)."""
    wide = pad_columns(centers)
    n_parts = 1 + has_ties
    out = aligned_zeros((3, len(wide), n_parts * wide.shape[1]), np.float64)
    _add_slopes(frozen(rows), weights_or_empty(weights), frozen(labels), wide, p, out)
    return ExactSum(np.stack(np.split(out, n_parts, axis=2))[..., : centers.shape[1]])

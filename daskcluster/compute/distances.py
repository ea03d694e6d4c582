"""Distances from rows to centres, by direct differences in float64."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.cpu import sparse_kernels
from daskcluster.compute.cpu.minkowski import assigned_costs, nearest_and_costs
from daskcluster.compute.cpu.panels import fill_panel, four_squares
from daskcluster.compute.cpu.totals import weights_or_empty
from daskcluster.compute.rows import is_sparse
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen, helper
from daskcluster.compute.simd.loads import NARROW, pad_columns, padded, squared_distance, store
from daskcluster.compute.simd.masks import exceeds, lowest_bit, not_above, where
from daskcluster.compute.simd.vectors import broadcast, fma, greater, lesser
from daskcluster.compute.stored_types import stored_as


@stored_as("Scatter")
class Scatter(NamedTuple):
    """How each cluster lies around a point; every field is (k,), and blocks add."""

    sizes: np.ndarray  # rows
    weights: np.ndarray
    distances: np.ndarray  # the weighted sum of distances
    costs: np.ndarray  # the weighted sum of their p-th powers

    @classmethod
    def of_costs(
        cls, costs: np.ndarray, weights: np.ndarray, labels: np.ndarray, n_clusters: int, p: float
    ) -> Scatter:
        terms = np.ones(len(costs)), weights, weights * costs ** (1 / p), weights * costs
        return cls(*(np.bincount(labels, term, n_clusters) for term in terms))


@compiled
def _fill_assigned(
    rows: np.ndarray, labels: np.ndarray, centers: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(rows)):
        out[row] = squared_distance(rows, row, centers, labels[row]) if labels[row] >= 0 else np.nan


def assigned_squares(rows: np.ndarray, labels: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return each row's squared distance to `centers[label]`, or NaN for label -1."""
    if is_sparse(rows):
        return sparse_kernels.assigned_squares(rows, labels, centers)
    out = np.empty(len(rows))
    _fill_assigned(frozen(rows), frozen(labels), pad_columns(centers), out)
    return out


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return assigned_squares(rows, np.zeros(len(rows), np.int32), np.zeros((1, rows.shape[1])))


@helper
def _nearest(rows: np.ndarray, row: int, centers: np.ndarray) -> int:
    label = -1
    least = np.inf
    for center in range(len(centers)):
        square = squared_distance(rows, row, centers, center)
        label += (center - label) * (square < least)  # a branch would be mispredicted
        least = min(least, square)
    return label


@helper
def _screen_panel(panel: np.ndarray, centers: np.ndarray, first: int, labels: np.ndarray) -> int:
    """Label 16 rows; return a bit for each on which sums in another order might disagree."""
    nearest = broadcast(0.0)
    best = second = broadcast(np.inf)
    for start in range(0, len(centers), 4):
        for offset, squares in enumerate(four_squares(panel, centers, start)):
            if start + offset < len(centers):
                nearest = where(exceeds(best, squares), broadcast(start + offset), nearest)
                second = lesser(greater(squares, best), second)
                best = lesser(squares, best)
    store(labels, 0, first, nearest)
    return not_above(second, fma(best, broadcast(1 + 1e-9), broadcast(1e-290)))


@compiled
def _fill_nearest(
    rows: np.ndarray, centers: np.ndarray, panel: np.ndarray, labels: np.ndarray
) -> None:
    for first in range(0, len(rows), LANES):
        n_lanes = min(len(rows) - first, LANES)
        unsure = (1 << n_lanes) - 1
        # Otherwise, turning the rows costs more than it saves.
        if n_lanes > 4 and (len(centers) > 3 or rows.shape[1] <= NARROW):
            fill_panel(rows, first, panel)
            unsure &= _screen_panel(panel, centers, first, labels)
        while unsure:
            row = first + lowest_bit(unsure)
            labels[0, row] = _nearest(rows, row, centers)
            unsure &= unsure - 1


def nearest_directly(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return each row's nearest centre as (n_rows,) int32, or -1 if the row is not finite."""
    labels = np.empty((1, padded(len(rows))), np.int32)
    _fill_nearest(frozen(rows), pad_columns(centers), np.empty((rows.shape[1], LANES)), labels)
    return labels[0, : len(rows)]


@compiled
def _add_scatter(
    rows: np.ndarray, weights: np.ndarray, labels: np.ndarray, centers: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(rows)):
        label = labels[row]
        weight = weights[row] if len(weights) else 1.0
        if label >= 0:
            square = squared_distance(rows, row, centers, label)
            out[label, 0] += 1
            out[label, 1] += weight
            out[label, 2] += weight * np.sqrt(square)
            out[label, 3] += weight * square


def row_costs(rows: np.ndarray, labels: np.ndarray, centers: np.ndarray, p: float) -> np.ndarray:
    """Like `assigned_squares`, for any power."""
    if p == 2:
        return assigned_squares(rows, labels, centers)
    return assigned_costs(rows, labels, centers, p)


def scatter(
    rows: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    centers: np.ndarray,
    p: float = 2.0,
) -> Scatter:
    """Measure each cluster around its row of `centers`."""
    if p != 2 or is_sparse(rows):
        costs = row_costs(rows, labels, centers, p)
        weights = np.ones(len(rows)) if weights is None else weights
        return Scatter.of_costs(costs, weights, labels, len(centers), p)
    out = np.zeros((len(centers), 4))
    _add_scatter(frozen(rows), weights_or_empty(weights), frozen(labels), pad_columns(centers), out)
    return Scatter(*out.T)


@compiled
def _fill_all(rows: np.ndarray, centers: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(centers), 64):  # these centres stay in the cache
        for row in range(len(rows)):
            for center in range(start, min(start + 64, len(centers))):
                out[row, center] = np.sqrt(squared_distance(rows, row, centers, center))


def all_distances(rows: np.ndarray, centers: np.ndarray, p: float = 2.0) -> np.ndarray:
    """Return the (n_rows, k) distances, in the rows' type."""
    if p != 2:
        _, costs = nearest_and_costs(rows, centers, p, every_center=True)
        return (costs ** (1 / p)).astype(rows.dtype)
    if is_sparse(rows):
        squares = (centers**2).sum(axis=1) - 2 * sparse_kernels.products(rows, centers)
        squares += squared_lengths(rows)[:, None]
        return np.sqrt(np.maximum(squares, 0)).astype(rows.dtype, copy=False)
    out = np.empty((len(rows), len(centers)), rows.dtype)
    _fill_all(frozen(rows), pad_columns(centers), out)
    return out

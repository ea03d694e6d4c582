"""Block functions for costs of the form sum |x - c| ** p, where p is not 2."""

import numpy as np

from daskcluster.compute.cpu.totals import weights_or_empty
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen, helper
from daskcluster.compute.simd.loads import load, load_ragged, pad_columns, padded, store
from daskcluster.compute.simd.masks import list_bits, not_above
from daskcluster.compute.simd.vectors import (
    absolute,
    broadcast,
    greater,
    lesser,
    raised,
    square_root,
    total,
)
from daskcluster.compute.sums import ExactSum, add_vector


@helper
def power(values: np.ndarray, exponent: float) -> np.ndarray:
    """Raise a vector of values >= 0. Whole and half exponents avoid the far slower `pow`."""
    halves = int(2 * exponent)
    if halves != 2 * exponent:
        return raised(values, broadcast(exponent))
    result = square_root(values) if halves % 2 else broadcast(1.0)
    for _ in range(halves // 2):
        result = result * values
    return result


@helper
def _fill_costs(rows: np.ndarray, row: int, columns: np.ndarray, p: float, out: np.ndarray) -> None:
    """Set `out[0]` to the row's cost under each centre; centres lie along the lanes."""
    for first in range(0, columns.shape[1], LANES):
        sums = broadcast(0.0)
        for feature in range(len(columns)):
            gap = absolute(load(columns, feature, first) - broadcast(rows[row, feature]))
            sums = sums + (gap if p == 1 else power(gap, p))
        store(out, 0, first, sums)


@compiled
def _fill_nearest(
    rows: np.ndarray,
    columns: np.ndarray,
    n_clusters: int,
    p: float,
    scratch: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
) -> None:
    for row in range(len(rows)):
        _fill_costs(rows, row, columns, p, scratch)
        label = -1
        least = np.inf
        for center in range(n_clusters):
            if scratch[0, center] < least * (1 - 1e-14):  # a tie must not hang on rounding
                label = center
                least = scratch[0, center]
            if costs.shape[1] > 1:
                costs[row, center] = scratch[0, center]
        labels[row] = label
        if costs.shape[1] == 1:
            costs[row, 0] = least if label >= 0 else np.nan


def nearest_and_costs(
    rows: np.ndarray, centers: np.ndarray, p: float, every_center: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return labels (-1 if not finite) and (n_rows, 1) costs, or the costs under every centre."""
    columns = pad_columns(centers.T)
    labels = np.empty(len(rows), np.int32)
    costs = np.empty((len(rows), len(centers) if every_center else 1))
    _fill_nearest(frozen(rows), columns, len(centers), p, columns[:1].copy(), labels, costs)
    return labels, costs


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
def _fill_bins(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    bins: np.ndarray,
    places: np.ndarray,
    inside: np.ndarray,
) -> None:
    """`lows` and `highs` are padded; `places` (1, 16) and `inside` (32,) are scratch."""
    n_bins = bins.shape[2]
    for row in range(len(rows)):
        label = np.uint32(labels[row])
        weight = weights[row] if len(weights) else 1.0
        for column in range(0, rows.shape[1] if weight > 0 else 0, LANES):
            values = load_ragged(rows, row, column)
            low = load(lows, label, column)
            high = load(highs, label, column)
            bits = not_above(low, values) & not_above(values, high)
            if bits:
                share = greater((values - low) / (high - low), broadcast(0.0))  # 0 for NaN
                store(places, 0, 0, lesser(share * broadcast(n_bins), broadcast(n_bins - 1)))
                for i in range(list_bits(bits, 0, inside, 0)):
                    lane = np.uintp(inside[i])
                    feature = np.uintp(column) + lane
                    found = bins[label, feature, np.uintp(np.intp(places[0, lane]))]
                    value = rows[row, feature]
                    found[0], found[1], found[2] = (
                        found[0] + weight,
                        min(found[1], value),
                        max(found[2], value),
                    )


def bin_values(
    rows: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    brackets: np.ndarray,
    n_bins: int,
) -> np.ndarray:
    """Split each (cluster, feature) bracket evenly, and describe the values in each bin.

    brackets : (k, n_features, 2), the least and greatest value that count
    Returns (k, n_features, n_bins, 3): their weight, the least and the greatest of them.
    """
    bins = np.empty((*brackets.shape[:2], n_bins, 3))
    bins[:] = 0, np.inf, -np.inf
    lows, highs = np.full((2, len(brackets), padded(rows.shape[1])), np.inf)
    lows[:, : rows.shape[1]], highs[:, : rows.shape[1]] = brackets.transpose(2, 0, 1)
    scratch = np.empty((1, LANES)), np.empty(2 * LANES, np.int32)
    _fill_bins(frozen(rows), weights_or_empty(weights), frozen(labels), lows, highs, bins, *scratch)
    return bins


def merge_bins(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    merges = np.add, np.minimum, np.maximum
    return np.stack([merge(left[..., i], right[..., i]) for i, merge in enumerate(merges)], axis=-1)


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
            add_vector(slopes, label, column, column + width, bend * gap)
            add_vector(sizes, label, column, column + width, size)
            add_vector(curvatures, label, column, column + width, bend)


def cost_slopes(
    rows: np.ndarray, weights: np.ndarray | None, labels: np.ndarray, centers: np.ndarray, p: float
) -> ExactSum:
    """Return (3, k, n_features): the cost's slope / p, its terms' size, and its slope / (p - 1)."""
    wide = pad_columns(centers)
    out = np.zeros((3, len(wide), 2 * wide.shape[1]))
    _add_slopes(frozen(rows), weights_or_empty(weights), frozen(labels), wide, p, out)
    return ExactSum(np.stack(np.split(out, 2, axis=2))[..., : centers.shape[1]])

"""Kernels for CSR rows. Their work follows the stored values, and their labels are the dense ones.

A squared distance is expanded into lengths and a product in float32. Where rounding could matter,
the one row is spread out and measured as dense rows are.
"""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.compute.cpu.packing import order_by_label
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen, helper
from daskcluster.compute.simd.loads import (
    aligned_zeros,
    load,
    pad_columns,
    padded,
    squared_distance,
    store,
)
from daskcluster.compute.simd.vectors import broadcast, floats, fma, lanes, put, total
from daskcluster.compute.sums import ExactSum, two_sum

_CANCELLED = 1e-6  # a square this far below its terms has lost too many digits
_TINY = 1e-150  # keeps a length above zero


class Entries(NamedTuple):
    """A matrix as kernels take it. Unsigned numbers spare them a test for negative ones."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, rows: Any) -> Entries:
        columns = rows.indices.astype(np.int32, copy=False).view(np.uint32)
        return cls(frozen(rows.indptr.astype(np.uint64)), frozen(columns), frozen(rows.data))


@helper
def _span(entries: Entries, row: int) -> range:
    return range(entries.starts[row], entries.starts[row + 1])


@helper
def _spread(entries: Entries, row: int, out: np.ndarray, factor: float) -> None:
    for at in _span(entries, row):
        out[0, entries.columns[at]] = entries.values[at] * factor


@helper
def _products(entries: Entries, row: int, table: np.ndarray, first: int) -> Any:
    products = broadcast(0.0)
    for at in _span(entries, row):
        value = broadcast(np.float64(entries.values[at]))
        products = products + value * load(table, np.intp(entries.columns[at]), first)
    return products


@compiled
def _fill_products(entries: Entries, table: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        for first in range(0, out.shape[1], LANES):
            store(out, row, first, _products(entries, row, table, first))


def products(rows: Any, others: np.ndarray) -> np.ndarray:
    """Return `rows @ others.T` as float64."""
    out = np.empty((rows.shape[0], padded(len(others))))
    _fill_products(Entries.of(rows), pad_columns(others.T), out)
    return out[:, : len(others)]


@compiled
def _fill_table(centers: np.ndarray, factor: float, table: np.ndarray) -> None:
    for first in range(0, len(table), 256):  # what is written stays in the cache
        for center in range(len(centers)):
            for feature in range(first, min(first + 256, len(table))):
                table[feature, center] = centers[center, feature] * factor


@helper
def _screen(entries: Entries, row: int, factor: float, table: np.ndarray, out: np.ndarray) -> None:
    """Fill in the products of a row, times the factor, with the table's columns, in float32."""
    for first in range(0, len(out), 2 * LANES):
        second = min(first + LANES, len(out) - LANES)
        left = right = floats(0.0)
        for at in _span(entries, row):
            value = floats(entries.values[at] * factor)
            own = table[entries.columns[at]]
            left = fma(value, lanes(own, first), left)
            right = fma(value, lanes(own, second), right)
        put(out, first, left)
        put(out, second, right)


@compiled
def _fill_nearest(
    entries: Entries,
    centers: np.ndarray,
    squares: np.ndarray,
    longest: float,
    table: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    labels: np.ndarray,
) -> None:
    cosines, scores, spread = scratch
    for row in range(len(labels)):
        square = 0.0
        for at in _span(entries, row):
            square += np.float64(entries.values[at]) ** 2
        length = np.sqrt(square) + _TINY
        _screen(entries, row, 1 / length, table, cosines)
        label = -1
        least = second = np.inf
        for center in range(len(centers) if length < np.inf else 0):
            score = scores[center] = squares[center] - 2 * length * longest * cosines[center]
            second = min(second, max(least, score))
            label += (center - label) * (score < least)
            least = min(least, score)
        n_terms = entries.starts[row + 1] - entries.starts[row] + 4
        doubt = least + 2.0**-22 * n_terms * length * longest
        doubt += 2.0**-50 * (len(table) + 8) * (square + longest**2)
        if label >= 0 and second <= doubt:
            _spread(entries, row, spread, 1.0)
            least = np.inf
            for center in range(len(centers)):
                if scores[center] <= doubt:
                    square = squared_distance(spread, 0, centers, center)
                    label += (center - label) * (square < least)
                    least = min(least, square)
            _spread(entries, row, spread, 0.0)
        labels[row] = label


def _whole_vectors(centers: np.ndarray) -> np.ndarray:
    """Like `pad_columns`, but spare a copy where none is needed."""
    is_ready = centers.shape[1] % LANES == 0 and centers.dtype == np.float64
    return frozen(centers if is_ready else pad_columns(centers))


def nearest_centers(rows: Any, centers: np.ndarray) -> np.ndarray:
    """Return each row's nearest centre as (n_rows,) int32, or -1 if the row is not finite."""
    centers = _whole_vectors(centers)
    squares = np.einsum("ij,ij->i", centers, centers)
    longest = np.sqrt(squares.max()) + _TINY
    table = aligned_zeros((rows.shape[1], padded(len(centers))), np.float32)
    _fill_table(centers, 1 / longest, table)
    scratch = np.empty_like(table[0]), np.empty_like(squares), np.zeros((1, len(table)))
    labels = np.empty(rows.shape[0], np.int32)
    _fill_nearest(Entries.of(rows), centers, squares, longest, table, scratch, labels)
    return labels


@compiled
def _fill_assigned(
    entries: Entries,
    labels: np.ndarray,
    centers: np.ndarray,
    lengths: np.ndarray,
    spread: np.ndarray,
    out: np.ndarray,
) -> None:
    for row, label in enumerate(labels):
        square = lengths[label] if label >= 0 else np.nan
        for at in _span(entries, row):
            value = np.float64(entries.values[at])
            square += value * (value - 2 * centers[label, entries.columns[at]])
        if square < _CANCELLED * lengths[label]:
            _spread(entries, row, spread, 1.0)
            square = squared_distance(spread, 0, centers, label)
            _spread(entries, row, spread, 0.0)
        out[row] = square


def assigned_squares(rows: Any, labels: np.ndarray, centers: np.ndarray) -> np.ndarray:
    out = np.empty(len(labels))
    lengths = np.einsum("ij,ij->i", centers, centers)
    spread = np.zeros((1, rows.shape[1]))
    _fill_assigned(Entries.of(rows), frozen(labels), _whole_vectors(centers), lengths, spread, out)
    return out


@compiled
def _fill_units(entries: Entries, sums: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(entries.starts) - 1):
        sums[:] = 0
        for at in _span(entries, row):  # in the lanes of a dense row, so that both round alike
            sums[0, entries.columns[at] % LANES] += np.float64(entries.values[at]) ** 2
        length = np.sqrt(total(load(sums, 0, 0)))
        for at in _span(entries, row):
            out[at] = entries.values[at] / (length if 0 < length < np.inf else np.nan)


def unit_values(rows: Any) -> np.ndarray:
    """Return the stored values over their rows' lengths; NaN where there is no length."""
    out = np.empty(len(rows.data))
    _fill_units(Entries.of(rows), np.zeros((1, LANES)), out)
    return out


@compiled
def _add_rows(
    entries: Entries, weights: np.ndarray, order: np.ndarray, ends: np.ndarray, out: np.ndarray
) -> None:
    start = 0
    for label, end in enumerate(ends):  # one cluster's sums stay in the cache
        sums = out[0, label]
        residues = out[1, label]
        sums[:] = 0
        residues[:] = 0
        for row in order[start:end]:
            for at in _span(entries, row):
                column = entries.columns[at]
                sums[column], error = two_sum(sums[column], weights[row] * entries.values[at])
                residues[column] += error
        start = end


def sums_by_label(rows: Any, weights: np.ndarray, labels: np.ndarray, n_labels: int) -> ExactSum:
    """Return the (n_labels, n_features) weighted sums of the rows."""
    out = np.empty((2, n_labels, rows.shape[1]))
    ends = np.bincount(labels, minlength=n_labels).cumsum()
    _add_rows(Entries.of(rows), frozen(weights), order_by_label(labels), ends, out)
    return ExactSum(out)


@compiled
def _fill_moments(entries: Entries, weights: np.ndarray, out: np.ndarray) -> None:
    """`out` has the four numbers of `moments` for each feature, and its count of stored values."""
    for row, weight in enumerate(weights):
        for at in _span(entries, row):
            value = np.float64(entries.values[at])
            own = out[entries.columns[at]]
            own[0] += weight * value
            own[1] += weight * value * value
            if weight > 0:
                own[2] = min(own[2], value)
                own[3] = max(own[3], value)
                own[4] += 1


def moments(rows: Any, weights: np.ndarray) -> np.ndarray:
    """Return each feature's weighted sum and sum of squares, and its least and greatest value."""
    out = np.tile([0, 0, np.inf, -np.inf, 0], (rows.shape[1], 1))
    _fill_moments(Entries.of(rows), frozen(weights), out)
    has_zeros = out[:, 4] < np.count_nonzero(weights)
    out[has_zeros, 2] = np.minimum(out[has_zeros, 2], 0)
    out[has_zeros, 3] = np.maximum(out[has_zeros, 3], 0)
    return out[:, :4].T

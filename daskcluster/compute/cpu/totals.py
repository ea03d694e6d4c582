"""Per-cluster sums of a block's rows, in float64, changed only for the rows that move."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.cpu.packing import ORIGIN, Packed, row_at
from daskcluster.compute.cpu.sparse_kernels import sums_by_label
from daskcluster.compute.rows import is_sparse
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen, helper
from daskcluster.compute.simd.loads import (
    NARROW,
    aligned_zeros,
    load,
    load_ragged,
    pad_columns,
    padded,
    prefetch_row,
    store,
)
from daskcluster.compute.simd.masks import differing, list_bits
from daskcluster.compute.simd.vectors import broadcast, lanes
from daskcluster.compute.slices import in_slices
from daskcluster.compute.sums import ExactSum, add_number, add_vector

_NO_WEIGHTS = frozen(np.empty(0))
_WEIGHT, _WEIGHT_RESIDUE, _COUNT, _DEPARTED = range(4)
# Sums start afresh once the rows that left, by weight and length, are this many times the rest.
MOST_DEPARTED = 1e4


@helper
def fill_mean(sums: np.ndarray, weight: float, origin: np.ndarray, out: np.ndarray) -> None:
    for feature in range(len(out)):
        out[feature] = sums[feature] / weight + origin[feature]


@compiled
def _fill_means(sums: np.ndarray, weights: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    for cluster, weight in enumerate(weights):
        fill_mean(sums[cluster], weight, origin, out[cluster])


class Totals(NamedTuple):
    """What each cluster holds. Totals of different blocks add, field by field."""

    offsets: ExactSum  # (k, n_features): the weighted sum of its rows, less the frame's origin
    weights: ExactSum  # (k,)

    def means(self, origin: np.ndarray, default: np.ndarray) -> np.ndarray:
        """Return each cluster's mean, or its row of `default` if it is empty."""
        sums = frozen(self.offsets.value)
        weights = frozen(self.weights.value)
        means = np.empty(sums.shape)

        def fill(span: slice) -> None:
            _fill_means(sums[span], weights[span], frozen(origin), means[span])

        in_slices(fill, len(means), means.size)
        means[weights == 0] = np.broadcast_to(default, means.shape)[weights == 0]
        return means


def as_totals(offsets: np.ndarray, tallies: np.ndarray, n_features: int) -> Totals:
    parts = offsets.reshape(len(offsets), -1, padded(n_features)).swapaxes(0, 1)
    return Totals(ExactSum(parts[..., :n_features]), ExactSum(tallies[:, :_COUNT].T.copy()))


@helper
def cluster_weight(tallies: np.ndarray, cluster: int) -> float:
    return tallies[cluster, _WEIGHT] + tallies[cluster, _WEIGHT_RESIDUE]


def weights_or_empty(weights: np.ndarray | None) -> np.ndarray:
    """Return weights as the kernels take them: an empty array stands for all ones."""
    return _NO_WEIGHTS if weights is None else frozen(weights)


@helper
def _add_plainly(
    rows: np.ndarray, basis: np.ndarray, row: int, weight: float, offsets: np.ndarray, label: int
) -> None:
    if rows.shape[1] <= NARROW:
        for feature in range(rows.shape[1]):
            offsets[label, feature] += (rows[row, feature] - basis[ORIGIN, feature]) * weight
    else:
        for column in range(0, rows.shape[1], LANES):
            offset = load_ragged(rows, row, column) - load(basis, ORIGIN, column)
            store(offsets, label, column, load(offsets, label, column) + offset * broadcast(weight))


@helper
def _add_with_residues(
    rows: np.ndarray, basis: np.ndarray, row: int, weight: float, offsets: np.ndarray, label: int
) -> None:
    width = basis.shape[1]
    if rows.shape[1] <= NARROW:
        for feature in range(rows.shape[1]):
            term = (rows[row, feature] - basis[ORIGIN, feature]) * weight
            add_number(offsets, label, feature, feature + width, term)
    else:
        for column in range(0, rows.shape[1], LANES):
            offset = load_ragged(rows, row, column) - load(basis, ORIGIN, column)
            add_vector(offsets, label, column, column + width, offset * broadcast(weight))


@helper
def add_row(
    rows: np.ndarray,
    basis: np.ndarray,
    row: int,
    weight: float,
    offsets: np.ndarray,
    tallies: np.ndarray,
    label: int,
) -> None:
    """Add a row to a cluster, or take it out if the weight is negative."""
    if offsets.shape[1] > basis.shape[1]:
        _add_with_residues(rows, basis, row, weight, offsets, label)
        add_number(tallies, label, _WEIGHT, _WEIGHT_RESIDUE, weight)
    else:
        _add_plainly(rows, basis, row, weight, offsets, label)
        tallies[label, _WEIGHT] += weight
    tallies[label, _COUNT] += (weight > 0) - (weight < 0)


@compiled
def _add_rows(
    rows: np.ndarray,
    basis: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    offsets: np.ndarray,
    tallies: np.ndarray,
) -> None:
    for row, label in enumerate(labels):
        add_row(rows, basis, row, weights[row] if len(weights) else 1.0, offsets, tallies, label)


def empty_sums(
    rows: np.ndarray, weights: np.ndarray | None, n_clusters: int, has_ties: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and tallies for `add_row`."""
    # Tied float32 values have so few digits that their plain sums are exact.
    residues = has_ties and (weights is not None or rows.dtype == np.float64)
    width = (1 + residues) * padded(rows.shape[1])
    return aligned_zeros((n_clusters, width), np.float64), np.zeros((n_clusters, 4))


def total_by_label(
    rows: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    origin: np.ndarray,
    n_clusters: int,
    has_ties: bool = False,
) -> Totals:
    """Total a block once; labels are in [0, n_clusters). Sparse rows have their origin at zero."""
    if is_sparse(rows):
        weights = np.ones(len(rows)) if weights is None else weights
        sums = sums_by_label(rows, weights, labels, n_clusters)
        return Totals(sums, ExactSum.by_group(weights, labels, n_clusters))
    basis = pad_columns(origin[None])
    offsets, tallies = empty_sums(rows, weights, n_clusters, has_ties)
    _add_rows(frozen(rows), basis, weights_or_empty(weights), frozen(labels), offsets, tallies)
    return as_totals(offsets, tallies, rows.shape[1])


class Sums(NamedTuple):
    """The totals of one block under labels that change a little at a time."""

    weights: np.ndarray  # of the rows, as `weights_or_empty` gives them
    counted: np.ndarray  # int32: the cluster that holds the row in each place, or -1
    offsets: np.ndarray  # (k, padded features), or twice as wide with their residues
    tallies: np.ndarray  # (k, 4)
    movers: np.ndarray  # int32 scratch

    @classmethod
    def starting(
        cls, packed: Packed, weights: np.ndarray | None, n_clusters: int, has_ties: bool
    ) -> Sums:
        counted = np.full(packed.lengths.size, -1, np.int32)
        offsets, tallies = empty_sums(packed.rows, weights, n_clusters, has_ties)
        movers = np.empty(512, np.int32)
        return cls(weights_or_empty(weights), counted, offsets, tallies, movers)

    def totals(self, n_features: int) -> Totals:
        return as_totals(self.offsets.copy(), self.tallies, n_features)


_NO_PLACES = np.empty(0, np.int32)
_NO_CLUSTERS = np.empty((0, 0))
NO_SUMS = Sums(_NO_WEIGHTS, _NO_PLACES, _NO_CLUSTERS, _NO_CLUSTERS, _NO_PLACES)


@helper
def _move_rows(packed: Packed, labels: np.ndarray, sums: Sums) -> bool:
    """Move the row in each place from its `counted` cluster, if any, to the one in `labels`.

    Returns whether the sums can still be trusted: a far or heavy row that has left a cluster
    leaves its rounding error behind.
    """
    weights, counted, offsets, tallies, movers = sums
    rows = packed.rows
    basis = packed.basis
    n_movers = 0
    for first in range(0, len(rows), LANES):
        moved = differing(lanes(labels, first // LANES), lanes(counted, first))
        moved &= (1 << min(len(rows) - first, LANES)) - 1
        n_movers = list_bits(moved, first, movers, n_movers)
        if n_movers + 2 * LANES <= len(movers) and first + LANES < len(rows):
            continue
        for mover in range(n_movers):
            ahead = movers[min(mover + 16, n_movers - 1)]
            prefetch_row(rows, row_at(packed, ahead), 512)
            prefetch_row(packed.lengths, ahead // LANES, 1)
            prefetch_row(packed.positions, ahead // LANES, 1)
            place = np.uintp(movers[mover])
            at = place // np.uintp(LANES), place % np.uintp(LANES)
            row = np.uintp(row_at(packed, movers[mover]))
            old = counted[place]
            new = labels[at]
            weight = weights[row] if len(weights) else 1.0
            add_row(rows, basis, row, weight, offsets, tallies, np.uint32(new))
            if old >= 0:
                add_row(rows, basis, row, -weight, offsets, tallies, np.uint32(old))
                reach = 1 + packed.lengths[at] + abs(packed.positions[at])
                tallies[old, _DEPARTED] += weight * reach
            counted[place] = new
        n_movers = 0
    trusted = True
    for cluster in range(len(tallies)):
        if tallies[cluster, _COUNT] == 0:
            offsets[cluster] = 0
            tallies[cluster] = 0
        trusted &= not tallies[cluster, _DEPARTED] > MOST_DEPARTED * tallies[cluster, _WEIGHT]
    return trusted


@compiled
def update_sums(packed: Packed, labels: np.ndarray, sums: Sums) -> None:
    """Bring the sums up to date with (n_tiles, 16) labels in the packed order."""
    while not _move_rows(packed, labels, sums):
        sums.counted[:] = -1
        sums.offsets[:] = 0
        sums.tallies[:] = 0

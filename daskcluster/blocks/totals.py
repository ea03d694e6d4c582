"""Per-cluster sums of a block's rows, in float64, changed only for the rows that move."""

from typing import NamedTuple

import numpy as np

from daskcluster.blocks.emit import LANES
from daskcluster.blocks.frame import Frame
from daskcluster.blocks.jit import frozen, helper, kernel
from daskcluster.blocks.masks import differing, list_bits
from daskcluster.blocks.packing import ORIGIN, Packed, row_at
from daskcluster.blocks.rows import (
    NARROW,
    aligned_zeros,
    load,
    load_ragged,
    pad_columns,
    prefetch_row,
    store,
)
from daskcluster.blocks.slices import in_slices
from daskcluster.blocks.vectors import broadcast, lanes

_NO_WEIGHTS = frozen(np.empty(0))
WEIGHT, _COUNT, _DEPARTED = range(3)
# Sums start afresh once the rows that left, by weight and length, are this many times the rest.
MOST_DEPARTED = 1e4


@kernel
def fill_means(
    offsets: np.ndarray,
    weights: np.ndarray,
    origin: np.ndarray,
    default: np.ndarray,
    out: np.ndarray,
) -> None:
    for cluster, weight in enumerate(weights):
        for feature in range(out.shape[1]):
            mean = offsets[cluster, feature] / weight + origin[feature]
            out[cluster, feature] = mean if weight else default[cluster, feature]


class Totals(NamedTuple):
    """What each cluster holds. Totals of different blocks add, field by field."""

    offsets: np.ndarray  # (k, n_features): the weighted sum of its rows, less the frame's origin
    weights: np.ndarray  # (k,)

    def means(self, frame: Frame, default: np.ndarray) -> np.ndarray:
        """Return each cluster's mean, or its row of `default` if it is empty."""
        means, origin = np.empty(self.offsets.shape), frozen(frame.origin)
        offsets, weights, default = map(frozen, (*self, np.broadcast_to(default, means.shape)))

        def fill(span: slice) -> None:
            fill_means(offsets[span], weights[span], origin, default[span], means[span])

        in_slices(fill, len(means), means.size)
        return means


def kernel_weights(weights: np.ndarray | None) -> np.ndarray:
    """Return weights as the kernels take them: an empty array stands for all ones."""
    return _NO_WEIGHTS if weights is None else frozen(weights)


@helper
def _add_row(
    rows: np.ndarray,
    basis: np.ndarray,
    row: int,
    weight: float,
    offsets: np.ndarray,
    tallies: np.ndarray,
    label: int,
) -> None:
    """Add a row to a cluster, or take it out if the weight is negative."""
    if rows.shape[1] <= NARROW:
        for feature in range(rows.shape[1]):
            offsets[label, feature] += (rows[row, feature] - basis[ORIGIN, feature]) * weight
    else:
        for column in range(0, rows.shape[1], LANES):
            offset = load_ragged(rows, row, column) - load(basis, ORIGIN, column)
            store(offsets, label, column, load(offsets, label, column) + offset * broadcast(weight))
    tallies[label, WEIGHT] += weight
    tallies[label, _COUNT] += (weight > 0) - (weight < 0)


@kernel
def _add_rows(
    rows: np.ndarray,
    basis: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    offsets: np.ndarray,
    tallies: np.ndarray,
) -> None:
    for row, label in enumerate(labels):
        _add_row(rows, basis, row, weights[row] if len(weights) else 1.0, offsets, tallies, label)


def total_by_label(
    rows: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    origin: np.ndarray,
    n_clusters: int,
) -> Totals:
    """Total a block once; labels are in [0, n_clusters)."""
    basis, tallies = pad_columns(origin[None]), np.zeros((n_clusters, 3))
    offsets = aligned_zeros((n_clusters, basis.shape[1]), np.float64)
    _add_rows(frozen(rows), basis, kernel_weights(weights), frozen(labels), offsets, tallies)
    return Totals(offsets[:, : rows.shape[1]], tallies[:, WEIGHT])


class Sums(NamedTuple):
    """The totals of one block under labels that change a little at a time."""

    weights: np.ndarray  # of the rows, as `kernel_weights` gives them
    counted: np.ndarray  # int32: the cluster that holds the row in each place, or -1
    offsets: np.ndarray  # (k, padded features)
    tallies: np.ndarray  # (k, 3)
    movers: np.ndarray  # int32 scratch

    @classmethod
    def starting(cls, packed: Packed, weights: np.ndarray | None, n_clusters: int) -> "Sums":
        counted = np.full(packed.lengths.size, -1, np.int32)
        offsets = aligned_zeros((n_clusters, packed.basis.shape[1]), np.float64)
        tallies, movers = np.zeros((n_clusters, 3)), np.empty(512, np.int32)
        return cls(kernel_weights(weights), counted, offsets, tallies, movers)

    def totals(self, n_features: int) -> Totals:
        return Totals(self.offsets[:, :n_features].copy(), self.tallies[:, WEIGHT].copy())


_NO_PLACES, _NO_CLUSTERS = np.empty(0, np.int32), np.empty((0, 0))
NO_SUMS = Sums(_NO_WEIGHTS, _NO_PLACES, _NO_CLUSTERS, _NO_CLUSTERS, _NO_PLACES)


@helper
def _move_rows(packed: Packed, labels: np.ndarray, sums: Sums) -> bool:
    """Move the row in each place from its `counted` cluster, if any, to the one in `labels`.

    Returns whether the sums can still be trusted: a far or heavy row that has left a cluster
    leaves its rounding error behind.
    """
    weights, counted, offsets, tallies, movers = sums
    rows, basis, n_movers = packed.rows, packed.basis, 0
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
            row, old, new = np.uintp(row_at(packed, movers[mover])), counted[place], labels[at]
            weight = weights[row] if len(weights) else 1.0
            _add_row(rows, basis, row, weight, offsets, tallies, np.uint32(new))
            if old >= 0:
                _add_row(rows, basis, row, -weight, offsets, tallies, np.uint32(old))
                reach = 1 + packed.lengths[at] + abs(packed.positions[at])
                tallies[old, _DEPARTED] += weight * reach
            counted[place] = new
        n_movers = 0
    trusted = True
    for cluster in range(len(tallies)):
        if tallies[cluster, _COUNT] == 0:
            offsets[cluster], tallies[cluster] = 0, 0
        trusted &= not tallies[cluster, _DEPARTED] > MOST_DEPARTED * tallies[cluster, WEIGHT]
    return trusted


@kernel
def update_sums(packed: Packed, labels: np.ndarray, sums: Sums) -> None:
    """Bring the sums up to date with (n_tiles, 16) labels in the packed order."""
    while not _move_rows(packed, labels, sums):
        sums.counted[:], sums.offsets[:], sums.tallies[:] = -1, 0, 0

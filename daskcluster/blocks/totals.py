"""Per-cluster sums of a block's rows, in float64, changed only for the rows that move."""

from typing import NamedTuple

import numpy as np

from daskcluster.blocks.jit import frozen, helper, kernel
from daskcluster.blocks.packing import ORIGIN, Frame, Packed
from daskcluster.blocks.vectors import (
    LANES,
    aligned_zeros,
    broadcast,
    list_bits,
    load,
    load_ragged,
    pad_columns,
    prefetch_row,
    store,
)

_NO_WEIGHTS = frozen(np.empty(0))
_WEIGHT, _COUNT, _DEPARTED = range(3)


class Totals(NamedTuple):
    """What each cluster holds. Totals of different blocks add, field by field."""

    offsets: np.ndarray  # (k, n_features): the weighted sum of its rows, less the frame's origin
    weights: np.ndarray  # (k,)

    def means(self, frame: Frame, default: np.ndarray) -> np.ndarray:
        """Return each cluster's mean, or its row of `default` if it is empty."""
        empty = self.weights == 0
        means = self.offsets / np.where(empty, 1.0, self.weights)[:, None]
        means += frame.origin
        means[empty] = np.broadcast_to(default, means.shape)[empty]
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
    for column in range(0, rows.shape[1], LANES):
        offset = load_ragged(rows, row, column) - load(basis, ORIGIN, column)
        store(offsets, label, column, load(offsets, label, column) + offset * broadcast(weight))
    tallies[label, _WEIGHT] += weight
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
    return Totals(offsets[:, : rows.shape[1]], tallies[:, _WEIGHT])


@kernel
def _move_rows(
    packed: Packed,
    weights: np.ndarray,
    occupants: np.ndarray,
    slots: np.ndarray,
    counted: np.ndarray,
    offsets: np.ndarray,
    tallies: np.ndarray,
    movers: np.ndarray,
) -> None:
    """Move each row from the cluster in its `counted` slot, if any, to the one in `slots`."""
    n_movers = 0
    for first in range(0, len(slots), 64):
        now, before, bits = slots[first : first + 64], counted[first : first + 64], 0
        for i in range(len(now)):
            bits |= int(now[i] != before[i]) << i
        n_movers = list_bits(bits, first, movers, n_movers)
        if n_movers + 64 <= len(movers) and first + 64 < len(slots):
            continue
        for mover in range(n_movers):
            prefetch_row(packed.rows, movers[min(mover + 16, n_movers - 1)], 512)
            row = np.uintp(movers[mover])
            old, new, weight = counted[row], slots[row], weights[row] if len(weights) else 1.0
            _add_row(
                packed.rows, packed.basis, row, weight, offsets, tallies, occupants[np.uint32(new)]
            )
            if old >= 0:
                _add_row(packed.rows, packed.basis, row, -weight, offsets, tallies, occupants[old])
                reach = 1 + packed.lengths[row] + abs(packed.positions[row])
                tallies[occupants[old], _DEPARTED] += weight * reach
            counted[row] = new
        n_movers = 0


class RunningTotals:
    """The totals of one block under labels that change a little at a time."""

    def __init__(self, packed: Packed, weights: np.ndarray | None, n_clusters: int) -> None:
        self._packed, self._weights = packed, kernel_weights(weights)
        self._counted = np.full(len(packed.rows), -1, np.int32)
        self._offsets = aligned_zeros((n_clusters, packed.basis.shape[1]), np.float64)
        self._tallies = np.zeros((n_clusters, 3))

    def update(self, slots: np.ndarray, occupants: np.ndarray) -> Totals:
        """Return the totals with row i in cluster `occupants[slots[i]]`."""
        offsets, tallies, movers = self._offsets, self._tallies, np.empty(512, np.intp)
        state = self._counted, offsets, tallies
        _move_rows(self._packed, self._weights, occupants, slots, *state, movers)
        if not tallies[:, _COUNT].all():
            emptied = tallies[:, _COUNT] == 0
            offsets[emptied] = tallies[emptied] = 0
        # A far or heavy row that has left a cluster leaves its rounding error behind.
        if (tallies[:, _DEPARTED] > 1e4 * tallies[:, _WEIGHT]).any():
            self._counted[:], offsets[:], tallies[:] = -1, 0, 0
            return self.update(slots, occupants)
        return Totals(offsets[:, : self._packed.rows.shape[1]].copy(), tallies[:, _WEIGHT].copy())

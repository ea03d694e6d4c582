"""Loops around `sweep`, compiled whole.

With few centres a sweep is so brief that threads would spend their time queueing for Python.
"""

import numpy as np

from daskcluster.compute.conversion import fill_units
from daskcluster.compute.cpu.center_table import CenterTable, Mover, move_centers
from daskcluster.compute.cpu.packing import ORIGIN, Packed, PackingScratch, packed_slice
from daskcluster.compute.cpu.shifts import squared_shift
from daskcluster.compute.cpu.sweep import Scratch, sweep
from daskcluster.compute.cpu.totals import Sums, cluster_weight, fill_mean, update_sums
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, helper


@compiled
def label_in_slices(
    rows: np.ndarray,
    space: Packed,
    packing: PackingScratch,
    table: CenterTable,
    labels: np.ndarray,
    scratch: Scratch,
) -> None:
    """Set (n_tiles, 16) `labels`, packing as many rows at a time as `space` has room for."""
    for first in range(0, len(labels), len(space.tiles)):
        own = rows[first * LANES : (first + len(space.tiles)) * LANES]
        part = packed_slice(space, own, space.order, len(own), packing)
        sweep(part, table, labels[first : first + len(part.tiles)], scratch)


@helper
def _step_gain(table: CenterTable, mover: Mover, sums: Sums, is_cosine: bool) -> float:
    """Put the means in the mover; return what going there takes off the SSE, or NaN if unknown."""
    means = mover.centers
    basis = mover.packed.basis
    gain = 0.0
    for center, offsets in enumerate(sums.offsets):
        mean = means[center]
        residues = offsets[basis.shape[1] :]
        for feature in range(len(mean)):
            mean[feature] = offsets[feature] + (residues[feature] if len(residues) else 0.0)
        fill_mean(mean, cluster_weight(sums.tallies, center), basis[ORIGIN], mean)
    if is_cosine:
        fill_units(means, means)
    for center in range(len(means)):
        shift = squared_shift(table.centers, means, center, basis)
        gain += (
            np.nan if np.isnan(means[center, 0]) else shift * cluster_weight(sums.tallies, center)
        )
    return gain


@compiled
def iterate(
    packed: Packed,
    table: CenterTable,
    mover: Mover,
    labels: np.ndarray,
    scratch: Scratch,
    sums: Sums,
    is_cosine: bool,
    n_steps: int,
    least_gain: float,
) -> tuple[int, bool]:
    """Label the rows by the mover's centres, or else take up to `n_steps` from the table's.

    Returns the steps taken, and whether the last gained at most `least_gain`. It stops short of a
    step that would need a new start for a cluster. Sums of no rows are left alone.
    """
    for step in range(max(n_steps, 1)):
        gain = _step_gain(table, mover, sums, is_cosine) if n_steps else 0.0
        if np.isnan(gain):
            return step, False
        move_centers(table, mover)
        sweep(packed, table, labels, scratch)
        if len(sums.counted):
            update_sums(packed, labels, sums)
        if gain <= least_gain:
            return step + 1, True
    return n_steps, False

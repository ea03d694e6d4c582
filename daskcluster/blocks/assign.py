"""Assign a block's rows to their nearest centres, once or over many iterations."""

import numpy as np

from daskcluster.blocks.center_table import CenterTable
from daskcluster.blocks.distances import nearest_directly
from daskcluster.blocks.emit import LANES
from daskcluster.blocks.frame import Frame, words_per_row
from daskcluster.blocks.leads import Bounds, sweep_with_leads
from daskcluster.blocks.packing import Packed, Packer
from daskcluster.blocks.rows import NARROW, aligned_zeros, padded
from daskcluster.blocks.sweep import Scratch, sweep
from daskcluster.blocks.totals import RunningTotals, Totals

_SLICE_BYTES = 2**20
_WORTH_LEADS = 2000  # vector steps to score a tile; below it, leads cost more than they save
_WORTH_PACKING = 10_000  # vector steps in all, below which setting up takes longer
_PACKING_COST = 24  # as that of scoring so many centres


def _band_tiles(n_clusters: int, n_features: int) -> int:
    """Return the tiles that share leads, so that those stay small; 0 if none are worth keeping."""
    if n_clusters * (words_per_row(n_features) + 3) <= _WORTH_LEADS:
        return 0
    return -(-n_clusters // (LANES * max(n_features, 32)))


def bytes_per_row(n_clusters: int, n_features: int) -> int:
    """Return the memory that a reused `Assigner` keeps for each row."""
    band_rows = LANES * _band_tiles(n_clusters, n_features)
    return 8 + (4 + 4 * padded(n_clusters) // band_rows if band_rows else 0)


class Layout:
    """A block's packed rows, which all its runs share."""

    def __init__(self, rows: np.ndarray, frame: Frame) -> None:
        self.frame, self.packed = frame, Packer(frame).pack(rows)

    def sort_by(self, labels: np.ndarray) -> None:
        """Bring neighbours into the same tiles, which then have fewer centres near them."""
        order = np.argsort(labels.astype(np.uint16), kind="stable")  # a radix sort
        packer, old = Packer(self.frame), self.packed
        self.packed = packer.pack(old.rows, order.astype(np.int32), reusing=old)


class Assigner:
    """Keeps a block's labels and totals up to date as the centres move.

    What it remembers only saves work: a new one gives the same labels for the same centres.

    weights : (n_rows,) float64, or None
    centers : (k, n_features) float64, where the centres start
    reused : whether it will see these centres move, which makes leads worth their memory
    """

    def __init__(
        self, layout: Layout, weights: np.ndarray | None, centers: np.ndarray, reused: bool = True
    ) -> None:
        self._layout, self._packed, self._weights = layout, layout.packed, weights
        n_tiles = len(layout.packed.tiles)
        self._table = CenterTable.starting_at(centers)
        self._scratch = Scratch.for_centers(len(centers))
        self._packer = Packer(layout.frame)
        self._packed_centers: Packed | None = None
        self._running: RunningTotals | None = None
        self.n_clusters = len(centers)
        self._fresh, self._unsorted_work = True, 0.0

        band_tiles = reused * _band_tiles(*centers.shape)
        n_bands = band_tiles and -(-n_tiles // band_tiles)
        self._bounds = Bounds(
            labels=aligned_zeros((n_tiles, LANES), np.int32),
            upper=aligned_zeros((band_tiles and n_tiles, LANES), np.float32),
            leads=aligned_zeros((n_bands, padded(len(centers))), np.float32),
            band_tiles=band_tiles,
        )
        self._placed_labels = self._bounds.labels.reshape(-1)[: len(layout.packed.rows)]

    def assign(self, centers: np.ndarray) -> "Assigner":
        """Give each row its nearest centre; exact ties go to the first."""
        if not self._fresh and self._table.holds(centers):
            return self
        self._packed_centers = self._table.move_to(centers, self._packer, self._packed_centers)
        if self._bounds.band_tiles and not self._fresh and self._sorting_pays():
            self._layout.sort_by(self._placed_labels)
        if self._packed is not self._layout.packed:
            self._packed, self._fresh = self._layout.packed, True
            if self._running is not None:
                self._running.reorder(self._packed)
        if self._bounds.band_tiles:
            sweep_with_leads(self._packed, self._table, self._bounds, self._scratch, self._fresh)
        else:
            sweep(self._packed, self._table, self._bounds.labels, self._scratch)
        self._fresh = False
        return self

    def _sorting_pays(self) -> bool:
        """Tell whether passes in the given order, the coming one too, cost what sorting does."""
        leads, n_clusters = self._bounds.leads, self.n_clusters
        if len(self._layout.packed.order) or len(leads) < 64 or n_clusters < 2 * LANES:
            return False
        shifts = self._table.shifts[:n_clusters]
        n_open = np.count_nonzero(leads[:: len(leads) // 16, :n_clusters][:16] <= 2 * shifts) / 16
        self._unsorted_work += float(n_open) + LANES
        return self._unsorted_work >= n_clusters / 2 + _PACKING_COST

    def labels(self) -> np.ndarray:
        """Return (n_rows,) int32 labels, with -1 for a row that is not finite."""
        labels, order = np.empty(len(self._packed.rows), np.int32), self._packed.order
        labels[order if len(order) else ...] = self._placed_labels
        return labels

    def totals(self) -> Totals:
        if self._running is None:
            self._running = RunningTotals(self._packed, self._weights, self.n_clusters)
        return self._running.update(self._placed_labels)


def nearest_centers(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return each row's nearest centre as (n_rows,) int32, or -1 if the row is not finite."""
    n_vectors = len(centers) * padded(rows.shape[1]) // LANES
    if (len(centers) <= 3 and rows.shape[1] > NARROW) or len(rows) * n_vectors <= _WORTH_PACKING:
        return nearest_directly(rows, centers)
    packer, table = Packer(Frame.around(centers)), CenterTable.starting_at(centers)
    packed = table.move_to(centers, packer)
    labels, scratch = np.empty(padded(len(rows)), np.int32), Scratch.for_centers(len(centers))
    # Slices stay in the cache from packing to scoring.
    step = padded(_SLICE_BYTES // (rows.shape[1] * rows.itemsize) + 1)
    for start in range(0, len(rows), step):
        packed = packer.pack(rows[start : start + step], reusing=packed)
        sweep(packed, table, labels[start : start + step].reshape(-1, LANES), scratch)
    return labels[: len(rows)]

"""Assign a block's rows to their nearest centres, once or over many iterations."""

import numpy as np

from daskcluster.compute.cpu import sparse_kernels
from daskcluster.compute.cpu.center_table import CenterTable, Mover, move_centers
from daskcluster.compute.cpu.labelling import Labelling, Steps
from daskcluster.compute.cpu.leads import Bounds, sweep_with_leads
from daskcluster.compute.cpu.loops import iterate, label_in_slices
from daskcluster.compute.cpu.minkowski import nearest_and_costs
from daskcluster.compute.cpu.packing import Packer, order_by_label
from daskcluster.compute.cpu.reference_frame import ReferenceFrame, words_per_row
from daskcluster.compute.cpu.search import CenterSearch, outgrows_cache
from daskcluster.compute.cpu.sweep import Scratch
from daskcluster.compute.cpu.totals import NO_SUMS, Sums, Totals, total_by_label, update_sums
from daskcluster.compute.distances import nearest_directly
from daskcluster.compute.rows import is_sparse
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import frozen
from daskcluster.compute.simd.loads import NARROW, aligned_zeros, padded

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

    def __init__(self, rows: np.ndarray, frame: ReferenceFrame) -> None:
        packer = Packer(frame)
        self.frame = frame
        self.packed = packer.fill(packer.space_for(rows))

    def sort_by(self, labels: np.ndarray) -> None:
        """Bring neighbours into the same tiles, which then have fewer centres near them."""
        self.packed = Packer(self.frame).fill(self.packed._replace(order=order_by_label(labels)))


class Assigner(Labelling):
    """Keeps a block's labels and totals up to date as the centres move.

    What it remembers only saves work: a new one gives the same labels for the same centres.

    weights : (n_rows,) float64, or None
    centers : (k, n_features) float64, where the centres start
    reused : whether it will see these centres move, which makes leads worth their memory
    """

    def __init__(
        self, layout: Layout, weights: np.ndarray | None, centers: np.ndarray, reused: bool = True
    ) -> None:
        self._layout = layout
        self._packed = layout.packed
        self.rows = layout.packed.rows
        self.weights = weights
        n_tiles = len(layout.packed.tiles)
        self._table = CenterTable.starting_at(centers)
        self._scratch = Scratch.for_centers(len(centers))
        self._mover = Mover.to(centers, Packer(layout.frame))
        self._sums = NO_SUMS
        self.n_clusters = len(centers)
        self._fresh = True
        self._unsorted_work = 0.0

        band_tiles = reused * _band_tiles(*centers.shape)
        n_bands = band_tiles and -(-n_tiles // band_tiles)
        self._bounds = Bounds(
            labels=aligned_zeros((n_tiles, LANES), np.int32),
            upper=aligned_zeros((band_tiles and n_tiles, LANES), np.float32),
            leads=aligned_zeros((n_bands, padded(len(centers))), np.float32),
            band_tiles=band_tiles,
        )
        self._placed_labels = self._bounds.labels.reshape(-1)[: len(layout.packed.rows)]

    def assign(self, centers: np.ndarray) -> Assigner:
        if not self._fresh and self._table.holds(centers):
            return self
        self._mover.centers[:] = centers
        if self._bounds.band_tiles:
            self._sweep_with_leads()
        else:
            self._iterate(0, 0.0)
        self._fresh = False
        return self

    def take_steps(self, n_steps: int, least_gain: float) -> Steps | None:
        if self._bounds.band_tiles:  # such steps are long enough as they are
            return None
        self._start_sums()
        n_taken, converged = self._iterate(n_steps, least_gain)
        return Steps(self._table.centers[:, : self.rows.shape[1]].copy(), n_taken, converged)

    def _iterate(self, n_steps: int, least_gain: float) -> tuple[int, bool]:
        self._follow_layout()
        state = self._packed, self._table, self._mover, self._bounds.labels, self._scratch
        return iterate(*state, self._sums, self._layout.frame.metric.cosine, n_steps, least_gain)

    def _sweep_with_leads(self) -> None:
        move_centers(self._table, self._mover)
        if not self._fresh and self._sorting_pays():
            self._layout.sort_by(self._placed_labels)
        self._follow_layout()
        sweep_with_leads(self._packed, self._table, self._bounds, self._scratch, self._fresh)
        if self._sums is not NO_SUMS:
            update_sums(self._packed, self._bounds.labels, self._sums)

    def _follow_layout(self) -> None:
        """Take up the new order, if any run has sorted the rows since this one's last pass."""
        if self._packed is not self._layout.packed:
            self._packed = self._layout.packed
            self._fresh = True
            if self._sums is not NO_SUMS:
                self._sums.counted[: len(self.rows)] = self._sums.counted[self._packed.order]

    def _sorting_pays(self) -> bool:
        """Tell whether passes in the given order, the coming one too, cost what sorting does."""
        leads = self._bounds.leads
        n_clusters = self.n_clusters
        if len(self._layout.packed.order) or len(leads) < 64 or n_clusters < 2 * LANES:
            return False
        shifts = self._table.shifts[:n_clusters]
        n_open = np.count_nonzero(leads[:: len(leads) // 16, :n_clusters][:16] <= 2 * shifts) / 16
        self._unsorted_work += float(n_open) + LANES
        return self._unsorted_work >= n_clusters / 2 + _PACKING_COST

    def labels(self) -> np.ndarray:
        labels = np.empty(len(self._packed.rows), np.int32)
        order = self._packed.order
        labels[order if len(order) else ...] = self._placed_labels
        return labels

    def totals(self) -> Totals:
        self._start_sums()
        return self._sums.totals(self.rows.shape[1])

    def _start_sums(self) -> None:
        """From here on, each assignment keeps them up to date."""
        if self._sums is NO_SUMS:
            self._sums = Sums.starting(
                self._packed, self.weights, self.n_clusters, self._layout.frame.has_ties
            )
            update_sums(self._packed, self._bounds.labels, self._sums)


def nearest_centers(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return each row's nearest centre as (n_rows,) int32, or -1 if the row is not finite."""
    if is_sparse(rows):
        return sparse_kernels.nearest_centers(rows, centers)
    n_vectors = len(centers) * padded(rows.shape[1]) // LANES
    if (len(centers) <= 3 and rows.shape[1] > NARROW) or len(rows) * n_vectors <= _WORTH_PACKING:
        return nearest_directly(rows, centers)
    if outgrows_cache(*centers.shape):
        return CenterSearch(centers).nearest(rows).labels[:, 0]
    packer = Packer(ReferenceFrame.around(centers))
    table = CenterTable.starting_at(centers)
    move_centers(table, Mover.to(centers, packer))
    labels = np.empty(padded(len(rows)), np.int32)
    scratch = Scratch.for_centers(len(centers))
    # Slices stay in the cache from packing to scoring.
    rows = frozen(rows)
    space = packer.space_for(rows[: padded(_SLICE_BYTES // rows[0].nbytes + 1)])
    label_in_slices(rows, space, packer.scratch, table, labels.reshape(-1, LANES), scratch)
    return labels[: len(rows)]


class PlainAssigner(Labelling):
    """Remembers only the labels: for p other than 2, and where bounds would not pay."""

    def __init__(
        self, rows: np.ndarray, weights: np.ndarray | None, frame: ReferenceFrame, n_clusters: int
    ) -> None:
        self.rows = rows
        self.weights = weights
        self.n_clusters = n_clusters
        self._frame = frame
        self._centers = np.empty(0)

    def assign(self, centers: np.ndarray) -> None:
        if not np.array_equal(centers, self._centers):
            p = self._frame.metric.p
            self._labels = (
                nearest_centers(self.rows, centers)
                if p == 2
                else nearest_and_costs(self.rows, centers, p)[0]
            )
            self._centers = centers.copy()

    def labels(self) -> np.ndarray:
        return self._labels

    def totals(self) -> Totals:
        frame = self._frame
        return total_by_label(
            self.rows, self.weights, self._labels, frame.origin, self.n_clusters, frame.has_ties
        )

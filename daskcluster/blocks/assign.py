"""Assign a block's rows to their nearest centres, once or over many iterations."""

import numpy as np

from daskcluster.blocks.center_table import group_shape, new_table, update_table
from daskcluster.blocks.jit import frozen, kernel
from daskcluster.blocks.packing import Frame, Packed, pack
from daskcluster.blocks.sweep import STRIP_STEP, Bounds, Scratch, sweep
from daskcluster.blocks.totals import RunningTotals, Totals

_STRIP_BYTES = 2**18
_SLICE_BYTES = 2**22


def bytes_per_row(n_clusters: int, n_features: int) -> int:
    """Return the memory that a reused `Assigner` keeps for each row."""
    return 4 * (3 + group_shape(n_clusters, n_features)[0])


@kernel
def _look_up(occupants: np.ndarray, slots: np.ndarray, labels: np.ndarray) -> None:
    for row, slot in enumerate(slots):
        labels[row] = occupants[slot] if slot >= 0 else -1


class Assigner:
    """Keeps a block's labels and totals up to date as the centres move.

    What it remembers only saves work: a new one gives the same labels for the same centres.

    weights : (n_rows,) float64, or None
    centers : (k, n_features) float64, where the centres start
    reused : whether it will see these centres move, which makes bounds worth their memory
    """

    def __init__(
        self, packed: Packed, weights: np.ndarray | None, centers: np.ndarray, reused: bool = True
    ) -> None:
        self._packed, self._weights = packed, weights
        self._table = new_table(packed, centers, by_neighbourhood=reused)
        self._running: RunningTotals | None = None
        self._fresh, self._reused = True, reused

        n_rows, row_bytes = (
            len(packed.rows),
            packed.directions.shape[1] * packed.directions.itemsize,
        )
        strip_rows = min(max(_STRIP_BYTES // row_bytes, 256), 1024, n_rows + STRIP_STEP)
        strip_rows -= strip_rows % STRIP_STEP
        n_strips = -(-n_rows // strip_rows) if reused else 1
        self._bounds = Bounds(
            slots=np.zeros(n_rows, np.int32),
            upper=np.empty((n_strips, strip_rows), np.float32),
            lower=np.empty((n_strips, len(self._table.panels), strip_rows), np.float32),
        )
        self._scratch = Scratch.for_strip(strip_rows)

    def assign(self, centers: np.ndarray) -> "Assigner":
        """Give each row its nearest centre; exact ties go to the first."""
        update_table(self._table, self._packed, frozen(centers))
        sweep(self._packed, self._table, self._bounds, self._scratch, self._fresh)
        self._fresh = not self._reused
        return self

    def labels(self) -> np.ndarray:
        """Return (n_rows,) int32 labels, with -1 for a row that is not finite."""
        labels = np.empty_like(self._bounds.slots)
        _look_up(self._table.occupants, self._bounds.slots, labels)
        return labels

    def totals(self) -> Totals:
        if self._running is None:
            self._running = RunningTotals(self._packed, self._weights, len(self._table.slots))
        return self._running.update(self._bounds.slots, self._table.occupants)


def nearest_centers(
    rows: np.ndarray, centers: np.ndarray, frame: Frame | None = None
) -> np.ndarray:
    """Return each row's nearest centre as (n_rows,) int32, or -1 if the row is not finite."""
    frame = frame or Frame.around(centers)
    labels = np.empty(len(rows), np.int32)
    # Slices stay in the cache from packing to scoring, and must repay laying out the centres.
    step = max(_SLICE_BYTES // (rows.shape[1] * rows.itemsize), 8192)
    for start in range(0, len(rows), step):
        assigner = Assigner(pack(rows[start : start + step], frame), None, centers, reused=False)
        labels[start : start + step] = assigner.assign(centers).labels()
    return labels

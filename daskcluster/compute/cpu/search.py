"""Each row's few nearest centres, among any number of them.

Centres are scored a slab at a time, which stays in the cache while many tiles meet it. A centre is
measured in float64 only where its score, a lower bound, is under the row's bar: the distance of the
last place on its list.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from daskcluster.compute.cpu.center_table import UNDERFLOW, CenterTable, Mover, move_centers
from daskcluster.compute.cpu.packing import Packed, Packer, PackingScratch, packed_slice
from daskcluster.compute.cpu.reference_frame import ReferenceFrame, words_per_row
from daskcluster.compute.cpu.sweep import probe_tile
from daskcluster.compute.cpu.tile import BATCH, score_batch
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen, helper
from daskcluster.compute.simd.loads import aligned_zeros, padded, squared_distance
from daskcluster.compute.simd.masks import not_above
from daskcluster.compute.simd.vectors import lanes

_CACHE_BYTES = 6 * 2**20
_SLAB_BYTES = 2**18
_SLICE_BYTES = 2**20  # of rows
_NO_HINTS = np.empty((0, 0), np.int32)


def outgrows_cache(n_clusters: int, n_features: int) -> bool:
    """Tell whether a search is quicker than scoring all centres for one tile after another."""
    return 4 * n_clusters * (words_per_row(n_features) + LANES) > _CACHE_BYTES


class Nearest(NamedTuple):
    """Both are (n_rows, n), the nearest first; -1 and inf for a row that is not finite."""

    labels: np.ndarray
    squares: np.ndarray


@helper
def bar_for(packed: Packed, place: int, square: float) -> float:
    """Return the highest score that a centre at this squared distance from a row can get."""
    at = place // LANES, place % LANES
    own = np.float64(packed.lengths[at]) ** 2 + np.float64(packed.positions[at]) ** 2
    return square * packed.scale**2 * (1 + 16 * packed.margin) + 8 * packed.margin * own + UNDERFLOW


@helper
def _enter(found: Nearest, row: int, center: int, square: float) -> None:
    place = found.labels.shape[1] - 1
    while place > 0 and square < found.squares[row, place - 1]:
        found.labels[row, place] = found.labels[row, place - 1]
        found.squares[row, place] = found.squares[row, place - 1]
        place -= 1
    found.labels[row, place] = center
    found.squares[row, place] = square


@compiled
def _search_slice(
    rows: np.ndarray,
    space: Packed,
    packing: PackingScratch,
    table: CenterTable,
    slab: int,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    hints: np.ndarray,
    measured: tuple[np.ndarray, np.ndarray],
    found: Nearest,
) -> None:
    whole_rows, centers = measured
    packed = packed_slice(space, rows, space.order, len(rows), packing)
    listed, scores, bars = scratch
    bars[: len(rows)] = np.inf
    bars[len(rows) :] = -np.inf
    for row, likely in enumerate(hints):
        farthest = 0.0
        for center in likely:
            farthest = max(farthest, squared_distance(whole_rows, row, centers, center))
        bars[row] = bar_for(packed, row, farthest)
    for first in range(0, len(table.centers), slab):
        for tile in range(len(packed.tiles)):
            probe = probe_tile(packed, tile, table)
            for start in range(first, min(first + slab, len(table.centers)), BATCH):
                least = score_batch(probe, table, listed[start:], 0, scores)
                if not not_above(least, lanes(bars, tile * LANES)):
                    continue
                for center in range(start, min(start + BATCH, len(table.centers))):
                    close = not_above(lanes(scores, center - start), lanes(bars, tile * LANES))
                    row = tile * LANES
                    while close and row < len(rows):
                        if close & 1:
                            square = squared_distance(whole_rows, row, centers, center)
                            if square < found.squares[row, -1]:
                                _enter(found, row, center, square)
                                bar = bar_for(packed, row, found.squares[row, -1])
                                bars[row] = min(bar, bars[row])
                        close >>= 1
                        row += 1


class CenterSearch:
    """Centres to search, from any thread. Each process lays them out once."""

    def __init__(self, centers: np.ndarray, frame: ReferenceFrame | None = None) -> None:
        self.centers = centers
        self.frame = frame or ReferenceFrame.around(centers)

    def __reduce__(self) -> tuple[Any, ...]:
        return CenterSearch, (self.centers, self.frame)

    def __sizeof__(self) -> int:
        return self.centers.nbytes

    @cached_property
    def table(self) -> CenterTable:
        table = CenterTable.starting_at(self.centers)
        packer = Packer(self.frame)
        move_centers(table, Mover(self.centers, packer.space_for(self.centers), packer.scratch))
        return table

    def nearest(
        self,
        rows: np.ndarray,
        n: int = 1,
        hints: np.ndarray = _NO_HINTS,
        measured: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Nearest:
        """Exact ties go to the first centre.

        hints : (n_rows, n) int32, distinct centres near each row; they only save time
        measured : rows and padded centres to measure instead, which lie at least as far apart
        """
        found = Nearest(np.full((len(rows), n), -1, np.int32), np.full((len(rows), n), np.inf))
        rows = frozen(rows)
        whole_rows, centers = measured or (rows, self.table.centers)
        packer = Packer(self.frame)
        step = padded(_SLICE_BYTES // (rows.shape[1] * 4) + 1)
        space = packer.space_for(rows[:step])
        slab = padded(_SLAB_BYTES // self.table.words[0].nbytes + 1)
        listed = np.arange(len(self.table.words), dtype=np.int32)
        scratch = listed, aligned_zeros((BATCH, LANES), np.float32), np.empty(step, np.float32)
        for start in range(0, len(rows), step):
            span = slice(start, start + step)
            part = Nearest(found.labels[span], found.squares[span])
            _search_slice(
                rows[span],
                space,
                packer.scratch,
                self.table,
                slab,
                scratch,
                frozen(hints[span]),
                (frozen(whole_rows[span]), centers),
                part,
            )
        return found

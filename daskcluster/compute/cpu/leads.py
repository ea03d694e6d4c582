"""An assignment pass that scores only the centres which may have come near.

For each centre a tile keeps a lead: the least by which that centre is farther from one of its rows
than the row's upper bound. Moving centres wear the leads down, as in Elkan (2003). A pass scores
the rows' own centres, and then only those whose lead is gone.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.cpu.center_table import NONE, ROUND_DOWN, ROUND_UP, CenterTable
from daskcluster.compute.cpu.packing import Packed
from daskcluster.compute.cpu.sweep import (
    Scratch,
    find_limits,
    label_tile,
    list_all,
    probe_tile,
    rank_listed,
)
from daskcluster.compute.cpu.tile import BATCH, find_gaps, rank_batch, score_batch
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, helper
from daskcluster.compute.simd.loads import prefetch_row
from daskcluster.compute.simd.masks import exceeds, first_of_each, list_bits, not_above, where
from daskcluster.compute.simd.vectors import (
    Vector,
    absolute,
    floats,
    fma,
    gather,
    greater,
    highest,
    integers,
    lanes,
    lesser,
    put,
    square_root,
)


class Bounds(NamedTuple):
    """What a block remembers, in the units of the frame. Without leads it needs no `upper`."""

    labels: np.ndarray  # (n_tiles, 16) int32, or -1 for a row that is not finite
    upper: np.ndarray  # (n_tiles, 16) float32, on the distance to that centre
    leads: np.ndarray  # (n_bands, padded k) float32, the least over a band of tiles; or empty
    band_tiles: int


@helper
def _end_list(listed: np.ndarray, count: int, table: CenterTable) -> int:
    """Fill up the last batch with an entry that is no centre; return the new count."""
    put(listed, count, integers(len(table.shifts)))
    return (count + BATCH - 1) & -BATCH


@helper
def _list_owners(labels: np.ndarray, tile: int, table: CenterTable, scratch: Scratch) -> int:
    firsts = first_of_each(lanes(labels, tile))
    count = 0
    for lane in range(LANES):
        owner = scratch.listed[np.uintp(count)] = labels[np.uintp(tile), lane]
        scratch.leads[np.uint32(owner)] = np.inf  # so that it is not listed again
        count += firsts >> lane & 1
    return _end_list(scratch.listed, count, table)


@helper
def _list_rivals(rise: float, table: CenterTable, scratch: Scratch, count: int) -> int:
    for start in range(0, len(table.shifts), LANES):
        gone = not_above(lanes(scratch.leads, start), floats(min(rise, np.float32(NONE))))
        count = list_bits(gone, start, scratch.listed, count)
    return _end_list(scratch.listed, count, table)


@helper
def _wear_leads(before: np.ndarray, table: CenterTable, rise: float, leads: np.ndarray) -> bool:
    """Take the centres' shifts off the leads; tell whether `rise` would end any of them."""
    gone = 0
    for start in range(0, len(before), LANES):
        worn = lanes(before, start) * floats(ROUND_DOWN) - lanes(table.shifts, start)
        put(leads, start, worn)
        gone |= not_above(worn, floats(rise))
    return gone != 0


@helper
def _rise(upper: Vector, before: Vector) -> float:
    """Return the most by which an upper bound has grown; inf for one that is infinite."""
    rises = fma(absolute(upper - before), floats(ROUND_UP - 1), upper - before)
    return highest(lesser(rises, floats(np.inf)))


@helper
def _renew_leads(table: CenterTable, scratch: Scratch, count: int, top: float, rise: float) -> None:
    """Set the listed centres' leads from their gaps. `top` is the greatest upper bound."""
    leads = scratch.leads
    gaps = scratch.gaps
    for start in range(0, len(table.shifts), LANES):
        put(leads, start, lanes(leads, start) - floats(rise))
    for start in range(0, count, LANES):
        # A gap in squares is worth least to the farthest row: sqrt(top^2 + gap) - top.
        gap = lanes(gaps, start)
        tops = floats(top)
        gap = where(exceeds(floats(0), gap), floats(NONE), gap)  # it owns every row
        put(gaps, start, gap / (square_root(fma(tops, tops, gap)) + tops) * floats(ROUND_DOWN))
    for start in range(0, count, BATCH):
        for j in range(BATCH):
            leads[np.uint32(scratch.listed[np.uintp(start + j)])] = gaps[np.uintp(start + j)]


@helper
def _sweep_tile(
    packed: Packed, tile: int, table: CenterTable, bounds: Bounds, scratch: Scratch, fresh: bool
) -> None:
    """Bring one tile up to date, and leave its leads in the scratch."""
    before = lanes(bounds.upper, tile)
    if fresh:
        count = list_all(scratch.listed, table)
    else:
        upper = (before + gather(table.shifts, lanes(bounds.labels, tile))) * floats(ROUND_UP)
        rise = _rise(upper, before)
        leads = bounds.leads[tile // bounds.band_tiles]
        if not _wear_leads(leads, table, rise, scratch.leads):
            put(bounds.upper, tile, upper)
            _renew_leads(table, scratch, 0, np.float32(0), rise)
            return
        count = _list_owners(bounds.labels, tile, table, scratch)
    probe = probe_tile(packed, tile, table)
    ranking = rank_listed(probe, table, scratch, count)
    upper, limit = find_limits(packed, tile, table, ranking)
    if not fresh:
        # Distances to the rows' own centres grow far less than those centres move.
        done = count
        count = _list_rivals(_rise(upper, before), table, scratch, count)
        challenged = False
        for start in range(done, count, BATCH):
            if not_above(score_batch(probe, table, scratch.listed, start, scratch.scores), limit):
                ranking = rank_batch(ranking, scratch.listed, start, scratch.scores)
                challenged = True
        if challenged:  # neither may rise, or a batch that was passed over could contend
            new_upper, new_limit = find_limits(packed, tile, table, ranking)
            upper = lesser(new_upper, upper)
            limit = lesser(new_limit, limit)
    for start in range(0, count, BATCH):
        find_gaps(scratch.scores, start, limit, scratch.gaps)
    label_tile(packed, tile, table.centers, scratch, count, ranking, limit, bounds.labels)
    put(bounds.upper, tile, upper)
    _renew_leads(table, scratch, count, highest(upper), _rise(upper, before))


@compiled
def sweep_with_leads(
    packed: Packed, table: CenterTable, bounds: Bounds, scratch: Scratch, fresh: bool
) -> None:
    """Bring the bounds of finite rows up to date. When `fresh`, nothing is known yet."""
    for band, kept in enumerate(bounds.leads):
        prefetch_row(bounds.leads, min(band + 2, len(bounds.leads) - 1), 4096)
        first = band * bounds.band_tiles
        last = min(first + bounds.band_tiles, len(bounds.labels)) - 1
        for tile in range(first, last + 1):
            _sweep_tile(packed, tile, table, bounds, scratch, fresh)
            for start in range(0, len(kept), LANES):
                leads = lanes(scratch.leads, start)
                leads = greater(leads, floats(-np.inf))  # for NaN
                if tile > first:
                    leads = lesser(leads, lanes(scratch.band_leads, start))
                put(kept if tile == last else scratch.band_leads, start, leads)

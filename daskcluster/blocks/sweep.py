"""One assignment pass over a block: prune by leads, screen in tiles, settle in float64.

A row's best score gives an upper bound on its distance, and so a limit. Every centre whose score is
within that limit contends, and a row with several contenders is settled by direct differences. So
the labels are those of plain float64 arithmetic, whatever was pruned and on any CPU.

For each centre a tile keeps a lead: the least by which that centre is farther from one of its rows
than the row's upper bound. Moving centres wear the leads down, as in Elkan (2003). A pass scores
the rows' own centres, and then only those whose lead is gone.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.blocks.center_table import FAR, NONE, ROUND_DOWN, ROUND_UP, UNDERFLOW, CenterTable
from daskcluster.blocks.emit import LANES
from daskcluster.blocks.jit import helper, kernel
from daskcluster.blocks.masks import exceeds, first_of_each, list_bits, not_above, where
from daskcluster.blocks.packing import NORM, Packed, row_at
from daskcluster.blocks.rows import aligned_zeros, padded, prefetch_row, squared_distance
from daskcluster.blocks.tile import (
    BATCH,
    Probe,
    find_gaps,
    is_paired,
    rank_batch,
    score_batch,
)
from daskcluster.blocks.vectors import (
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

Ranking = tuple[Vector, Vector, Vector]  # each row's best score, its second best, and best centre


class Bounds(NamedTuple):
    """What a block remembers, in the units of the frame. Without leads it needs no `upper`."""

    labels: np.ndarray  # (n_tiles, 16) int32, or -1 for a row that is not finite
    upper: np.ndarray  # (n_tiles, 16) float32, on the distance to that centre
    leads: np.ndarray  # (n_bands, padded k) float32, the least over a band of tiles; or empty
    band_tiles: int


class Scratch(NamedTuple):
    """Working space for one tile."""

    listed: np.ndarray  # int32, the centres to score
    scores: np.ndarray  # (n, 16) float32, for each listed centre
    gaps: np.ndarray  # float32, for each listed centre: the least by which it fails to contend
    leads: np.ndarray  # float32, for each centre
    band_leads: np.ndarray
    exact: np.ndarray  # (16,) float64

    @classmethod
    def for_centers(cls, n_clusters: int) -> "Scratch":
        size = padded(n_clusters) + 2 * LANES
        memory = aligned_zeros((LANES + 4, size), np.float32)
        listed, scores = memory[0].view(np.int32), memory[4:].reshape(size, LANES)
        return cls(listed, scores, memory[1], memory[2], memory[3], np.empty(LANES))


@helper
def _probe(packed: Packed, tile: int, table: CenterTable) -> Probe:
    lengths, positions = lanes(packed.lengths, tile), lanes(packed.positions, tile)
    own = (
        lengths + positions * positions / lengths if is_paired(packed.tiles) else lengths * lengths
    )
    half_slack = integers(np.int32(packed.slack + table.slack[0]) >> 1)
    return Probe(packed.tiles, tile, lengths, positions, own, half_slack)


@helper
def _rank(probe: Probe, table: CenterTable, scratch: Scratch, count: int) -> Ranking:
    ranking = floats(np.inf), floats(np.inf), integers(0)
    # Ranking a batch late gives the CPU other work while it waits for the next one's products.
    lag = BATCH if is_paired(probe.tiles) else 0
    for start in range(0, count + lag, BATCH):
        if lag == 0 or start < count:
            score_batch(probe, table, scratch.listed, start, scratch.scores)
        if lag == 0 or start > 0:
            ranking = rank_batch(ranking, scratch.listed, start - lag, scratch.scores)
    return ranking


@helper
def _limits(
    packed: Packed, tile: int, table: CenterTable, ranking: Ranking, longest: float = np.inf
) -> tuple[Vector, Vector]:
    """Return each row's upper bound, and the highest score that contends.

    Given the length of the `longest` centre, they are looser but quicker.
    """
    lengths, positions = lanes(packed.lengths, tile), lanes(packed.positions, tile)
    best = ranking[0] + floats(2 * UNDERFLOW)
    if is_paired(packed.tiles):
        # The slack lowered this score, and rounding may have lowered it as much again.
        error = lengths * floats((packed.slack + table.slack[0]) * (4 / NORM**2))
        winners = floats(longest) if longest < np.inf else gather(table.lengths, ranking[2])
        best = fma(error, winners, best)
    # The best centre is no longer than the row plus their distance, which bounds its rounding.
    rounding = (lengths * lengths + positions * positions) * floats(packed.margin)
    square = fma(rounding, floats(5), best) * floats(1 + 8 * packed.margin)
    square = where(exceeds(floats(0.8 * FAR), square), square, floats(np.inf))
    limit = fma(square, floats(12 * packed.margin), fma(rounding, floats(6), best))
    return square_root(square), limit


@helper
def _label(
    packed: Packed,
    tile: int,
    centers: np.ndarray,
    scratch: Scratch,
    count: int,
    ranking: Ranking,
    limit: Vector,
    labels: np.ndarray,
) -> None:
    """Take the best centres, but settle close calls by direct differences; ties go to the first."""
    put(labels, tile, ranking[2])
    close, exact = not_above(ranking[1], limit), scratch.exact
    if not close:
        return
    for lane in range(LANES):
        if close >> lane & 1:
            labels[tile, lane], exact[lane] = -1, np.inf
            prefetch_row(packed.rows, row_at(packed, tile * LANES + lane), 2048)
    for j in range(count):
        center, contested = scratch.listed[j], not_above(lanes(scratch.scores, j), limit) & close
        if not contested or center >= len(centers):
            continue
        scratch.gaps[j] = np.nan  # it has no lead
        for lane in range(LANES):
            if contested >> lane & 1:
                row = row_at(packed, tile * LANES + lane)
                square = squared_distance(packed.rows, row, centers, center)
                if square < exact[lane] or (square == exact[lane] and center < labels[tile, lane]):
                    labels[tile, lane], exact[lane] = center, square
                elif np.isnan(square):
                    close ^= 1 << lane


@helper
def _end_list(listed: np.ndarray, count: int, table: CenterTable) -> int:
    """Fill up the last batch with an entry that is no centre; return the new count."""
    put(listed, count, integers(len(table.shifts)))
    return (count + BATCH - 1) & -BATCH


@helper
def _list_all(listed: np.ndarray, table: CenterTable) -> int:
    for center in range(len(table.shifts)):
        listed[center] = center
    return len(table.shifts)


@helper
def _list_owners(labels: np.ndarray, tile: int, table: CenterTable, scratch: Scratch) -> int:
    firsts, count = first_of_each(lanes(labels, tile)), 0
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
    leads, gaps = scratch.leads, scratch.gaps
    for start in range(0, len(table.shifts), LANES):
        put(leads, start, lanes(leads, start) - floats(rise))
    for start in range(0, count, LANES):
        # A gap in squares is worth least to the farthest row: sqrt(top^2 + gap) - top.
        gap, tops = lanes(gaps, start), floats(top)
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
        count = _list_all(scratch.listed, table)
    else:
        upper = (before + gather(table.shifts, lanes(bounds.labels, tile))) * floats(ROUND_UP)
        rise, leads = _rise(upper, before), bounds.leads[tile // bounds.band_tiles]
        if not _wear_leads(leads, table, rise, scratch.leads):
            put(bounds.upper, tile, upper)
            _renew_leads(table, scratch, 0, np.float32(0), rise)
            return
        count = _list_owners(bounds.labels, tile, table, scratch)
    probe = _probe(packed, tile, table)
    ranking = _rank(probe, table, scratch, count)
    upper, limit = _limits(packed, tile, table, ranking)
    if not fresh:
        # Distances to the rows' own centres grow far less than those centres move.
        done, count = count, _list_rivals(_rise(upper, before), table, scratch, count)
        challenged = False
        for start in range(done, count, BATCH):
            if not_above(score_batch(probe, table, scratch.listed, start, scratch.scores), limit):
                ranking = rank_batch(ranking, scratch.listed, start, scratch.scores)
                challenged = True
        if challenged:  # neither may rise, or a batch that was passed over could contend
            new_upper, new_limit = _limits(packed, tile, table, ranking)
            upper, limit = lesser(new_upper, upper), lesser(new_limit, limit)
    for start in range(0, count, BATCH):
        find_gaps(scratch.scores, start, limit, scratch.gaps)
    _label(packed, tile, table.centers, scratch, count, ranking, limit, bounds.labels)
    put(bounds.upper, tile, upper)
    _renew_leads(table, scratch, count, highest(upper), _rise(upper, before))


@kernel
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


@kernel
def sweep(packed: Packed, table: CenterTable, labels: np.ndarray, scratch: Scratch) -> None:
    """Set (n_tiles, 16) `labels` by scoring every centre."""
    _list_all(scratch.listed, table)
    count, longest = len(table.centers), np.float32(0)
    for length in table.lengths:
        longest = max(longest, length)
    for tile in range(len(labels)):
        ranking = _rank(_probe(packed, tile, table), table, scratch, count)
        put(labels, tile, ranking[2])
        if not_above(ranking[1], _limits(packed, tile, table, ranking, longest)[1]):
            limit = _limits(packed, tile, table, ranking)[1]
            _label(packed, tile, table.centers, scratch, count, ranking, limit, labels)

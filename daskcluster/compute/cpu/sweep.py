"""One assignment pass over a block: screen in tiles, and settle close calls in float64.

A row's best score gives an upper bound on its distance, and so a limit. Every centre whose score is
within that limit contends, and a row with several contenders is settled by direct differences. So
the labels are those of plain float64 arithmetic, whatever was pruned and on any CPU.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.cpu.center_table import FAR, UNDERFLOW, CenterTable
from daskcluster.compute.cpu.packing import NORM, Packed, row_at
from daskcluster.compute.cpu.tile import BATCH, Probe, is_paired, rank_batch, score_batch
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import helper
from daskcluster.compute.simd.loads import aligned_zeros, padded, prefetch_row, squared_distance
from daskcluster.compute.simd.masks import exceeds, not_above, where
from daskcluster.compute.simd.vectors import (
    Vector,
    floats,
    fma,
    gather,
    integers,
    lanes,
    put,
    square_root,
)

Ranking = tuple[Vector, Vector, Vector]  # each row's best score, its second best, and best centre


class Scratch(NamedTuple):
    """Working space for one tile."""

    listed: np.ndarray  # int32, the centres to score
    scores: np.ndarray  # (n, 16) float32, for each listed centre
    gaps: np.ndarray  # float32, for each listed centre: the least by which it fails to contend
    leads: np.ndarray  # float32, for each centre
    band_leads: np.ndarray
    exact: np.ndarray  # (16,) float64

    @classmethod
    def for_centers(cls, n_clusters: int) -> Scratch:
        size = padded(n_clusters) + 2 * LANES
        memory = aligned_zeros((LANES + 4, size), np.float32)
        listed = memory[0].view(np.int32)
        scores = memory[4:].reshape(size, LANES)
        return cls(listed, scores, memory[1], memory[2], memory[3], np.empty(LANES))


@helper
def probe_tile(packed: Packed, tile: int, table: CenterTable) -> Probe:
    lengths = lanes(packed.lengths, tile)
    positions = lanes(packed.positions, tile)
    own = (
        lengths + positions * positions / lengths if is_paired(packed.tiles) else lengths * lengths
    )
    half_slack = integers(np.int32(packed.slack + table.slack[0]) >> 1)
    return Probe(packed.tiles, tile, lengths, positions, own, half_slack)


@helper
def rank_listed(probe: Probe, table: CenterTable, scratch: Scratch, count: int) -> Ranking:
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
def find_limits(
    packed: Packed, tile: int, table: CenterTable, ranking: Ranking, longest: float = np.inf
) -> tuple[Vector, Vector]:
    """Return each row's upper bound, and the highest score that contends.

    Given the length of the `longest` centre, they are looser but quicker.
    """
    lengths = lanes(packed.lengths, tile)
    positions = lanes(packed.positions, tile)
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
def label_tile(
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
    close = not_above(ranking[1], limit)
    exact = scratch.exact
    if not close:
        return
    for lane in range(LANES):
        if close >> lane & 1:
            labels[tile, lane] = -1
            exact[lane] = np.inf
            prefetch_row(packed.rows, row_at(packed, tile * LANES + lane), 2048)
    for j in range(count):
        center = scratch.listed[j]
        contested = not_above(lanes(scratch.scores, j), limit) & close
        if not contested or center >= len(centers):
            continue
        scratch.gaps[j] = np.nan  # it has no lead
        for lane in range(LANES):
            if contested >> lane & 1:
                row = row_at(packed, tile * LANES + lane)
                square = squared_distance(packed.rows, row, centers, center)
                if square < exact[lane] or (square == exact[lane] and center < labels[tile, lane]):
                    labels[tile, lane] = center
                    exact[lane] = square
                elif np.isnan(square):
                    close ^= 1 << lane


@helper
def list_all(listed: np.ndarray, table: CenterTable) -> int:
    for center in range(len(table.shifts)):
        listed[center] = center
    return len(table.shifts)


@helper
def sweep(packed: Packed, table: CenterTable, labels: np.ndarray, scratch: Scratch) -> None:
    """Set (n_tiles, 16) `labels` by scoring every centre."""
    list_all(scratch.listed, table)
    count = len(table.centers)
    longest = np.float32(0)
    for length in table.lengths:
        longest = max(longest, length)
    for tile in range(len(labels)):
        ranking = rank_listed(probe_tile(packed, tile, table), table, scratch, count)
        put(labels, tile, ranking[2])
        if not_above(ranking[1], find_limits(packed, tile, table, ranking, longest)[1]):
            limit = find_limits(packed, tile, table, ranking)[1]
            label_tile(packed, tile, table.centers, scratch, count, ranking, limit, labels)

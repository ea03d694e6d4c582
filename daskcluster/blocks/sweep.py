"""One assignment pass over a block: prune by bounds, screen in the tile, settle in float64.

A row keeps an upper bound on the distance to its own centre and, for each group of centres, a
lower bound on the distance to the others (Hamerly 2010; Ding et al. 2015). The tile renews the
bounds that overlap. A label is accepted only when every lower bound exceeds the upper one, and
any other row is settled by direct differences. So the labels are those of plain float64
arithmetic, whatever was pruned and on any CPU.

Rows go in strips that fit the CPU's cache. Loops over a whole strip have no branches, so that
they vectorise; that is cheaper than visiting only the rows concerned.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.blocks.center_table import ROUND_DOWN, ROUND_UP, UNDERFLOW, CenterTable
from daskcluster.blocks.jit import helper, kernel
from daskcluster.blocks.packing import NORM, Packed
from daskcluster.blocks.tile import LOOKAHEAD, MARGIN, TILE_ROWS, Tile, rank_tile, screen_tile
from daskcluster.blocks.vectors import (
    LANES,
    lanes_not_above,
    list_bits,
    lowest_bit,
    prefetch_row,
    select,
    squared_distance,
)

STRIP_STEP = 64  # a strip's length is a multiple of this
_UNRANKED = np.iinfo(np.int64).max


class Bounds(NamedTuple):
    """What each row remembers, in the units of the frame."""

    slots: np.ndarray  # (n_rows,) int32, the slot of its centre, or -1 if it is not finite
    upper: np.ndarray  # (n_strips, strip rows) float32
    lower: np.ndarray  # (n_strips, n_groups, strip rows) float32


class Scratch(NamedTuple):
    """Working space for one strip."""

    picks: np.ndarray  # intp
    leaders: np.ndarray  # int64: the best key, then the second-best of its group, then the group
    ranks: np.ndarray  # int64: the same for each pick of one group
    keys: np.ndarray  # (2, n) int32
    floors: np.ndarray  # float32
    least: np.ndarray  # float32: each row's least lower bound
    exact: np.ndarray  # float64

    @classmethod
    def for_strip(cls, strip_rows: int) -> "Scratch":
        size = strip_rows + LOOKAHEAD
        picks, leaders, ranks = np.zeros((3, size), np.int64)
        floors, least = np.zeros((2, size), np.float32)
        keys, exact = np.zeros((2, size), np.int32), np.empty(size)
        return cls(picks, leaders, ranks, keys, floors, least, exact)


@helper
def _pick_open(lower: np.ndarray, upper: np.ndarray, picks: np.ndarray) -> int:
    """List the rows whose bounds overlap, and fill up the last tile with the first of them."""
    count = 0
    for start in range(0, len(upper), STRIP_STEP):
        bits = 0
        for part in range(0, STRIP_STEP, LANES):
            bits |= lanes_not_above(lower, upper, start + part) << part
        count = list_bits(bits, start, picks, count)
    for spare in range(TILE_ROWS):
        picks[np.uintp(count + spare)] = picks[0]
    return count


@helper
def _floor(key: int, place_mask: int) -> float:
    """Return the lower bound on a distance that a key stands for."""
    return np.sqrt(np.int32(key & ~place_mask).view(np.float32)) * ROUND_DOWN


@helper
def _reset(n_rows: int, upper: np.ndarray, lower: np.ndarray, least: np.ndarray) -> None:
    """Open every bound of a strip's rows, and close those of the padding after them."""
    for i in range(len(upper)):
        upper[i] = 0
        least[i] = 0 if i < n_rows else np.inf
    for group in range(len(lower)):
        for i in range(len(upper)):
            lower[group, i] = least[i]


@helper
def _loosen(
    slots: np.ndarray, upper: np.ndarray, lower: np.ndarray, least: np.ndarray, table: CenterTable
) -> None:
    """Widen a strip's bounds by the centres' shifts."""
    for i in range(len(slots)):
        upper[i] = (upper[i] + table.shifts[np.uint32(slots[i])]) * ROUND_UP
    for i in range(len(upper)):
        least[i] = np.inf
    for group in range(len(lower)):
        shift = table.group_shifts[group]
        for i in range(len(slots)):
            bound = lower[group, i] = lower[group, i] * ROUND_DOWN - shift
            least[i] = select(bound < least[i], bound, least[i])


@helper
def _rank_group(
    tile: Tile, n_picks: int, group: int, lower: np.ndarray, place_mask: int, scratch: Scratch
) -> None:
    """Renew the picks' bounds on one group, and let its best centre challenge their leaders."""
    picks, leaders, ranks, keys, floors, _, _ = scratch
    for start in range(0, n_picks, TILE_ROWS):
        rank_tile(tile, start, place_mask, keys)
    for pick in range(n_picks):
        best, second = keys[0, pick], keys[1, pick]
        best = best if best > 0 else np.int32(best & place_mask)  # a negative score counts as 0
        floors[pick] = _floor(best, place_mask)
        ranks[pick] = np.int64(best) << 32 | max(second, np.int32(0)) & ~place_mask | group
    for pick in range(n_picks):
        i = np.uintp(picks[pick])
        lower[i] = floors[pick]
        leaders[i] = min(leaders[i], ranks[pick])


@helper
def _adopt_leaders(
    slots: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    strip: Packed,
    table: CenterTable,
    scratch: Scratch,
) -> None:
    """Give each ranked row its leader, with that centre's upper bound."""
    leaders, seconds, least = scratch.leaders, scratch.floors, scratch.least
    groups, center_lengths = scratch.keys[0], scratch.keys[1].view(np.float32)
    bits = np.int32(table.place_bits)
    mask = np.int32((1 << bits) - 1)
    for i in range(len(slots)):
        ranked = leaders[i] != _UNRANKED
        group = np.int32(leaders[i] & mask)
        slot = np.int32(group << bits | leaders[i] >> 32 & mask)
        slots[i], groups[i] = select(ranked, slot, slots[i]), select(ranked, group, -1)
        seconds[i] = _floor(leaders[i], mask)
    for i in range(len(slots)):
        center_lengths[i] = table.lengths[np.uint32(slots[i])]

    # A score is low by at most twice what was taken off it, and its key by the place bits.
    cross, margin = np.float32(4 * strip.slack / NORM**2), np.float32(4 * MARGIN)
    truncation = np.float32(1 + (mask + 64) * 2.0**-22)
    for i in range(len(slots)):
        error = cross * strip.lengths[i] * center_lengths[i] + np.float32(2 * UNDERFLOW)
        error += margin * strip.positions[i] * strip.positions[i]
        score = np.int32(leaders[i] >> 32 & ~mask).view(np.float32)
        upper[i] = select(groups[i] >= 0, np.sqrt((score + error) * truncation), upper[i])
        least[i] = np.inf
    for other in range(len(lower)):
        for i in range(len(slots)):
            bound = lower[other, i] = select(groups[i] == other, seconds[i], lower[other, i])
            least[i] = select(bound < least[i], bound, least[i])


@helper
def _settle(
    strip: Packed,
    slots: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    table: CenterTable,
    scratch: Scratch,
) -> None:
    """Decide close calls by direct differences. Exact ties go to the first centre."""
    picks, exact, masks = scratch.picks, scratch.exact, scratch.keys[0]
    n_close = _pick_open(scratch.least, upper, picks)
    if n_close == 0:
        return
    for position, i in enumerate(picks[:n_close]):
        prefetch_row(strip.rows, picks[position + 2], 4096)
        if strip.lengths[i] < np.inf:
            exact[i] = squared_distance(strip.rows, i, table.centers, table.occupants[slots[i]])
            upper[i] = np.sqrt(exact[i]) * strip.scale * ROUND_UP
        else:  # its scores mean nothing, and an infinite bound keeps every group open
            exact[i], upper[i], slots[i] = np.inf, np.inf, -1

    for group in range(len(lower)):
        n_picks = _pick_open(lower[group], upper, picks)
        tile = _tile(strip, picks, table, group)
        for start in range(0, n_picks, TILE_ROWS):
            for panel in range(len(tile.panels)):
                screen_tile(tile, start, panel, upper, masks)
                for pick in range(min(TILE_ROWS, n_picks - start)):
                    i, bits = picks[start + pick], np.int64(masks[pick])
                    while bits and i < len(slots):
                        slot = (group << table.place_bits) + panel * LANES + lowest_bit(bits)
                        bits &= bits - 1
                        _contest(strip.rows, i, slot, slots, lower, exact, table)


@helper
def _contest(
    rows: np.ndarray,
    i: int,
    slot: int,
    slots: np.ndarray,
    lower: np.ndarray,
    exact: np.ndarray,
    table: CenterTable,
) -> None:
    """Move row `i` to the centre in `slot` if that is nearer than its own."""
    center, held = table.occupants[slot], slots[i]
    if center < 0 or slot == held:
        return
    distance = squared_distance(rows, i, table.centers, center)
    tied = distance == exact[i] and held >= 0 and center < table.occupants[held]
    if distance < exact[i] or tied:
        if held >= 0:
            lower[held >> table.place_bits, i] = 0  # that bound left the loser out
        slots[i], exact[i] = slot, distance


@helper
def _tile(strip: Packed, picks: np.ndarray, table: CenterTable, group: int) -> Tile:
    panels, terms = table.panels[group], table.terms[group]
    return Tile(strip.directions, strip.lengths, strip.positions, picks, panels, terms, strip.slack)


@kernel
def sweep(
    packed: Packed, table: CenterTable, bounds: Bounds, scratch: Scratch, fresh: bool
) -> None:
    """Bring `bounds.slots` up to date with the table's centres.

    When `fresh`, nothing is known yet, and the bounds may be a single strip that is reused. Only
    then may rows be other than finite.
    """
    rows, directions, lengths, positions, basis, scale, slack = packed
    picks, least = scratch.picks, scratch.least
    strip_rows, place_mask = bounds.upper.shape[1], np.int32((1 << table.place_bits) - 1)
    for start in range(0, len(rows), strip_rows):
        span = slice(start, start + strip_rows)
        strip = Packed(
            rows[span], directions[span], lengths[span], positions[span], basis, scale, slack
        )
        kept = start // strip_rows % len(bounds.upper)
        slots, upper, lower = bounds.slots[span], bounds.upper[kept], bounds.lower[kept]
        if fresh:
            _reset(len(slots), upper, lower, least)
        else:
            _loosen(slots, upper, lower, least, table)
        n_picks = _pick_open(least, upper, picks)
        if n_picks == 0:
            continue

        if not fresh and len(lower) > 1:
            for i in picks[:n_picks]:  # ranking its own group is what renews a row's upper bound
                lower[np.uint32(slots[i]) >> table.place_bits, np.uintp(i)] = 0
        for i in range(len(slots)):
            scratch.leaders[i] = _UNRANKED
        for group in range(len(lower)):
            if len(lower) > 1:
                n_picks = _pick_open(lower[group], upper, picks)
            tile = _tile(strip, picks, table, group)
            _rank_group(tile, n_picks, group, lower[group], place_mask, scratch)
        _adopt_leaders(slots, upper, lower, strip, table, scratch)
        _settle(strip, slots, upper, lower, table, scratch)

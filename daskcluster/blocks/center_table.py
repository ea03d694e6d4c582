"""Centres laid out for the tile: in panels of 16, and panels in groups of neighbours."""

from typing import NamedTuple

import numpy as np

from daskcluster.blocks.jit import kernel
from daskcluster.blocks.packing import LONGEST_ROW, NORM, ORIGIN, SHORTEST, Packed, pack_like
from daskcluster.blocks.tile import MARGIN
from daskcluster.blocks.vectors import (
    LANES,
    aligned_zeros,
    load_ragged,
    pad_columns,
    padded,
    squared_distance,
    store,
)

ROUND_UP = np.float32(1 + MARGIN)
ROUND_DOWN = np.float32(1 - MARGIN)
UNDERFLOW = 4 * SHORTEST**2  # more than a score gains when short lengths are raised
_LONGEST_CENTER = 10 * LONGEST_ROW
_FAR_SCORE = LONGEST_ROW**2  # far under the squared distance from a row to any longer centre
_EMPTY_SCORE = 1e37


class CenterTable(NamedTuple):
    """A centre's slot is `group << place_bits | its place in the group`."""

    place_bits: int
    slots: np.ndarray  # (k,) the slot of each centre
    occupants: np.ndarray  # (n_slots,) int32, the centre in each slot, or -1
    centers: np.ndarray  # (k, padded features) float64, in the data's units
    panels: np.ndarray  # (n_groups, n_panels, n_words, 16 words), see `Tile`
    terms: np.ndarray  # (n_groups, n_panels, 3, 16) float32, see `Tile`
    lengths: np.ndarray  # (n_slots,) float32, in the frame
    shifts: np.ndarray  # (n_slots,) float32, how far each centre moved last, in the frame
    group_shifts: np.ndarray  # (n_groups,) float32, the largest shift in each group


def group_shape(n_clusters: int, n_features: int) -> tuple[int, int]:
    """Return how many groups the centres form, and the panels in each."""
    n_panels = padded(n_clusters) // LANES
    # A group must be worth its bookkeeping, and its bounds small beside the rows.
    most_groups = min(max(16, n_features // 2), 256)
    panels_each = max(4 if n_features < 128 else 2, -(-n_panels // most_groups))
    n_groups = -(-n_panels // panels_each)
    return n_groups, -(-n_panels // n_groups)


def _order_by_neighbourhood(points: np.ndarray, width: int) -> np.ndarray:
    """Order points so that each run of `width` lies close together, by repeated halving."""
    if len(points) <= width:
        return np.arange(len(points))
    points = points - points.mean(axis=0)
    n_left = -(-len(points) // width) // 2 * width
    direction = points[np.einsum("ij,ij->i", points, points).argmax()]
    for _ in range(3):
        order = np.argsort(np.einsum("ij,j->i", points, direction))
        left, right = order[:n_left], order[n_left:]
        direction = points[right].mean(axis=0) - points[left].mean(axis=0)
    return np.concatenate([s[_order_by_neighbourhood(points[s], width)] for s in (left, right)])


def new_table(packed: Packed, centers: np.ndarray, by_neighbourhood: bool) -> CenterTable:
    """Make room for these centres. Only pruning needs groups of neighbours."""
    n_clusters, n_features = centers.shape
    n_groups, n_panels = group_shape(n_clusters, n_features)
    width = n_panels * LANES
    place_bits = (max(width, n_groups) - 1).bit_length()  # `sweep` keeps a group in them too
    position = np.arange(n_clusters)
    if by_neighbourhood and n_groups > 1:
        framed = np.clip((centers - packed.basis[ORIGIN, :n_features]) * packed.scale, -1e9, 1e9)
        position = np.argsort(_order_by_neighbourhood(framed.astype(np.float32), width))
    slots = position // width << place_bits | position % width
    occupants = np.full(n_groups << place_bits, -1, np.int32)
    occupants[slots] = np.arange(n_clusters)

    dtype = packed.directions.dtype
    per_word = 4 // dtype.itemsize
    n_words = packed.directions.shape[1] // per_word
    terms = aligned_zeros((n_groups, n_panels, 3, LANES), np.float32)
    terms[:, :, 0] = _EMPTY_SCORE
    return CenterTable(
        place_bits=place_bits,
        slots=slots,
        occupants=occupants,
        centers=pad_columns(centers),
        panels=aligned_zeros((n_groups, n_panels, n_words, LANES * per_word), dtype.type),
        terms=terms,
        lengths=np.full(len(occupants), np.inf, np.float32),
        shifts=np.zeros(len(occupants), np.float32),
        group_shifts=np.zeros(n_groups, np.float32),
    )


def update_table(table: CenterTable, packed: Packed, centers: np.ndarray) -> None:
    """Replace the table's centres, noting how far each has moved."""
    new = pack_like(centers, packed, _LONGEST_CENTER)
    _lay_out(table, new, new.directions.view(np.int32), table.panels.view(np.int32))


@kernel
def _lay_out(table: CenterTable, new: Packed, words: np.ndarray, panel_words: np.ndarray) -> None:
    place_bits, _, occupants, centers, _, terms, lengths, shifts, group_shifts = table
    for group in range(len(group_shifts)):
        group_shifts[group] = 0
    for slot, center in enumerate(occupants):
        if center < 0:
            continue
        group, place = slot >> place_bits, slot & ((1 << place_bits) - 1)
        panel, lane = place // LANES, place % LANES
        shift = np.sqrt(squared_distance(new.rows, center, centers, center))
        shifts[slot] = shift * new.scale * ROUND_UP
        group_shifts[group] = max(group_shifts[group], shifts[slot])
        for column in range(0, new.rows.shape[1], LANES):
            store(centers, center, column, load_ragged(new.rows, center, column))

        for word in range(words.shape[1]):
            panel_words[group, panel, word, lane] = words[center, word]
        length = lengths[slot] = new.lengths[center]
        near, position = length < np.inf, new.positions[center]
        square = np.float64(length) ** 2 - MARGIN * np.float64(position) ** 2 - UNDERFLOW
        terms[group, panel, 0, lane] = square if near else _FAR_SCORE
        terms[group, panel, 1, lane] = -2 * length / NORM**2 if near else 0
        terms[group, panel, 2, lane] = position if near else 0

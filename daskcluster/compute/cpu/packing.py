"""Narrow copies of rows, in tiles, from which distances can be bounded quickly.

A row is moved into the frame in float64. With few features it is then rounded to float32. With
more, x86 multiplies 16-bit integers at twice the rate from half the memory. For that a row is split
three ways: its position along the data's main axis, and the length and direction of the rest. The
direction is stretched to a fixed norm and rounded, so that a dot product has a known greatest
error, the slack. Its effect grows with the lengths, which is why the main axis is taken out.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from daskcluster.compute.cpu.reference_frame import (
    ReferenceFrame,
    pairs_serve,
    word_type,
    words_per_row,
)
from daskcluster.compute.cpu.tile import transpose_words
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import chosen_by_types, compiled, frozen, helper
from daskcluster.compute.simd.loads import (
    aligned_zeros,
    load,
    load_ragged,
    pad_columns,
    padded,
    prefetch_row,
    store,
)
from daskcluster.compute.simd.masks import exceeds, where
from daskcluster.compute.simd.vectors import ROUNDER, broadcast, fma, greater, square_root, total

NORM = 32_000.0  # a direction's coordinates fit int16, and its dot products int32
SHORTEST = 1e-10  # shorter lengths are raised to this, which keeps scores clear of underflow
LONGEST_ROW = 1e14  # longer rows could overflow a score, so their length counts as infinite
ORIGIN, AXIS = range(2)
_WORTH_MEASURING = 64  # with fewer features, some row is rounded nearly as badly as can be
_ROUNDING = 2.0**-24
_AS_GIVEN = np.empty(0, np.int32)


class Packed(NamedTuple):
    """Rows with their narrow copy. Copies of the last row fill up the last tile."""

    rows: np.ndarray  # (n_rows, n_features) float32 or float64, as given
    order: np.ndarray  # (n_rows,) int32, the row in each place; or empty, for the given order
    tiles: np.ndarray  # (n_tiles, n_words, 16) float32, or int32 that each hold two int16
    lengths: np.ndarray  # (n_tiles, 16) float32 in the frame; inf for a row too long, or NaN
    positions: np.ndarray  # (n_tiles, 16) float32 in the frame
    basis: np.ndarray  # (2, padded features) float64: the frame's ORIGIN and AXIS
    scale: float
    slack: float  # the most by which their rounding to int16 can change a dot product
    margin: float  # the most by which float32 steps can change a score, over |x|^2 + |c|^2


class PackingScratch(NamedTuple):
    sums: np.ndarray  # (2, 16) float64
    words: np.ndarray  # a tile, row by row


@helper
def row_at(packed: Packed, place: int) -> int:
    place = min(place, len(packed.rows) - 1)
    return packed.order[np.uintp(place)] if len(packed.order) else place


def _fill_floats(packed: Packed, longest: float, scratch: PackingScratch) -> float:
    rows, order, tiles, lengths, _, basis, scale, _, _ = packed
    for tile in range(len(tiles)):
        words = tiles[tile]
        for lane in range(LANES):
            row = np.uintp(row_at(packed, tile * LANES + lane))
            if len(order):
                prefetch_row(rows, row_at(packed, (tile + 2) * LANES + lane), 512)
            for feature in range(len(words)):
                words[feature, lane] = (rows[row, feature] - basis[ORIGIN, feature]) * scale
    for tile in range(len(tiles)):
        squares = broadcast(0.0)
        for feature in range(tiles.shape[1]):
            squares = squares + load(tiles[tile], feature, 0) * load(tiles[tile], feature, 0)
        tame = exceeds(broadcast(longest**2), squares)
        store(lengths, tile, 0, where(tame, square_root(squares), broadcast(np.inf)))
    return 0.0


@helper
def _split_rows(packed: Packed, tile: int, longest: float, sums: np.ndarray) -> None:
    """Set a tile's lengths and positions; leave in `sums` its stretches and exact positions."""
    rows, order, _, lengths, positions, basis, scale, _, _ = packed
    for lane in range(LANES):
        row = row_at(packed, tile * LANES + lane)
        if len(order):
            prefetch_row(rows, row_at(packed, (tile + 1) * LANES + lane), 512)
        squares = products = broadcast(0.0)
        for column in range(0, rows.shape[1], LANES):
            offset = load_ragged(rows, row, column) - load(basis, ORIGIN, column)
            squares = fma(offset, offset, squares)
            products = fma(offset, load(basis, AXIS, column), products)
        sums[0, lane] = total(squares)
        sums[1, lane] = total(products)
    squares = load(sums, 0, 0)
    along = load(sums, 1, 0)
    unit = broadcast(scale)
    rest = square_root(greater(squares - along * along, broadcast(1e-8) * squares)) * unit
    tame = exceeds(broadcast(longest**2), squares * unit * unit)
    store(lengths, tile, 0, where(tame, greater(rest, broadcast(SHORTEST)), broadcast(np.inf)))
    store(positions, tile, 0, along * unit)
    store(sums, 0, 0, broadcast(NORM * scale) / load(lengths, tile, 0))


@helper
def _round_directions(
    packed: Packed, tile: int, sums: np.ndarray, halves: np.ndarray, measured: np.bool_
) -> float:
    """Set a row of `halves` for each lane; return the greatest squared length of their errors."""
    rows = packed.rows
    basis = packed.basis
    worst = 0.0 if measured else rows.shape[1] / 4
    for lane in range(LANES):
        row = row_at(packed, tile * LANES + lane)
        errors = broadcast(0.0)
        stretch = broadcast(sums[0, lane])
        position = broadcast(-sums[1, lane])
        for column in range(0, rows.shape[1], LANES):
            offset = load_ragged(rows, row, column) - load(basis, ORIGIN, column)
            value = fma(position, load(basis, AXIS, column), offset) * stretch
            store(halves, lane, column, value)
            if measured:
                error = value + broadcast(ROUNDER) - broadcast(ROUNDER) - value
                errors = fma(error, error, errors)
        if measured and total(errors) > worst:
            worst = total(errors)
    return worst


def _fill_pairs(packed: Packed, longest: float, scratch: PackingScratch) -> float:
    sums, words = scratch
    worst = 0.0
    halves = words.view(np.int16)
    n_features = packed.rows.shape[1]
    for tile in range(len(packed.tiles) + 1):
        if tile < len(packed.tiles):
            _split_rows(packed, tile, longest, sums)
        if tile > 0:  # a step late, when the CPU has finished storing them
            for first in range(0, packed.tiles.shape[1], LANES):
                transpose_words(words, first, packed.tiles[tile - 1])
        # As NumPy's booleans, these constants need one compilation rather than two.
        if tile < len(packed.tiles) and n_features < _WORTH_MEASURING:
            worst = _round_directions(packed, tile, sums, halves, np.bool_(False))
        elif tile < len(packed.tiles):
            worst = max(worst, _round_directions(packed, tile, sums, halves, np.bool_(True)))
    # The error meets the other side's direction, and half of its error. Sums of these halve evenly.
    return 2 * np.ceil(np.sqrt(worst) * (NORM + 1 + np.sqrt(n_features) / 4) / 2)


@chosen_by_types
def fill_tiles(packed: Any, longest: Any, scratch: Any) -> Any:
    """Set the tiles, lengths and positions from the rows; return the slack."""
    return _fill_pairs if packed[2].dtype == types.int32 else _fill_floats


@helper
def packed_slice(
    space: Packed, rows: np.ndarray, order: np.ndarray, n_rows: int, scratch: Any
) -> Packed:
    """Pack the first `n_rows` of these rows, or of this order, into `space`."""
    _, _, tiles, lengths, positions, basis, scale, _, margin = space
    tiles = tiles[: (n_rows + LANES - 1) // LANES]
    part = Packed(rows, order, tiles, lengths, positions, basis, scale, 0.0, margin)
    slack = fill_tiles(part, LONGEST_ROW, scratch)
    return Packed(rows, order, tiles, lengths, positions, basis, scale, slack, margin)


@compiled
def _pack(packed: Packed, scratch: PackingScratch) -> float:
    return fill_tiles(packed, LONGEST_ROW, scratch)


def order_by_label(labels: np.ndarray) -> np.ndarray:
    """Return a stable int32 order. NumPy sorts 16 bits by radix, which is several times quicker."""
    order = np.argsort(labels.astype(np.uint16), kind="stable")
    if labels.max(initial=0) >> 16:
        order = order[np.argsort((labels[order] >> 16).astype(np.uint16), kind="stable")]
    return order.astype(np.int32)


class Packer:
    """Packs rows of one width in one frame; for a single thread."""

    def __init__(self, frame: ReferenceFrame) -> None:
        n_features = len(frame.origin)
        margin = (24 if pairs_serve(n_features) else n_features + 14) * _ROUNDING
        basis = pad_columns(np.array([frame.origin, frame.axis]))
        self._settings = basis, frame.scale, 0.0, margin if margin < 0.1 else np.inf
        self._word_type = word_type(n_features)
        self._n_words = words_per_row(n_features)
        width = padded(self._n_words) * pairs_serve(n_features)
        self.scratch = PackingScratch(np.empty((2, LANES)), aligned_zeros((LANES, width), np.int32))

    def space_for(self, rows: np.ndarray) -> Packed:
        """Return float32 or float64 rows with tiles that have yet to be filled."""
        n_tiles = padded(len(rows)) // LANES
        tiles = aligned_zeros((n_tiles, self._n_words, LANES), self._word_type)
        lengths, positions = aligned_zeros((2, n_tiles, LANES), np.float32)
        return Packed(frozen(rows), _AS_GIVEN, tiles, lengths, positions, *self._settings)

    def fill(self, space: Packed) -> Packed:
        return space._replace(slack=_pack(space, self.scratch))

"""Centres laid out for scoring tiles, with how far each has just moved."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.cpu.packing import (
    LONGEST_ROW,
    NORM,
    SHORTEST,
    Packed,
    Packer,
    PackingScratch,
    fill_tiles,
)
from daskcluster.compute.cpu.reference_frame import word_type, words_per_row
from daskcluster.compute.cpu.tile import is_paired, word_at
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled
from daskcluster.compute.simd.loads import load_ragged, pad_columns, padded, squared_distance, store

ROUND_UP = np.float32(1 + 2.0**-20)
ROUND_DOWN = np.float32(1 - 2.0**-20)
UNDERFLOW = 4 * SHORTEST**2  # more than a score gains when short lengths are raised
FAR = 50 * LONGEST_ROW**2  # the score of a longer centre; true as a lower bound only
NONE = 1e36  # the score of the entries after the last centre
_LONGEST_CENTER = 10 * LONGEST_ROW


class CenterTable(NamedTuple):
    """All but `centers` is in the frame, and has entries for no centre up to padded k + 1."""

    centers: np.ndarray  # (k, padded features) float64, in the data's units
    words: np.ndarray  # (n, n_words), of the tiles' type
    squares: np.ndarray  # float32, like the rest; `tile` has the formula for these three
    factors: np.ndarray
    levers: np.ndarray
    lengths: np.ndarray
    shifts: np.ndarray  # (padded k,)
    slack: np.ndarray  # (1,) float64, as in `Packed`

    @classmethod
    def starting_at(cls, centers: np.ndarray) -> CenterTable:
        size = padded(len(centers)) + 1
        n_features = centers.shape[1]
        words: np.ndarray = np.zeros((size, words_per_row(n_features)), word_type(n_features))
        squares, factors, levers, lengths, shifts = np.zeros((5, size), np.float32)
        squares[:] = NONE
        terms = squares, factors, levers, lengths, shifts[:-1]
        return cls(pad_columns(centers), words, *terms, np.zeros(1))

    def holds(self, centers: np.ndarray) -> bool:
        if self.centers[0, 0] != centers[0, 0]:
            return False
        return bool((self.centers[:, : centers.shape[1]] == centers).all())


class Mover(NamedTuple):
    """Where a table's centres go next, with the space to pack them."""

    centers: np.ndarray  # (k, n_features) float64
    packed: Packed  # its rows are those centres
    scratch: PackingScratch

    @classmethod
    def to(cls, centers: np.ndarray, packer: Packer) -> Mover:
        centers = np.array(centers, np.float64, order="C")
        return cls(centers, packer.space_for(centers), packer.scratch)


@compiled
def move_centers(table: CenterTable, mover: Mover) -> None:
    new = mover.packed
    table.slack[0] = fill_tiles(new, _LONGEST_CENTER, mover.scratch)
    for center in range(len(table.centers)):
        shift = np.sqrt(squared_distance(new.rows, center, table.centers, center))
        table.shifts[center] = shift * new.scale * ROUND_UP
        for column in range(0, new.rows.shape[1], LANES):
            store(table.centers, center, column, load_ragged(new.rows, center, column))

        at = divmod(center, LANES)
        length = np.float64(new.lengths[at])
        position = new.positions[at]
        near = length < np.inf
        for word in range(new.tiles.shape[1]):
            value = word_at(new.tiles, center, word) if near else 0
            table.words[center, word] = value if is_paired(new.tiles) else -2 * value
        square = (length**2 + np.float64(position) ** 2) * (1 - new.margin) - UNDERFLOW
        table.squares[center] = square if near else FAR
        table.factors[center] = -2 * length / NORM**2 if near else 0
        table.levers[center] = -2 * position if near else 0
        table.lengths[center] = length if near else 0

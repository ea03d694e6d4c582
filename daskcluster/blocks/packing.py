"""Narrow copies of rows, from which the tile computes lower bounds on distances.

A row is moved into the frame in float64 and then split into a length and a direction. The
direction is stretched to a fixed norm and rounded: to 16-bit integers, which x86 multiplies at
twice the rate of floats from half the memory, or to float32. Either way the dot product of two
directions has a known greatest error, the slack.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.blocks.jit import frozen, kernel
from daskcluster.blocks.tile import HAS_PAIRED_PRODUCTS
from daskcluster.blocks.vectors import (
    LANES,
    aligned_zeros,
    broadcast,
    load,
    load_ragged,
    pad_columns,
    squared_distance,
    store,
)

NORM = 32_000.0  # a direction's coordinates fit int16, and its dot products int32
SHORTEST = 1e-10  # shorter lengths are raised to this, which keeps scores clear of underflow
LONGEST_ROW = 1e14  # longer rows could overflow a score, so their length counts as infinite


class Frame(NamedTuple):
    """An origin amid the data, and a power of two that brings its spread near one."""

    origin: np.ndarray
    scale: float

    @classmethod
    def around(cls, points: np.ndarray) -> "Frame":
        # Medians ignore outliers, and this kind is itself a data value, so that sums of
        # whole numbers stay exact.
        middle = len(points) // 2
        origin = np.partition(points, middle, axis=0)[middle].astype(np.float64)
        reach = np.sort(np.abs(points - origin).max(axis=1))
        reach = reach[reach > 0]
        exponent = np.frexp(reach[len(reach) // 2])[1] if len(reach) else 0
        return cls(origin, 2.0 ** -int(np.clip(exponent, -500, 500)))

    def equals(self, other: "Frame") -> bool:
        return self.scale == other.scale and np.array_equal(self.origin, other.origin)


class Packed(NamedTuple):
    """Rows with their narrow copy."""

    rows: np.ndarray  # (n_rows, n_features) float32 or float64, as given
    directions: np.ndarray  # (n_rows, n_features) float32, or int16 padded to an even width
    lengths: np.ndarray  # (n_rows,) float32, in the frame
    origin: np.ndarray  # (1, padded features) float64
    scale: float
    slack: float


def direction_type(n_features: int) -> type:
    # With few features integers save little, and their error is large beside the gaps.
    return np.int16 if HAS_PAIRED_PRODUCTS and 12 <= n_features <= 2**14 else np.float32


def empty_directions(n_rows: int, n_features: int, dtype: type) -> np.ndarray:
    width = n_features + n_features % 2 if dtype == np.int16 else n_features
    return aligned_zeros((n_rows, width), dtype)


@kernel
def pack_into(
    rows: np.ndarray,
    origin: np.ndarray,
    scale: float,
    longest: float,
    directions: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Fill `directions` and `lengths`; a row longer than `longest`, or NaN, has infinite length."""
    n_rows, n_features = rows.shape
    # Each step waits on the one before, so a few rows go through it together.
    for start in range(0, n_rows, 16):
        stop = min(start + 16, n_rows)
        for row in range(start, stop):
            length = np.sqrt(squared_distance(rows, row, origin, 0)) * scale
            lengths[row] = max(length, SHORTEST) if length <= longest else np.inf
        for row in range(start, stop):
            stretch = broadcast(NORM * scale / lengths[row])
            for column in range(0, n_features, LANES):  # what overhangs, the next row overwrites
                offset = load_ragged(rows, row, column) - load(origin, 0, column)
                store(directions, row, column, offset * stretch)


def pack(rows: np.ndarray, frame: Frame, dtype: type | None = None) -> Packed:
    """Pack (n_rows, n_features) float32 or float64 rows; `dtype` is that of the directions."""
    rows, (n_rows, n_features) = frozen(rows), rows.shape
    dtype = dtype or direction_type(n_features)
    directions, lengths = empty_directions(n_rows, n_features, dtype), np.empty(n_rows, np.float32)
    origin = pad_columns(frame.origin[None])
    pack_into(rows, origin, frame.scale, LONGEST_ROW, directions, lengths)
    if dtype == np.int16:
        rounding = np.sqrt(n_features) / 2  # the length of a direction's rounding error
        slack = np.ceil(rounding * (2 * NORM + rounding + 1))
    else:
        slack = (n_features + 4) * 2.0**-24 * NORM**2
    return Packed(rows, directions, lengths, origin, frame.scale, float(slack))

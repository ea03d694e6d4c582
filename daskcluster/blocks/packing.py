"""Narrow copies of rows, from which the tile computes lower bounds on distances.

A row is moved into the frame in float64 and split three ways: its position along the data's main
axis, and the length and direction of the rest. The direction is stretched to a fixed norm and
rounded: to 16-bit integers, which x86 multiplies at twice the rate of floats from half the memory,
or to float32. The dot product of two directions then has a known greatest error, the slack. Its
effect grows with the lengths, which is why the main axis is taken out of them.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.blocks.jit import frozen, kernel
from daskcluster.blocks.metric import Metric
from daskcluster.blocks.tile import HAS_PAIRED_PRODUCTS, MARGIN
from daskcluster.blocks.vectors import (
    LANES,
    aligned_zeros,
    broadcast,
    load,
    load_ragged,
    pad_columns,
    store,
    total,
)

NORM = 32_000.0  # a direction's coordinates fit int16, and its dot products int32
SHORTEST = 1e-10  # shorter lengths are raised to this, which keeps scores clear of underflow
LONGEST_ROW = 1e14  # longer rows could overflow a score, so their length counts as infinite
ORIGIN, AXIS = range(2)


class Frame(NamedTuple):
    """The metric, and coordinates that suit the data. Those change only speed, never labels."""

    origin: np.ndarray
    scale: float  # a power of two that brings the data's spread near one
    axis: np.ndarray  # a unit vector, or zeros
    metric: Metric = Metric()

    @classmethod
    def around(cls, points: np.ndarray, metric: Metric = Metric()) -> "Frame":
        points = points[:: -(-len(points) // 256)].astype(np.float64)
        # Medians ignore outliers, and this kind is itself a data value, so that sums of
        # whole numbers stay exact.
        origin = np.partition(points, len(points) // 2, axis=0)[len(points) // 2]
        reach = np.sort(np.abs(points - origin).max(axis=1))
        reach = reach[reach > 0]
        exponent = np.frexp(reach[len(reach) // 2])[1] if len(reach) else 0
        scale = 2.0 ** -int(np.clip(exponent, -500, 500))
        axis = np.zeros_like(origin)
        if len(reach) and direction_type(len(origin)) == np.int16:
            axis = _main_axis(np.clip((points - origin) * scale, -4, 4))
        return cls(origin, scale, axis, metric)

    def equals(self, other: "Frame") -> bool:
        return self.scale == other.scale and np.array_equal(self[::2], other[::2])


def _main_axis(points: np.ndarray) -> np.ndarray:
    axis = points[np.abs(points).sum(axis=1).argmax()]
    for _ in range(3):  # power iteration
        axis = np.einsum("ij,i->j", points, np.einsum("ij,j->i", points, axis))
    norm = np.linalg.norm(axis)
    return axis / norm if norm > 1e-100 else np.zeros_like(axis)


class Packed(NamedTuple):
    """Rows with their narrow copy. Positions and lengths are in the frame."""

    rows: np.ndarray  # (n_rows, n_features) float32 or float64, as given
    directions: np.ndarray  # (n_rows, n_features) float32, or int16 padded to an even width
    lengths: np.ndarray  # (n_rows,) float32
    positions: np.ndarray  # (n_rows,) float32
    basis: np.ndarray  # (2, padded features) float64: the frame's ORIGIN and AXIS
    scale: float
    slack: float


def direction_type(n_features: int) -> type:
    # With few features integers save little, and their error is large beside the gaps.
    return np.int16 if HAS_PAIRED_PRODUCTS and 12 <= n_features <= 2**14 else np.float32


@kernel
def _fill(packed: Packed, longest: float, exact_positions: np.ndarray) -> None:
    rows, directions, lengths, positions, basis, scale, _ = packed
    n_rows, n_features = rows.shape
    # Each step waits on the one before, so a few rows go through it together.
    for start in range(0, n_rows, len(exact_positions)):
        stop = min(start + len(exact_positions), n_rows)
        for row in range(start, stop):
            squares = products = broadcast(0.0)
            for column in range(0, n_features, LANES):
                offset = load_ragged(rows, row, column) - load(basis, ORIGIN, column)
                squares = squares + offset * offset
                products = products + offset * load(basis, AXIS, column)
            square, position = total(squares), total(products) if directions.itemsize == 2 else 0.0
            rest = np.sqrt(max(square - position * position, 1e-8 * square)) * scale
            lengths[row] = max(rest, SHORTEST) if square * scale * scale <= longest**2 else np.inf
            positions[row], exact_positions[row - start] = position * scale, position
        for row in range(start, stop):
            stretch = broadcast(NORM * scale / lengths[row])
            position_lanes = broadcast(exact_positions[row - start])
            for column in range(0, n_features, LANES):  # what overhangs, the next row overwrites
                offset = load_ragged(rows, row, column) - load(basis, ORIGIN, column)
                offset = offset - position_lanes * load(basis, AXIS, column)
                store(directions, row, column, offset * stretch)


def pack_like(rows: np.ndarray, model: Packed, longest: float = LONGEST_ROW) -> Packed:
    """Pack rows in the frame of others. One that is NaN or beyond `longest` gets length inf."""
    _, directions, _, _, *frame = model
    directions = aligned_zeros((len(rows), directions.shape[1]), directions.dtype.type)
    packed = Packed(frozen(rows), directions, *np.empty((2, len(rows)), np.float32), *frame)
    _fill(packed, longest, np.empty(16))
    return packed


def pack(rows: np.ndarray, frame: Frame) -> Packed:
    """Pack (n_rows, n_features) float32 or float64 rows."""
    n_features = rows.shape[1]
    if direction_type(n_features) == np.int16:
        rounding = np.sqrt(n_features) / 2  # the greatest length of a direction's rounding error
        slack = rounding * (2 * NORM + rounding)
        empty, axis = np.empty((0, n_features + n_features % 2), np.int16), frame.axis
    else:
        slack = (n_features + 2) * 2.0**-24 * NORM**2
        empty, axis = np.empty((0, n_features), np.float32), np.zeros(n_features)
    basis = pad_columns(np.array([frame.origin, axis]))
    slack = float(np.ceil(slack + MARGIN * NORM**2))
    return pack_like(rows, Packed(empty, empty, empty, empty, basis, frame.scale, slack))

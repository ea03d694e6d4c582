"""Tell a centre's real move from the rounding of its mean."""

import numpy as np

from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen, helper
from daskcluster.compute.simd.loads import load_ragged
from daskcluster.compute.simd.vectors import absolute, broadcast, greater, highest, total
from daskcluster.compute.slices import in_slices


@helper
def _rounding_square(centers: np.ndarray, center: int, origin: np.ndarray) -> float:
    most = broadcast(0.0)
    for column in range(0, centers.shape[1], LANES):
        values = load_ragged(centers, center, column)
        offsets = absolute(values - load_ragged(origin, 0, column))
        most = greater(offsets * broadcast(1e-10) + absolute(values) * broadcast(1e-15), most)
    return highest(most) ** 2


@compiled
def _fill_roundings(centers: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    for center in range(len(centers)):
        out[center] = _rounding_square(centers, center, origin)


def rounding_squares(centers: np.ndarray, frame: ReferenceFrame) -> np.ndarray:
    """Return the squared distance by which the mean of many equal rows can miss them."""
    out = np.empty(len(centers))
    centers = frozen(centers)
    origin = frozen(frame.origin[None])
    in_slices(lambda at: _fill_roundings(centers[at], origin, out[at]), len(out), centers.size)
    return out


@helper
def squared_shift(old: np.ndarray, new: np.ndarray, center: int, origin: np.ndarray) -> float:
    """The first row of `origin` is the frame's."""
    squares = broadcast(0.0)
    for column in range(0, new.shape[1], LANES):
        step = load_ragged(new, center, column) - load_ragged(old, center, column)
        squares = squares + step * step
    shift = total(squares)
    return shift if shift > _rounding_square(new, center, origin) else 0.0


@compiled
def _fill_shifts(old: np.ndarray, new: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    for center in range(len(new)):
        out[center] = squared_shift(old, new, center, origin)


def squared_shifts(old: np.ndarray, new: np.ndarray, frame: ReferenceFrame) -> np.ndarray:
    """Return how far each centre has moved, or 0 if rounding can explain it."""
    out = np.empty(len(new))
    old = frozen(old)
    new = frozen(new)
    origin = frozen(frame.origin[None])
    in_slices(lambda at: _fill_shifts(old[at], new[at], origin, out[at]), len(out), new.size)
    return out

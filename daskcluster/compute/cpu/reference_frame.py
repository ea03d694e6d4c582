"""Coordinates that suit the data, and the words that its rows are packed into."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.cpu.tile import HAS_PAIRED_PRODUCTS
from daskcluster.compute.metric import Metric


class ReferenceFrame(NamedTuple):
    """The metric, and coordinates that suit the data. Those change only speed, never labels."""

    origin: np.ndarray
    scale: float  # a power of two that brings the data's spread near one
    axis: np.ndarray  # a unit vector, or zeros
    metric: Metric = Metric()
    has_ties: bool = False  # whether sums should keep residues, which cost up to a tenth
    keeps_bounds: bool = True  # False if there will be too few passes for them to pay

    @classmethod
    def around(cls, points: np.ndarray, metric: Metric = Metric()) -> ReferenceFrame:
        most = min(max(2**16 // points.shape[1], 32), 256)
        points = points[:: -(-len(points) // most)].astype(np.float64)
        # Medians ignore outliers, and this kind is itself a data value, so that sums of
        # whole numbers stay exact.
        origin = np.partition(points, len(points) // 2, axis=0)[len(points) // 2]
        reach = np.sort(np.abs(points - origin).max(axis=1))
        reach = reach[reach > 0]
        exponent = np.frexp(reach[len(reach) // 2])[1] if len(reach) else 0
        scale = 2.0 ** -min(max(int(exponent), -500), 500)
        axis = np.zeros_like(origin)
        if len(reach) and pairs_serve(len(origin)):
            axis = _main_axis(np.clip((points - origin) * scale, -4, 4))
        return cls(origin, scale, axis, metric)

    def equals(self, other: ReferenceFrame) -> bool:
        return self is other or (
            (self.scale, self.has_ties) == (other.scale, other.has_ties)
            and np.array_equal((self.origin, self.axis), (other.origin, other.axis))
        )


def may_tie(points: np.ndarray) -> bool:
    """Tell whether rows like these could lie exactly as far from two means, as on a lattice."""
    if points.shape[1] == 1:  # it can be too fine for any value to repeat
        return True
    values = np.sort(points[: 4096 // points.shape[1] + 64, :: -(-points.shape[1] // 64)], axis=0)
    return bool((values[1:] == values[:-1]).any(axis=0).mean() > 0.5)


def _main_axis(points: np.ndarray) -> np.ndarray:
    axis = points[np.abs(points).sum(axis=1).argmax()]
    for _ in range(3):  # power iteration
        axis = np.einsum("ij,i->j", points, np.einsum("ij,j->i", points, axis))
    norm = np.linalg.norm(axis)
    return axis / norm if norm > 1e-100 else np.zeros_like(axis)


def pairs_serve(n_features: int) -> bool:
    # With few features integers save little, and their error is large beside the gaps.
    return HAS_PAIRED_PRODUCTS and 12 <= n_features <= 2**14


def word_type(n_features: int) -> type:
    return np.int32 if pairs_serve(n_features) else np.float32


def words_per_row(n_features: int) -> int:
    return -(-n_features // 4) * 2 if pairs_serve(n_features) else n_features

"""An exact search that screens rows by their shadows on the centres' main axes.

A shadow has a row's place on those axes, and its distance from them. Two shadows are never further
apart than their rows, so a centre whose shadow is beyond a known centre's distance is ruled out.
"""

from functools import cached_property
from typing import Any

import numpy as np

from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.cpu.search import CenterSearch, Nearest
from daskcluster.compute.distances import assigned_squares, squared_lengths
from daskcluster.compute.projection import Projection
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.loads import pad_columns

_FEATURES = range(64, 2049)  # with fewer there is little to save, and with more the axes are dear
_AXES_CENTERS = 4096
_TRIAL_ROWS = 64
# Costs, in the products of screening.
_CENTER_COST = 16
_MEASURING_COST = 16  # for each feature
_PROJECTING_COST = 4


def _shadows(rows: np.ndarray, axes: Projection) -> np.ndarray:
    places = axes.apply(rows)
    squares = assigned_squares(rows, np.zeros(len(rows), np.int32), axes.mean[None])
    return np.column_stack([places, np.sqrt(np.maximum(squares - squared_lengths(places), 0))])


class ShadowSearch:
    """Like `CenterSearch`, for rows that each come with a near centre."""

    def __init__(self, centers: np.ndarray, axes: Projection) -> None:
        self._centers = centers
        self._axes = axes

    def __reduce__(self) -> tuple[Any, ...]:
        return ShadowSearch, (self._centers, self._axes)

    def __sizeof__(self) -> int:
        return self._centers.nbytes

    @cached_property
    def _laid_out(self) -> tuple[CenterSearch, np.ndarray]:
        shadows = _shadows(self._centers, self._axes)
        # Margins for rounding grow with the distance from the origin, as the shadows' errors do.
        frame = ReferenceFrame.around(shadows)._replace(origin=np.zeros(shadows.shape[1]))
        return CenterSearch(shadows, frame), pad_columns(self._centers)

    def nearest(self, rows: np.ndarray, n: int, hints: np.ndarray) -> Nearest:
        search, centers = self._laid_out
        return search.nearest(_shadows(rows, self._axes), n, hints, (rows, centers))


def quickest_search(
    centers: np.ndarray, frame: ReferenceFrame, trial_rows: np.ndarray
) -> CenterSearch | ShadowSearch:
    """Choose how many axes to screen on, by how many centres each number would let through."""
    n_clusters, n_features = centers.shape
    best: CenterSearch | ShadowSearch = CenterSearch(centers, frame)
    if n_features not in _FEATURES:
        return best
    some = centers[:: -(-n_clusters // _AXES_CENTERS)]
    mean = some.mean(axis=0)
    shares, directions = np.linalg.eigh(np.cov(some, rowvar=False))
    directions = np.ascontiguousarray(directions.T[::-1])
    rows = trial_rows[:_TRIAL_ROWS] - mean
    bars = _all_squares(rows, centers - mean).min(axis=1, keepdims=True)
    places = rows @ directions.T, (centers - mean) @ directions[: n_features // 2].T
    least = 0.8 * n_clusters * (n_features + _CENTER_COST)
    widths = {LANES * max(n_features * eighths // (8 * LANES), 1) for eighths in (1, 2, 3, 4)}
    for width in sorted(widths):
        n_let_through = (_all_squares(*(each[:, :width] for each in places)) <= bars).sum(axis=1)
        cost = n_clusters * (width + _CENTER_COST) + n_features * (
            _MEASURING_COST * n_let_through.mean() + _PROJECTING_COST * width
        )
        if cost < least:
            least = cost
            axes = Projection(mean, directions[: width - 1], shares[::-1][: width - 1])
            best = ShadowSearch(centers, axes)
    return best


def _all_squares(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return squared_lengths(rows)[:, None] + squared_lengths(centers) - 2 * rows @ centers.T

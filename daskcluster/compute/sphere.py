"""Latitude and longitude as unit vectors, between which straight lines rank as arcs do."""

from typing import NamedTuple

import numpy as np

from daskcluster.errors import InputError

_LIMITS = np.array([0.5, 2.0]) * np.pi * (1 + 1e-6)  # float32 rounds the pole up


class Sphere(NamedTuple):
    radians: np.ndarray  # (2,) in one unit of each feature

    @classmethod
    def of(cls, in_degrees: bool) -> Sphere:
        return cls(np.full(2, np.pi / 180 if in_degrees else 1.0))

    def apply(self, rows: np.ndarray) -> np.ndarray:
        angles = rows * self.radians
        is_off = (np.abs(angles) > _LIMITS) & np.isfinite(angles)
        if is_off.any():
            raise self._refusal(rows[is_off.any(axis=1).argmax()])
        latitudes, longitudes = np.ascontiguousarray(angles.T)
        with np.errstate(invalid="ignore"):
            flat = np.cos(latitudes)
            parts = flat * np.cos(longitudes), flat * np.sin(longitudes), np.sin(latitudes)
        return np.column_stack(parts)

    def undo(self, points: np.ndarray) -> np.ndarray:
        x, y, z = np.moveaxis(points, -1, 0)
        return np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], -1) / self.radians

    def _refusal(self, row: np.ndarray) -> InputError:
        place = f"A row is ({row[0]:g}, {row[1]:g}), which is no latitude and longitude"
        if self.radians[0] < 1:
            return InputError(f"{place} in degrees. Put latitude first, and check for fill values.")
        return InputError(
            f'{place} in radians, which metric="haversine" takes, as in scikit-learn. For '
            'degrees, with distances in kilometres, pass metric="haversine-km".'
        )

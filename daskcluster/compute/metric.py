"""The distances that methods can use."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from daskcluster.errors import InputError, check_amount, check_choice

EARTH_KM = 6371.0088  # the mean radius
_RADII = {"haversine": 1.0, "haversine-km": EARTH_KM}
FLAT_METRICS = ("euclidean", "cosine", "manhattan", "minkowski")
METRICS = (*FLAT_METRICS, *_RADII)
NEIGHBOUR_METRICS = ("euclidean", "cosine", *_RADII)
_LARGEST_P = 16


class Metric(NamedTuple):
    """A row's cost is the sum of |x - c| ** p. Cosine is p = 2 between rows of unit length.

    With a `radius`, those rows are places on a sphere, and distances run along it.
    """

    p: float = 2.0
    cosine: bool = False
    radius: float = 0.0

    @classmethod
    def named(cls, name: Any, p: Any = None, among: Collection[str] = METRICS) -> Metric:
        check_choice("metric", name, among)
        if name != "minkowski":
            if p is not None:
                raise InputError(f'p applies only to metric="minkowski", not to {name!r}.')
            is_unit = name == "cosine" or name in _RADII
            return cls(1.0 if name == "manhattan" else 2.0, is_unit, _RADII.get(name, 0.0))
        check_amount("p", p)
        if not 1 <= p <= _LARGEST_P:
            raise InputError(f"p is {p}; give a number from 1 to {_LARGEST_P}.")
        return cls(float(p))

    @property
    def is_of_directions(self) -> bool:
        """Whether a distance is 1 - cos."""
        return self.cosine and not self.radius

    def objective(self, costs: Any) -> Any:
        """Turn summed costs into the objective that users see; for cosine, the sum of 1 - cos."""
        return costs / 2 if self.cosine else costs

    def step_tolerance(self, tol: float) -> float:
        """Return the shifts' cost, as a share of all, at which a step gains about `tol`."""
        # Near a minimum the gain is quadratic in the shift for any p.
        return tol ** (self.p / 2)

    def distance(self, costs: Any) -> Any:
        return costs / 2 if self.is_of_directions else self.of_lengths(costs ** (1 / self.p))

    def of_lengths(self, lengths: Any) -> Any:
        """Turn the lengths of straight lines between rows into the distances that users see."""
        if not self.radius:
            return lengths**2 / 2 if self.cosine else lengths
        import numpy as np  # which `--help` does not wait for

        return 2 * self.radius * np.arcsin(np.minimum(lengths / 2, 1))

    def square(self, distance: float) -> float:
        """Return the squared length of the straight line between rows that are so far apart."""
        if not self.radius:
            return 2.0 * distance if self.cosine else min(float(distance), 1e153) ** 2
        half_angle = distance / self.radius / 2
        return (2 * math.sin(half_angle)) ** 2 if half_angle < math.pi / 2 else 5.0

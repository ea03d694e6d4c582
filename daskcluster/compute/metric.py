"""The distances that k-means can use."""

from typing import Any, NamedTuple

from daskcluster.errors import InputError, check_amount, check_choice

METRICS = ("euclidean", "cosine", "manhattan", "minkowski")
_LARGEST_P = 16


class Metric(NamedTuple):
    """A row's cost is the sum of |x - c| ** p. Cosine is p = 2 between rows of unit length."""

    p: float = 2.0
    cosine: bool = False

    @classmethod
    def named(cls, name: Any, p: Any = None) -> Metric:
        check_choice("metric", name, METRICS)
        if name != "minkowski":
            if p is not None:
                raise InputError(f'p applies only to metric="minkowski", not to {name!r}.')
            return cls(1.0 if name == "manhattan" else 2.0, name == "cosine")
        check_amount("p", p)
        if not 1 <= p <= _LARGEST_P:
            raise InputError(f"p is {p}; give a number from 1 to {_LARGEST_P}.")
        return cls(float(p))

    def objective(self, costs: Any) -> Any:
        """Turn summed costs into the objective that users see; for cosine, the sum of 1 - cos."""
        return costs / 2 if self.cosine else costs

    def step_tolerance(self, tol: float) -> float:
        """Return the shifts' cost, as a share of all, at which a step gains about `tol`."""
        # Near a minimum the gain is quadratic in the shift for any p.
        return tol ** (self.p / 2)

    def distance(self, costs: Any) -> Any:
        return costs / 2 if self.cosine else costs ** (1 / self.p)

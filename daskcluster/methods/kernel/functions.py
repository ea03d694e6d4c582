"""Tiles of a kernel matrix. An entry depends on its two rows alone, never on the tiling."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from daskcluster.compute.cpu.panels import PRODUCTS
from daskcluster.compute.draws import scramble
from daskcluster.compute.pairs import pair_costs
from daskcluster.compute.simd.jit import compiled, frozen
from daskcluster.compute.stored_types import stored_as
from daskcluster.errors import InputError, check_amount, check_choice

# What each kernel is a function of: squared distances (2), Manhattan distances (1) or products.
_BASES = {
    "rbf": 2.0,
    "laplacian": 1.0,
    "truncated-l1": 1.0,
    "linear": PRODUCTS,
    "polynomial": PRODUCTS,
    "tanh": PRODUCTS,
}
_ALIASES = {"gaussian": "rbf", "poly": "polynomial", "sigmoid": "tanh"}
GIVEN = ("precomputed", "dissimilarity")
KERNELS = (*_BASES, *GIVEN)
GAUSSIAN_OF_GIVEN = "rbf of dissimilarity"  # what a graph needs, whose links cannot be negative
# A width from the data is this times the median distance, or the median length for products.
_WIDTH_FACTORS = {"rbf": 0.85, "truncated-l1": 1.5}


@compiled
def _add_noise(
    key: int, numbers: np.ndarray, others: np.ndarray, size: float, out: np.ndarray
) -> None:
    for row, first in enumerate(numbers):
        for column, second in enumerate(others):
            bits = scramble(scramble(key, min(first, second)), max(first, second))
            radius = np.sqrt(-2 * np.log((np.int64(bits >> np.uint64(32)) + 0.5) * 2.0**-32))
            angle = np.int64(bits & np.uint64(2**32 - 1)) * (2 * np.pi * 2.0**-32)
            out[row, column] += (
                size * radius * np.cos(angle) * (1.0 if first == second else 0.5**0.5)
            )


def add_noise(
    tile: np.ndarray, numbers: np.ndarray, others: np.ndarray, size: float, key: int
) -> None:
    """Add size * (E + E') / 2 for a standard normal E, keyed by the entries' row numbers."""
    _add_noise(key, frozen(numbers), frozen(others), size, tile)


@stored_as("Kernel")
class Kernel(NamedTuple):
    """A kernel by name, or a function of two arrays of rows. `sigma` None means "from the data"."""

    kernel: Any = "rbf"
    sigma: float | None = None
    degree: float = 3.0
    coef0: float | None = None

    @classmethod
    def checked(cls, kernel: Any, **settings: Any) -> Kernel:
        """`kernel` may be a mapping of these fields, which then overrides `settings`."""
        if isinstance(kernel, Mapping):
            for field in kernel:
                check_choice("A kernel's setting", field, cls._fields)
            return cls.checked(**{"kernel": "rbf"} | settings | dict(kernel))
        if not callable(kernel):
            kernel = _ALIASES.get(kernel, kernel) if isinstance(kernel, str) else kernel
            check_choice("kernel", kernel, KERNELS)
        spec = cls(kernel, **settings)
        for name, value in (("sigma", spec.sigma), ("degree", spec.degree)):
            check_amount(name, 1 if value is None else value, positive=True)
        if spec.coef0 is not None and not np.isfinite(spec.coef0):
            raise InputError(f"coef0 is {spec.coef0}; give a finite number.")
        return spec

    @property
    def is_given(self) -> bool:
        return self.kernel in (*GIVEN, GAUSSIAN_OF_GIVEN)

    @property
    def description(self) -> str:
        name = getattr(self.kernel, "__name__", self.kernel)
        return f"{name} of width {self.sigma:.4g}" if self.sigma else f"{name}"

    def fitted_to(self, rows: np.ndarray, local: bool = False) -> Kernel:
        """Take a missing width from the rows: from typical distances, or `local` ones."""
        if self.kernel == GAUSSIAN_OF_GIVEN and self.sigma is None:
            return self._replace(sigma=_local_reach(rows))
        if self.sigma is not None or self.kernel not in _BASES or self.kernel == "linear":
            return self
        p = _BASES[self.kernel]
        if p == PRODUCTS:
            return self._replace(sigma=_typical(np.linalg.norm(rows.astype(np.float64), axis=1)))
        costs = pair_costs(rows[:: -(-len(rows) // 512)], rows, p)
        if not local:
            sigma = _WIDTH_FACTORS.get(self.kernel, 1.0) * _typical(costs) ** (1 / p)
            return self._replace(sigma=sigma)
        return self._replace(sigma=_local_reach(costs) ** (1 / p))

    def tile(
        self, rows: np.ndarray, others: np.ndarray, dtype: Any = np.float64, panels: Any = None
    ) -> np.ndarray:
        """Return the kernel between two sets of rows. A given kernel is `rows` itself."""
        if self.kernel == GAUSSIAN_OF_GIVEN:
            return np.exp(-0.5 * (rows.astype(dtype) / (self.sigma or 1.0)) ** 2)
        if self.kernel == "precomputed":
            return rows.astype(dtype)
        if self.kernel == "dissimilarity":
            return -0.5 * rows.astype(dtype) ** 2
        if callable(self.kernel):
            return self._called(rows, others, dtype)
        p = _BASES[self.kernel]
        sigma = self.sigma or 1.0
        if self.kernel in ("rbf", "laplacian", "linear"):
            decay = {"rbf": 0.5 / sigma**2, "laplacian": 1 / sigma}.get(self.kernel, 0.0)
            return pair_costs(rows, others, p, decay, dtype, panels)
        values = pair_costs(rows, others, p, panels=panels)
        if self.kernel == "truncated-l1":
            return np.maximum(sigma - values, 0).astype(dtype, copy=False)
        values /= sigma**2
        values += float(self.kernel == "polynomial") if self.coef0 is None else self.coef0
        if self.kernel == "tanh":
            return np.tanh(values, out=values).astype(dtype, copy=False)
        if self.degree % 1 == 0:
            return (values**self.degree).astype(dtype, copy=False)
        # A fractional power of a negative number keeps its sign, and so stays real.
        return (np.sign(values) * np.abs(values) ** self.degree).astype(dtype, copy=False)

    def _called(self, rows: np.ndarray, others: np.ndarray, dtype: Any) -> np.ndarray:
        values = np.array(self.kernel(rows, others), dtype)
        if values.shape != (len(rows), len(others)):
            raise InputError(
                f"The kernel function returned shape {values.shape} for {len(rows)} and "
                f"{len(others)} rows. It must take two arrays of rows, and compare all pairs."
            )
        return values


def _local_reach(costs: np.ndarray) -> float:
    """Return how far most rows are from their near neighbours, which the columns stand for."""
    rank = min(max(7, costs.shape[1] // 200), costs.shape[1] // 4)
    reach = np.partition(np.where(costs > 0, costs, np.inf), rank, axis=1)[:, rank]
    return _typical(reach[reach < np.inf], 0.75)


def _typical(values: np.ndarray, quantile: float = 0.5) -> float:
    """Return a quantile of the positive values, so that duplicate rows cannot make it zero."""
    positive = values[values > 0]
    return float(np.quantile(positive, quantile)) if positive.size else 1.0

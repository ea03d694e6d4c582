"""The kernel that max-margin clustering works with: a learnt proxy, or a fixed transform.

IKMMC's proxy for dual vector v is K*(v) = (K0 + v v' / (4 rho))+, where + drops negative
eigenvalues. The solver needs only K* v and a scalar h(v) whose gradient that is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "clip": lambda values: np.maximum(values, 0),
    "flip": np.abs,
    "shift": lambda values: values + max(-values.min(), 0),
}
_NODES = np.exp(np.arange(-25, 25.25, 0.5))


class FixedKernel(NamedTuple):
    """U diag(values) U', with values that are not negative."""

    values: np.ndarray
    vectors: np.ndarray

    def apply(self, v: np.ndarray) -> tuple[np.ndarray, float]:
        product = self.vectors @ (self.values * (v @ self.vectors))
        return product, float(v @ product) / 2


class ProxyKernel:
    """K* v without another decomposition: O(n) for each node of a quadrature, and two products.

    This is the integral form of the matrix sign function, with the Sherman-Morrison identity for
    the rank-one term.
    """

    def __init__(self, values: np.ndarray, vectors: np.ndarray, rho: float) -> None:
        self.values = values
        self.vectors = vectors
        self.rho = rho
        self._nodes = np.abs(values).max() * _NODES
        resolvents = 1 / (self.values - 1j * self._nodes[:, None])
        self._parts = np.concatenate([resolvents.real, resolvents.imag])

    def apply(self, v: np.ndarray) -> tuple[np.ndarray, float]:
        """Return K*(v) v, and h(v)."""
        d = self.values
        rho = self.rho
        nodes = self._nodes
        z = v @ self.vectors
        real, imaginary = np.split(self._parts @ z**2 / (4 * rho), 2)
        x = real + 1j * imaginary
        terms = nodes / 2 * x / (1 + x)
        integrals = np.concatenate([terms.real, -terms.imag]) @ self._parts
        p = z / 2 * (1 + np.sign(d) - 2 / np.pi * integrals)
        product = d * p + z * (z @ p) / (4 * rho)

        series = x**2 * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x / 5)))
        excess = np.where(np.abs(x) < 1e-3, series, x - np.log(1 + x))
        h = (
            np.maximum(d, 0) @ z**2 / 2
            + (z @ z) ** 2 / (32 * rho)
            + rho / np.pi * (nodes**2 @ excess.imag)
        )
        return self.vectors @ product, float(h)


def dense_proxy(base: np.ndarray, v: np.ndarray, rho: float) -> np.ndarray:
    """Return K*(v) itself, by a full decomposition."""
    values, vectors = np.linalg.eigh(base + np.outer(v, v / (4 * rho)))
    return (vectors * np.maximum(values, 0)) @ vectors.T

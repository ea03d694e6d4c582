"""Covariances in scikit-learn's shapes, which leave out what the components share."""

import numpy as np


def shape_of(kind: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "diag": (k, d), "tied": (d, d), "spherical": (k,)}[kind]


def compact(kind: str, covariances: np.ndarray) -> np.ndarray:
    if kind == "spherical":
        return covariances[:, 0].copy()
    return covariances[0].copy() if kind == "tied" else covariances


def expanded(kind: str, covariances: np.ndarray, k: int, d: int) -> np.ndarray:
    if kind == "spherical":
        return np.tile(covariances[:, None], (1, d))
    return np.tile(covariances, (k, 1, 1)) if kind == "tied" else covariances


def inverse(kind: str, covariances: np.ndarray) -> np.ndarray:
    return np.linalg.inv(covariances) if kind in ("full", "tied") else 1 / covariances


def _count_parameters(kind: str, k: int, d: int) -> int:
    triangle = d * (d + 1) // 2
    spreads = {"full": k * triangle, "diag": k * d, "tied": triangle, "spherical": k}[kind]
    return spreads + k * d + k - 1


def criteria(kind: str, k: int, d: int, likelihood: float, n_rows: float) -> dict[str, float]:
    """Return the information criteria of a total log likelihood, as fitted attributes."""
    n_parameters = _count_parameters(kind, k, d)
    return {
        "bic_": float(-2 * likelihood + n_parameters * np.log(n_rows)),
        "aic_": -2 * likelihood + 2 * n_parameters,
    }

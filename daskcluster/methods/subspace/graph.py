"""What all subspace methods do before and after finding coefficients."""

from typing import Any

import numpy as np
from scipy import sparse

from daskcluster.compute.conversion import unit_rows
from daskcluster.methods.subspace.dense_codes import default_ridge, ridge_codes
from daskcluster.methods.subspace.sparse_coding import as_sparse, largest_entries

_N_CAPPED = 3
_MOST_DAMPING = 8
_COMMON_SHARE = 0.5


def distinct_lines(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first of each set of parallel unit rows, and which of those each row is.

    Copies would express only each other, and so form islands in the graph.
    """
    probes = rows.astype(np.float64) @ np.random.default_rng(0).standard_normal((rows.shape[1], 4))
    probes *= np.where(probes[:, :1] < 0, -1, 1)
    order = np.argsort(probes[:, 0], kind="stable")
    is_new = np.append(True, np.abs(np.diff(probes[order], axis=0)).max(axis=1) > 2e-6)
    firsts = np.minimum.reduceat(order, np.flatnonzero(is_new))
    return np.unique(firsts[is_new.cumsum() - 1][np.argsort(order)], return_inverse=True)


def whitened(rows: np.ndarray, whiten: float | str) -> np.ndarray:
    """Even out the rows' singular values; a linear map, so subspaces stay subspaces.

    A number raises them to the power 1 - whiten. "cap" lowers the top three to the fourth, which
    damps what all clusters share, such as the mean face, without amplifying noise.
    """
    rows = rows.astype(np.float64)
    is_wide = len(rows) < rows.shape[1]
    squares, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    kept = np.flatnonzero(squares > 1e-12 * squares[-1])[::-1]
    values = np.sqrt(squares[kept])
    left = vectors[:, kept] if is_wide else rows @ vectors[:, kept] / values
    if whiten == "cap":
        values = values.clip(max=max(values[: _N_CAPPED + 1][-1], values[0] / _MOST_DAMPING))
    else:
        values = values ** (1 - float(whiten))
    return np.ascontiguousarray(unit_rows(left * values), np.float32)


def ridge_links(rows: np.ndarray, n_neighbors: int) -> sparse.csr_array:
    """Return LSR's positive links if the unit rows mostly share one direction, as faces do."""
    if np.square(rows.mean(axis=0)).sum() < _COMMON_SHARE:
        return sparse.csr_array((len(rows), len(rows)), dtype=np.float32)
    return affinity(ridge_codes(rows, default_ridge(len(rows))).clip(0), n_neighbors)


def affinity(coefficients: Any, n_neighbors: int) -> sparse.csr_array:
    """Keep each row's largest coefficients off the diagonal, at unit length, and symmetrise."""
    n_rows = coefficients.shape[0]
    columns, sizes = largest_entries(coefficients, min(n_neighbors, n_rows) + 1)
    sizes[columns == np.arange(n_rows)[:, None]] = 0
    sizes[(sizes > 0).cumsum(axis=1) > n_neighbors] = 0
    lengths = np.linalg.norm(sizes, axis=1, keepdims=True).clip(1e-30)
    links = as_sparse(columns, sizes / lengths, n_rows)
    return (links + links.T).tocsr()

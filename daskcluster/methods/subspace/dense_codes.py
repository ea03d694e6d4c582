"""The dense subspace methods LSR, LRR and BDR. Rows of C are the papers' columns."""

import numpy as np
import scipy.linalg

from daskcluster.methods.subspace.coupled import Fit, laplacian

_LRR_RANK = 256


def default_ridge(n_rows: int) -> float:
    return n_rows / 300


def ridge_codes(rows: np.ndarray, ridge: float) -> np.ndarray:
    """LSR (Lu et al. 2012): minimise |X - CX|^2 + ridge |C|^2 with a zero diagonal."""
    rows = rows.astype(np.float64)
    n_rows, n_features = rows.shape
    if n_rows <= n_features:
        inverse = np.linalg.inv(rows @ rows.T + ridge * np.eye(n_rows))
    else:  # the same up to a factor, from the smaller Gram matrix, by the Woodbury identity
        factor = np.linalg.cholesky(rows.T @ rows + ridge * np.eye(n_features))
        half = scipy.linalg.solve_triangular(factor, rows.T, lower=True)
        inverse = np.eye(n_rows) - half.T @ half
    codes = -inverse / inverse.diagonal()[:, None]
    np.fill_diagonal(codes, 0)
    return codes


def least_squares(rows: np.ndarray, ridge: float) -> Fit:
    codes = ridge_codes(rows, ridge)
    objective = ((rows - codes @ rows) ** 2).sum() + ridge * (codes**2).sum()
    return Fit(codes, codes, [float(objective)])


def low_rank(rows: np.ndarray, lam: float, max_iter: int) -> Fit:
    """LRR (Liu et al. 2013): minimise |C|_* + lam * the summed lengths of the rows of X - CX.

    C = W U' for the leading left singular vectors U, so each step decomposes only a small matrix.
    """
    left, values, _ = np.linalg.svd(rows.astype(np.float64), full_matrices=False)
    rank = min(np.count_nonzero(values > 1e-6 * values[0]), _LRR_RANK)
    left = left[:, :rank]
    values = values[:rank]
    data = left * values
    mu = 1.0
    objectives = []
    weights, errors, fit_duals, copy_duals = np.zeros((4, *data.shape))
    for _ in range(max_iter):
        target = weights + copy_duals / mu
        squares, vectors = np.linalg.eigh(target.T @ target)
        singular = np.sqrt(squares.clip(mu**-2))
        copy = target @ ((vectors * (1 - 1 / (mu * singular))) @ vectors.T)
        pull = (data - errors + fit_duals / mu) * values + copy - copy_duals / mu
        weights = pull / (1 + values**2)
        misfit = data - weights * values
        errors = misfit + fit_duals / mu
        errors *= 1 - lam / mu / np.linalg.norm(errors, axis=1, keepdims=True).clip(lam / mu)
        fit_duals += mu * (misfit - errors)
        copy_duals += mu * (weights - copy)
        nuclear_norm = (singular - 1 / mu).sum()
        objectives.append(float(nuclear_norm + lam * np.linalg.norm(misfit, axis=1).sum()))
        if converged := max(np.abs(misfit - errors).max(), np.abs(weights - copy).max()) < 1e-5:
            break
        mu *= 1.15
    codes = weights @ left.T
    return Fit(codes, codes, objectives, bool(converged))


def block_diagonal(
    rows: np.ndarray, n_clusters: int, alpha: float, gamma: float, max_iter: int
) -> Fit:
    """BDR (Lu et al. 2018): pull C towards a B >= 0 whose Laplacian has k small eigenvalues.

    The eigenvectors are renewed every fifth step. The graph comes from B.
    """
    left, values, _ = np.linalg.svd(rows, full_matrices=False)
    lifted = left * (values**2 / (values**2 + alpha))
    objectives = []
    blocks, separations = np.zeros((2, len(rows), len(rows)), np.float32)
    for step in range(max_iter):
        codes = blocks + (left - blocks @ left) @ lifted.T
        new = ((codes + codes.T) / 2 - gamma / alpha * separations).clip(0)
        np.fill_diagonal(new, 0)
        change = np.abs(new - blocks).max()
        blocks = new
        if step % 5 == 0:
            smallest, vectors = scipy.linalg.eigh(
                laplacian(blocks), subset_by_index=(0, n_clusters - 1)
            )
            lengths = (vectors**2).sum(axis=1)
            separations = np.add.outer(lengths, lengths) / 2 - vectors @ vectors.T
            misfit = ((rows - codes @ rows) ** 2).sum() + alpha * ((codes - blocks) ** 2).sum()
            objectives.append(float(misfit / 2 + gamma * smallest.sum()))
        if converged := change < 1e-3 * blocks.max():
            break
    return Fit(codes, blocks, objectives, bool(converged))

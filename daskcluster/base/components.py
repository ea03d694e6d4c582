"""Learn the principal components: in one pass, or for wide rows in a few."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from daskcluster.compute.draws import Purpose, generator, stream
from daskcluster.compute.projection import Projection, draw_by_length, scatter_matrix, scatter_times
from daskcluster.compute.summary import Summary
from daskcluster.compute.ties import rounded
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.gather import check_fits
from daskcluster.engine.progress import logger
from daskcluster.engine.tasks import blas_threads
from daskcluster.errors import InputError

_WIDEST_DENSE = 2048  # for the whole matrix; beyond, a few thin products cost less
_WIDEST_SPARSE = 512
MOST_PASSES = 10
_LEAST_DRAWN = 2**16  # rows, where there are far more
_DRAWN_EACH = 256  # for each feature
_NARROW = 32  # features, up to which drawing costs more than it saves
_SPARE = 10  # directions beyond those wanted
_LEAST_GAIN = 1e-3  # in a pass, as a share of the variance found
_FIRST_GUESS = 22  # components, for a share
Spectrum = tuple[np.ndarray, np.ndarray]  # falling variances, and their directions as rows


def check_pca(pca: Any, n_features: int, is_sparse: bool) -> None:
    if isinstance(pca, Integral):
        is_valid = not isinstance(pca, bool) and 1 <= int(pca) <= n_features
    else:
        is_valid = isinstance(pca, Real) and 0 < float(pca) < 1
    if not is_valid:
        raise InputError(
            f"pca is {pca!r}; give a number of components from 1 to n_features={n_features:,}, or "
            "a share of the variance such as 0.9."
        )
    _check_memory(int(pca) or _FIRST_GUESS, n_features, is_sparse)


def _check_memory(n_wanted: int, n_features: int, is_sparse: bool) -> None:
    # The matrix and its eigenvectors, or the directions so far and their images.
    is_whole = takes_one_pass(n_wanted, n_features, is_sparse)
    height = 4 * n_features if is_whole else 3 * MOST_PASSES * (n_wanted + _SPARE)
    what = f"Finding {n_wanted:,} components of {n_features:,} features"
    check_fits(what, 8 * height * n_features, "Ask for fewer, or give workers more memory.")


def takes_one_pass(n_wanted: int, n_features: int, is_sparse: bool) -> bool:
    widest = _WIDEST_SPARSE if is_sparse else _WIDEST_DENSE
    return n_features <= max(widest, MOST_PASSES * (n_wanted + _SPARE))


def _on_grid(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Drop the last bits, which hang on the blocks and could turn equally strong components."""
    steps = np.ldexp(1.0, np.frexp(scales)[1] - 36)
    return np.round(values / steps) * steps


def _decomposed(matrix: np.ndarray) -> Spectrum:
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1], 0), vectors.T[::-1]


def _by_krylov(
    multiply: Callable[[np.ndarray], np.ndarray], start: np.ndarray, n_wanted: int
) -> Spectrum:
    """Keep every block of directions, and take the best in their span (Musco and Musco 2015)."""
    basis = images = start[:0]
    newest = start
    found = 0.0
    for _ in range(MOST_PASSES):
        for _ in range(2):  # what is left of a spanned direction is rounding, and needs it again
            newest = np.linalg.qr((newest - newest @ basis.T @ basis).T)[0].T
        basis = np.vstack([basis, newest])
        newest = multiply(newest)
        images = np.vstack([images, newest])
        values, mixes = _decomposed(images @ basis.T)
        if values[:n_wanted].sum() <= found * (1 + _LEAST_GAIN):
            break
        found = values[:n_wanted].sum()
    return values[:n_wanted], mixes[:n_wanted] @ basis


def learn_components(
    rows: Dataset, summary: Summary, pca: float, is_centred: bool, is_sparse: bool, seed: int
) -> Projection:
    """`pca` is a number of components, or the share of the variance that they must reach."""
    n_features = len(summary.mean)
    variances = summary.variance if is_centred else summary.variance + summary.mean**2
    spreads = np.sqrt(variances)
    mean = np.where(spreads > 0, _on_grid(summary.mean, spreads), summary.mean) * is_centred
    whole = max(variances.sum(), 1e-300)
    n_drawn = max(_LEAST_DRAWN, _DRAWN_EACH * n_features)
    if summary.n_rows > 4 * n_drawn and n_features > _NARROW:
        rate = n_drawn / rounded(np.array(whole * summary.weight))
        key = stream(seed, Purpose.COMPONENTS, 0)
        draw = partial(draw_by_length, mean=mean, rate=rate, key=key)
        rows = rows.part("draw-rows", draw, None)

    def total(function: Callable[..., np.ndarray], *args: np.ndarray) -> np.ndarray:
        size = args[0].nbytes if args else 8 * n_features**2
        with blas_threads(1):
            found = rows.reduce("find-components", function, mean, *args, result_bytes=size)
        return found / summary.weight

    def spectrum(n_wanted: int) -> Spectrum:
        _check_memory(n_wanted, n_features, is_sparse)
        if takes_one_pass(n_wanted, n_features, is_sparse):
            return _decomposed(_on_grid(total(scatter_matrix), np.outer(spreads, spreads)))
        start = generator(seed, Purpose.COMPONENTS).normal(size=(n_wanted + _SPARE, n_features))
        return _by_krylov(lambda block: total(scatter_times, block), start, n_wanted)

    values, directions = spectrum(int(pca) or _FIRST_GUESS)
    if pca < 1:
        while values.sum() < pca * variances.sum() and len(values) < n_features:
            values, directions = spectrum(3 * len(values))
        pca = min(int((values.cumsum() / whole).searchsorted(pca)) + 1, len(values))
    shares = values[: int(pca)] / whole
    components = directions[: int(pca)]
    leading = np.abs(components).round(8).argmax(axis=1)
    components = components * np.sign(components[np.arange(len(components)), leading])[:, None]
    logger.info("%d components hold %.1f%% of the variance", len(shares), 100 * shares.sum())
    return Projection(mean, np.ascontiguousarray(components), shares)

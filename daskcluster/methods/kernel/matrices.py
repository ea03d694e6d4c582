"""Whole kernel matrices: lazy and blockwise, or written to Zarr tile by tile."""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from daskcluster.base.learning import Preparation
from daskcluster.base.preparing import Needs, prepare
from daskcluster.base.preprocessing import Preprocessing
from daskcluster.compute.conversion import as_working_rows, working_type
from daskcluster.compute.draws import Purpose, stream
from daskcluster.engine.arrays import FilledInPlace
from daskcluster.engine.chunks import run_on_chunk_pairs
from daskcluster.engine.graphs import unique_name
from daskcluster.engine.progress import shown_in_notebooks
from daskcluster.errors import InputError, check_amount, check_count
from daskcluster.io.origin import check_apart
from daskcluster.io.paths import AnyPath
from daskcluster.io.readers import open_samples, read_like
from daskcluster.io.stores.checkpoint import Checkpoint, checkpointed, delivery
from daskcluster.io.stores.publishing import check_output, check_room
from daskcluster.io.stores.zarr_writing import create_array, intact_chunks, new_store
from daskcluster.methods.kernel.functions import Kernel, add_noise

_NEEDS = Needs(drops_features=False, omission="drop those rows")


class _Tiler(NamedTuple):
    kernel: Kernel
    preprocessing: Preprocessing
    noise: float
    noise_key: int
    dtype: np.dtype

    def __call__(
        self, rows: np.ndarray, numbers: np.ndarray, others: np.ndarray, other_numbers: np.ndarray
    ) -> np.ndarray:
        rows, others = (self.preprocessing.apply(as_working_rows(side)) for side in (rows, others))
        with np.errstate(over="ignore"):
            tile = np.ascontiguousarray(self.kernel.tile(rows, others, self.dtype))
        if self.kernel.kernel not in ("rbf", "laplacian") and not np.isfinite(tile).all():
            raise InputError(
                f"The kernel gave NaN, or overflowed {self.dtype}. Standardise the data."
            )
        if self.noise:
            add_noise(tile, numbers, other_numbers, self.noise, self.noise_key)
        return tile


def _prepare(
    X: Any,
    kernel: Any,
    noise: float,
    dtype: Any,
    standardize: bool,
    random_state: Any,
    chunks: int,
    checkpoint: Checkpoint | None = None,
    **settings: Any,
) -> tuple[Any, _Tiler]:
    spec = Kernel.checked(kernel, **settings)
    samples = open_samples(X)
    samples.rows.check_order("a kernel matrix")
    check_amount("noise", noise)
    check_count("chunks", chunks)
    if spec.is_given:
        raise InputError(f"A {spec.kernel} matrix needs no computing; give it to an estimator.")
    dtype = working_type(samples.data.dtype) if dtype is None else np.dtype(dtype)
    if dtype not in (np.float32, np.float64):
        raise InputError(f"dtype is {dtype}; choose float32 or float64.")
    preparation = Preparation(standardize=standardize, random_state=random_state)
    prepared = prepare(samples, preparation, _NEEDS, checkpoint)
    noise_key = stream(prepared.seed, Purpose.NOISE)
    fitted = spec.fitted_to(prepared.pilot)
    return samples, _Tiler(fitted, prepared.preprocessing, noise, noise_key, dtype)


def _in_tiles(data: Any, chunks: int) -> tuple[da.Array, da.Array]:
    """Return the rows, and their numbers, in chunks of one tile's side."""
    if isinstance(data, np.ndarray):
        rows = da.from_array(data, (chunks, -1), name=unique_name("rows"))
    else:
        rows = data.rechunk((chunks, -1))
    return rows, da.arange(len(rows), chunks=rows.chunks[:1])


def kernel_matrix(
    X: Any,
    Y: Any = None,
    *,
    kernel: Any = "rbf",
    sigma: float | None = None,
    degree: float = 3,
    coef0: float | None = None,
    noise: float = 0.0,
    standardize: bool = False,
    dtype: Any = None,
    chunks: int = 2048,
    random_state: Any = 0,
) -> da.Array:
    """Return the kernel between all rows of X as a lazy Dask array, in square tiles of `chunks`.

    With `Y`, return the kernel between the rows of X and those of Y, which then sets the default
    width and the scaling: `kernel_matrix(new, fitted)` is what a precomputed model predicts from.
    `dtype` is by default that of the rows. See `KernelEstimator` for the other keywords.
    """
    if Y is not None and noise:
        raise InputError("noise perturbs a square matrix symmetrically, so it cannot go with Y.")
    settings: dict[str, Any] = {"sigma": sigma, "degree": degree, "coef0": coef0}
    columns, tiler = _prepare(
        X if Y is None else Y, kernel, noise, dtype, standardize, random_state, chunks, **settings
    )
    rows = columns
    if Y is not None:
        rows = read_like(X, columns.features, columns.reading, "the kernel with Y")
        rows.rows.check_order("a kernel matrix")
        prepare(rows, Preparation(standardize=False, random_state=0), _NEEDS)
    left, numbers = _in_tiles(rows.data, chunks)
    right, other_numbers = _in_tiles(columns.data, chunks)
    operands = left, "if", numbers, "i", right, "jf", other_numbers, "j"
    meta = np.empty((0, 0), tiler.dtype)
    tiles = da.blockwise(
        tiler,
        "ij",
        *operands,
        concatenate=True,
        align_arrays=False,
        meta=meta,
        name=unique_name("kernel-tile"),
    )
    return FilledInPlace.like(tiles)


def _write_tile(
    stored: Any,
    tiler: _Tiler,
    rows: np.ndarray,
    numbers: np.ndarray,
    others: np.ndarray,
    other_numbers: np.ndarray,
) -> None:
    tile = tiler(rows, numbers, others, other_numbers)
    here, there = (slice(span[0], span[-1] + 1) for span in (numbers, other_numbers))
    stored[here, there] = tile
    if here != there:
        stored[there, here] = _transposed(tile)


def _transposed(tile: np.ndarray) -> np.ndarray:
    result = np.empty(tile.shape[::-1], tile.dtype)
    for start in range(0, len(tile), 64):  # strips keep both sides in the cache
        result[:, start : start + 64] = tile[start : start + 64].T
    return result


def _write_tiles(group: Any, data: Any, tiler: _Tiler, side: int, used: dict[str, Any]) -> None:
    dims = ("sample", "other")
    shape = (len(data), len(data))
    stored = create_array(group, "kernel", dims, shape, tiler.dtype, used, (side, side))
    arrays = _in_tiles(data, side)
    written = intact_chunks(stored)
    pairs = combinations_with_replacement(range(arrays[0].numblocks[0]), 2)
    lacking = [pair for pair in pairs if not {pair, pair[::-1]} <= written]
    run_on_chunk_pairs("write-kernel-tile", _write_tile, (stored, tiler), arrays, lacking)


@shown_in_notebooks
def write_kernel(
    X: Any,
    path: AnyPath,
    *,
    kernel: Any = "rbf",
    sigma: float | None = None,
    degree: float = 3,
    coef0: float | None = None,
    noise: float = 0.0,
    standardize: bool = False,
    dtype: Any = "float32",
    chunks: int = 2048,
    random_state: Any = 0,
    overwrite: bool = False,
    checkpoint: AnyPath | None = None,
) -> dict[str, Any]:
    """Write `kernel_matrix(X)` as a Zarr store, computing each pair of mirrored tiles once.

    Returns the kernel's settings, with the width that was used; the store keeps them too.
    With a `checkpoint` folder, the same call carries on after the tiles already written.
    """
    check_apart(path, X)
    samples = open_samples(X)
    n_rows = samples.shape[0]
    settings: dict[str, Any] = {"sigma": sigma, "degree": degree, "coef0": coef0}
    settings |= {"kernel": kernel, "noise": noise, "dtype": np.dtype(dtype).name, "chunks": chunks}
    settings |= {"standardize": standardize, "random_state": random_state}
    with checkpointed(checkpoint, "kernel", settings | {"shape": samples.shape}, X, path) as job:
        if checkpoint is None or not delivery(checkpoint, path):
            n_bytes = n_rows**2 * np.dtype(dtype).itemsize
            check_room(check_output(path, overwrite), n_bytes, f"The kernel of {n_rows:,} rows")
        _, tiler = _prepare(samples, checkpoint=job, **settings)
        used = tiler.kernel._asdict() | {"noise": noise, "standardize": bool(standardize)}
        used["kernel"] = getattr(kernel, "__name__", used["kernel"])
        if job is None or not job.has_delivered(path):
            with new_store(path, overwrite, job) as group:
                _write_tiles(group, samples.data, tiler, min(chunks, n_rows), used)
    return used

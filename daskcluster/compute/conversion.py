"""Turn rows of any type into the floats that the kernels work on."""

from typing import Any

import numpy as np

from daskcluster.compute.cpu.sparse_kernels import unit_values
from daskcluster.compute.rows import is_sparse
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen
from daskcluster.compute.simd.loads import load_ragged
from daskcluster.compute.simd.vectors import broadcast, total


def working_type(dtype: np.dtype) -> np.dtype:
    """Return the narrowest of float32 and float64 that holds every value of `dtype`."""
    fits_float32 = dtype.itemsize <= (4 if dtype.kind == "f" else 2)
    return np.dtype(np.float32 if fits_float32 else np.float64)


@compiled
def _widen_halves(halves: np.ndarray, out: np.ndarray) -> None:
    """NumPy does this one value at a time, and numba has no float16."""
    for i in range(len(halves)):
        size = np.int32(halves[i] & 0x7FFF)
        bits = np.int32((size << 13) + (0x70000000 if size >= 0x7C00 else 0x38000000))
        value = np.float32(size) * np.float32(2.0**-24) if size < 0x400 else bits.view(np.float32)
        out[i] = -value if halves[i] >> 15 else value


def as_working_rows(rows: np.ndarray) -> np.ndarray:
    """Return contiguous floats in native byte order, with NaN for masked values."""
    if is_sparse(rows):
        from daskcluster.compute.sparse import SparseRows

        return SparseRows.of(rows, working_type(rows.dtype))
    if hasattr(rows, "mask"):
        rows = np.ma.filled(rows.astype(working_type(rows.dtype)), np.nan)
    if rows.dtype == np.float16:
        floats = np.empty(rows.shape, np.float32)
        _widen_halves(frozen(rows).view(np.uint16).reshape(-1), floats.reshape(-1))
        return floats
    return np.ascontiguousarray(rows, working_type(rows.dtype))


@compiled
def fill_units(rows: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        squares = broadcast(0.0)
        for column in range(0, rows.shape[1], LANES):
            values = load_ragged(rows, row, column)
            squares = squares + values * values
        length = np.sqrt(total(squares))
        length = length if 0 < length < np.inf else np.nan
        for feature in range(rows.shape[1]):
            out[row, feature] = rows[row, feature] / length


def unit_rows(rows: Any) -> np.ndarray:
    """Return float64 rows of length one, alike on every CPU; NaN where there is no length."""
    if is_sparse(rows):
        return rows.with_values(unit_values(rows)).with_nan_in(np.diff(rows.indptr) == 0)
    units = np.empty(rows.shape)
    fill_units(frozen(rows), units)
    return units

"""The few questions that are asked alike of dense and sparse rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

_STRIP_VALUES = 2**20


def is_sparse(rows: Any) -> bool:
    """Tell a sparse matrix, or a Dask array of them."""
    return hasattr(type(getattr(rows, "_meta", rows)), "todense")


def dense(rows: Any) -> np.ndarray:
    return rows.toarray() if is_sparse(rows) else rows


def rows_with(test: Callable[[np.ndarray], Any], rows: Any) -> np.ndarray:
    """Tell for each row whether any value passes a test, which zeros fail."""
    return rows.rows_where(test(rows.data)) if is_sparse(rows) else test(rows).any(axis=1)


def strips(rows: Any, n_values: int = _STRIP_VALUES) -> list[slice]:
    """Return at least one span of rows; each holds about so many values when dense."""
    step = max(n_values // rows.shape[1], 1)
    return [slice(start, start + step) for start in range(0, max(len(rows), 1), step)]


def sort_keys(rows: np.ndarray) -> np.ndarray:
    """Return bytes for each dense row that sort as its floats do, and compare far sooner."""
    bits = np.ascontiguousarray(rows + 0.0).view(f"i{rows.itemsize}")  # -0 is 0
    for strip in strips(bits, _STRIP_VALUES // 4):
        bits[strip] ^= bits[strip] >> (8 * rows.itemsize - 1) | np.iinfo(bits.dtype).min
    return bits.byteswap(inplace=True).view(f"V{rows.shape[1] * rows.itemsize}").ravel()

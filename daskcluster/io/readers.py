"""`open_samples`: any input as `Samples`."""

import sys
from os import PathLike
from typing import Any

from daskcluster.errors import InputError
from daskcluster.io.samples import Samples, as_matrix


def open_samples(source: Any, *, weights: Any = None, absent_chunks: str = "raise") -> Samples:
    """Open rows to cluster: the path of a Zarr array, or a NumPy, Dask or Zarr array."""
    samples = source if isinstance(source, Samples) else _read(source, absent_chunks)
    return samples if weights is None else samples.with_weights(weights)


def _is_a(value: Any, module: str, name: str) -> bool:
    """Test a type without importing its library, which a value of that type would have done."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _read(source: Any, absent_chunks: str) -> Samples:
    if isinstance(source, str | PathLike) or _is_a(source, "zarr", "Array"):
        from daskcluster.io.zarr_reading import read_zarr

        return read_zarr(source, absent_chunks)
    if hasattr(source, "toarray"):
        raise InputError("Sparse input is not supported. Pass X.toarray() if that fits in memory.")
    return Samples(as_matrix(source))

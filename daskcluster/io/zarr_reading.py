"""Zarr arrays as `Samples`."""

from typing import Any

import dask.array as da
import numpy as np
import zarr

from daskcluster.engine.blocking import BLOCK_BYTES
from daskcluster.engine.scheduler import unique_name
from daskcluster.errors import InputError, check_choice
from daskcluster.io.checked_store import CheckedArray, open_node
from daskcluster.io.samples import Samples, as_matrix


def lazy_array(array: zarr.Array, fill_absent: bool = False) -> da.Array:
    """Read many stored chunks in each task, however small they are."""
    row_bytes = max(int(np.prod(array.shape[1:])) * max(array.dtype.itemsize, 4), 1)
    stored = array.shards or array.chunks
    step = stored[0] if stored[0] * row_bytes <= 2 * BLOCK_BYTES else array.chunks[0]
    n_rows = step * max(BLOCK_BYTES // (step * row_bytes), 1)
    # A name from the path would let a rewritten store come back with its old values.
    return da.from_array(
        CheckedArray(array, fill_absent),
        chunks=(n_rows, *(-1 for _ in array.shape[1:])),
        name=unique_name("read-zarr"),
        meta=np.empty((0,) * array.ndim, array.dtype),
        fancy=False,
        inline_array=True,
    )


def read_zarr(source: Any, absent_chunks: str) -> Samples:
    check_choice("absent_chunks", absent_chunks, ("raise", "fill"))
    array = source if isinstance(source, zarr.Array) else open_node(source)
    if not isinstance(array, zarr.Array):
        raise InputError(f"{source} is a group; add the name of one of its arrays to the path.")
    means_missing = array.dtype.kind == "f" and np.isnan(array.fill_value or 0)
    return Samples(as_matrix(lazy_array(array, absent_chunks == "fill" or means_missing)))

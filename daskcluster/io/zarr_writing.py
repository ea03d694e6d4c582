"""Write Zarr groups that hold every chunk, with checksums, and that xarray opens."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from daskcluster._version import __version__
from daskcluster.engine.scheduler import compute
from daskcluster.errors import InputError
from daskcluster.io.axes import is_lazy
from daskcluster.io.paths import AnyPath
from daskcluster.io.staging import staged

FORMAT_VERSION = 1
_CHUNK_BYTES = 2**23
_TEXT_BYTES = 64  # a guess, for sizing chunks


@contextmanager
def new_store(path: AnyPath, overwrite: bool) -> Iterator[zarr.Group]:
    """Lend an empty group, which takes its place at `path` once it is filled and checked."""
    with staged(path, overwrite) as staging:
        group = zarr.create_group(staging, zarr_format=3)
        yield group
        for name, array in group.arrays():
            if array.nchunks_initialized != array.nchunks:
                raise InputError(
                    f"The workers' chunks of {name} did not arrive in {path}. Choose an output on "
                    "a file system that they share with this machine."
                )
        group.attrs.update(
            daskcluster_version=__version__, format_version=FORMAT_VERSION, complete=True
        )
        with warnings.catch_warnings():
            # xarray in turn warns its readers when the metadata is not consolidated.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(staging)


def chunk_rows(row_shape: tuple[int, ...], dtype: np.dtype) -> int:
    value_bytes = _TEXT_BYTES if dtype.kind in "OTU" else dtype.itemsize
    return max(_CHUNK_BYTES // max(math.prod(row_shape) * value_bytes, 1), 1)


def create_array(
    group: zarr.Group,
    name: str,
    dims: tuple[Any, ...],
    shape: tuple[int, ...],
    dtype: np.dtype,
    attrs: dict[str, Any] | None = None,
    chunks: tuple[int, ...] | None = None,
) -> zarr.Array:
    """Create an array, by default chunked along its first dimension only."""
    chunks = chunks or (min(chunk_rows(shape[1:], dtype), shape[0]), *shape[1:])
    return group.create_array(
        name,
        shape=shape,
        chunks=tuple(max(length, 1) for length in chunks),
        dtype=str if dtype.kind in "OTU" else dtype.newbyteorder("="),
        dimension_names=dims,
        attributes=attrs,
        # LZ4 reads about twice as fast as Zarr's default, and the checksum catches a flipped bit.
        compressors=(BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"), Crc32cCodec()),
        config={"write_empty_chunks": True},
    )


def as_storable(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "OU":
        return values.astype(np.dtypes.StringDType())
    return values


def store_lazily(pairs: list[tuple[Any, zarr.Array]], name: str) -> None:
    """Have the workers compute Dask arrays and write them."""
    import dask.array as da

    # Two tasks that write one chunk lose data, so each task gets whole chunks.
    aligned = [
        values.rechunk(
            tuple(
                n * max(size // n, 1)
                for size, n in zip(values.chunksize, array.chunks, strict=True)
            )
        )
        for values, array in pairs
    ]
    sources = [values.map_blocks(as_storable, meta=values._meta) for values in aligned]
    targets: list[Any] = [array for _, array in pairs]
    compute(name, da.store(sources, targets, lock=False, compute=False))


def _json_attributes(attrs: dict[Any, Any]) -> dict[str, Any]:
    plain = {str(key): np.asarray(value) for key, value in attrs.items() if key != "_FillValue"}
    return {key: value.tolist() for key, value in plain.items() if value.dtype.kind in "biufU"}


def write_variables(group: zarr.Group, variables: dict[str, xr.Variable], name: str) -> None:
    """Write NumPy variables from here and Dask ones from the workers; `name` is for progress."""
    lazy = []
    for key, variable in variables.items():
        variable = (
            xr.coders.CFDatetimeCoder().encode(variable) if _holds_times(variable) else variable
        )
        variable = xr.coders.CFTimedeltaCoder().encode(variable)
        attrs = _json_attributes(variable.attrs)
        array = create_array(group, key, variable.dims, variable.shape, variable.dtype, attrs)
        if is_lazy(variable.data):
            lazy.append((variable.data, array))
        else:
            array[...] = as_storable(variable.values)
    if lazy:
        store_lazily(lazy, name)


def _holds_times(variable: xr.Variable) -> bool:
    if variable.dtype.kind == "O" and not is_lazy(variable.data) and variable.size:
        return hasattr(variable.values.flat[0], "calendar")
    return variable.dtype.kind == "M"

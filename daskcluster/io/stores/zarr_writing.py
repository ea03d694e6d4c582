"""Write Zarr groups that hold every chunk, with checksums, and that xarray opens."""

import asyncio
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import FsspecStore, LocalStore

from daskcluster._version import __version__
from daskcluster.engine.chunks import run_on_chunks
from daskcluster.engine.journal import noted_in
from daskcluster.engine.progress import logger
from daskcluster.engine.tasks import run_each
from daskcluster.errors import InputError
from daskcluster.io.axes import is_lazy, plain_attributes
from daskcluster.io.output_path import OutputPath, sync_to_disk
from daskcluster.io.paths import AnyPath
from daskcluster.io.remote import UNCACHED
from daskcluster.io.stores.publishing import METADATA, Kind, Resumable, staged

Index = tuple[int, ...]
FORMAT_VERSION = 1
_CHUNK_BYTES = 2**23
_TEXT_BYTES = 64  # a guess, for sizing chunks


class _SyncedStore(LocalStore):
    async def set(self, key: str, value: Any) -> None:
        await super().set(key, value)
        if not key.endswith(METADATA):
            await asyncio.to_thread(sync_to_disk, self.root / key)


def _empty_group(draft: OutputPath) -> zarr.Group:
    """Start a group. Chunks that an earlier try left there stay, to be checked before use."""
    if leftovers := [name for name in draft.files() if name.endswith((METADATA, ".partial"))]:
        draft.filesystem.rm([(draft / name).path for name in leftovers])
    if draft.is_local:
        return zarr.create_group(_SyncedStore(draft.path), zarr_format=3)
    return zarr.create_group(FsspecStore.from_url(str(draft), UNCACHED), zarr_format=3)


def _check_arrived(group: zarr.Group, place: Any) -> None:
    for name, array in group.arrays():
        if array.nchunks_initialized != array.nchunks:
            raise InputError(
                f"The workers' chunks of {name} did not arrive in {place}. Choose a place on a "
                "file system that they share with this machine."
            )


@contextmanager
def new_store(
    path: AnyPath, overwrite: bool, job: Resumable | None = None, kind: Kind = "store"
) -> Iterator[zarr.Group]:
    """Lend a new group, which takes its place at `path` once it is filled and checked."""
    with staged(path, overwrite, kind, job) as draft:
        group = _empty_group(draft)
        yield group
        _check_arrived(group, path)
        group.attrs.update(
            daskcluster_version=__version__, format_version=FORMAT_VERSION, complete=True
        )
        with warnings.catch_warnings():
            # xarray in turn warns its readers when the metadata is not consolidated.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(group.store)
        for name in draft.files() if draft.is_local else ():
            if name.endswith(METADATA):
                sync_to_disk((draft / name).path)


def keep_array(place: OutputPath, values: Any, name: str) -> Any:
    """Store a Dask array, less what an earlier try has stored; return it, read from there."""
    from daskcluster.io.formats.zarr_reading import lazy_array

    group = _empty_group(place)
    dims = ("row", "column")[: values.ndim]
    array = create_array(group, "values", dims, values.shape, values.dtype)
    store_lazily([(values, array)], name)
    _check_arrived(group, place)
    return lazy_array(array, blocks=array.chunks)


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
    chunks = chunks or (*(min(chunk_rows(shape[1:], dtype), n) for n in shape[:1]), *shape[1:])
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


def _reads_back(array: zarr.Array, indices: list[Index]) -> list[Index]:
    intact = []
    for index in indices:
        with suppress(RuntimeError, ValueError):  # its checksum fails
            array.blocks[index]
            intact.append(index)
    return intact


def intact_chunks(array: zarr.Array) -> set[Index]:
    """Return the chunks that an earlier try has written. That one exists does not prove it."""
    store: Any = array.store
    root = store.fs.unstrip_protocol(store.path) if hasattr(store, "fs") else store.root
    keys = (key.split("/") for key in (OutputPath.of(root) / array.path / "c").files())
    indices = [tuple(map(int, key)) for key in keys if key[-1].isdigit()]
    units = {str(i): (indices[i : i + 8],) for i in range(0, len(indices), 8)}
    with noted_in(None):
        intact = set().union(*run_each("check-chunks", _reads_back, array, units))
    if intact:
        logger.info(
            "%d of %d chunks of %s are already written", len(intact), array.nchunks, array.basename
        )
    return intact


def _write_block(values: np.ndarray, array: zarr.Array, region: tuple[slice, ...]) -> None:
    array[region] = as_storable(values)


def _unwritten_blocks(values: Any, array: zarr.Array) -> tuple[Any, dict[Index, Any]]:
    # Two tasks that write one chunk lose data, so each task gets whole chunks.
    counts = [max(size // n, 1) for size, n in zip(values.chunksize, array.chunks, strict=True)]
    sizes = tuple(count * n for count, n in zip(counts, array.chunks, strict=True))
    lacking = set(np.ndindex(array.cdata_shape)) - intact_chunks(array)
    blocks = {
        tuple(i // count for i, count in zip(index, counts, strict=True)) for index in lacking
    }
    return values.rechunk(sizes), {
        block: (array, tuple(slice(i * n, (i + 1) * n) for i, n in zip(block, sizes, strict=True)))
        for block in sorted(blocks)
    }


def store_lazily(pairs: list[tuple[Any, zarr.Array]], name: str) -> None:
    """Have the workers compute and write the parts of Dask arrays that are not yet stored."""
    run_on_chunks(name, _write_block, [_unwritten_blocks(*pair) for pair in pairs])


def write_variables(group: zarr.Group, variables: dict[str, xr.Variable], name: str) -> None:
    """Write NumPy variables from here and Dask ones from the workers; `name` is for progress."""
    lazy = []
    for key, variable in variables.items():
        if _holds_times(variable):
            variable = xr.coders.CFDatetimeCoder().encode(variable)
        variable = xr.coders.CFTimedeltaCoder().encode(variable)
        attrs = plain_attributes(variable.attrs)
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

"""Open Zarr stores so that damage raises an error that names the chunk.

Zarr reads an absent chunk as the fill value, which would become a cluster at zero.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl
from zipfile import BadZipFile, ZipFile

import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore, WrapperStore, ZipStore

from daskcluster.errors import InputError
from daskcluster.io.paths import existing, is_url, is_zipped_zarr, public
from daskcluster.io.remote import forbidden, is_forbidden, storage_settings

_METADATA = re.compile(r"(^|/)(zarr\.json|\.z\w+)$")


def _absent(chunk: str) -> InputError:
    return InputError(
        f"{chunk} is absent from the store. If its writer left it out because it held only the "
        'fill value, pass absent_chunks="fill" (--absent-chunks fill); otherwise write or copy '
        "the store again."
    )


class CheckedStore(WrapperStore):
    """Raises for a chunk or shard that is empty, or absent unless `fill_absent`."""

    def __init__(self, store: Any, fill_absent: bool = False, known_key: str = "") -> None:
        super().__init__(store._store if isinstance(store, CheckedStore) else store)
        self.fill_absent = fill_absent
        self._known_key = known_key
        self.has_forbidden = False

    def _with_store(self, store: Any) -> CheckedStore:
        return CheckedStore(store, self.fill_absent, self._known_key)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        try:
            value = await self._store.get(key, prototype, byte_range)
        except Exception as error:
            if not is_forbidden(error):
                raise
            await self._check_access(key, prototype)
            value = None
        return self._checked(key, value)

    async def _check_access(self, key: str, prototype: Any) -> None:
        """A store that may not be listed forbids absent keys, but not the metadata that it has."""
        if _METADATA.search(key):
            self.has_forbidden = True
            return
        try:
            await self._store.get(self._known_key, prototype)
        except Exception as error:
            raise (forbidden(key) if is_forbidden(error) else error) from None

    def get_sync(self, key: str, **options: Any) -> Any:
        return self._checked(key, self._store.get_sync(key, **options))

    def _checked(self, key: str, value: Any) -> Any:
        if _METADATA.search(key):
            return value
        if value is None and not self.fill_absent:
            raise _absent(f"Chunk {key}")
        if value is not None and len(value) == 0:
            raise InputError(f"Chunk {key} is an empty file. Write or copy the store again.")
        return value


def _root_in_zip(path: str) -> str:
    """Zarr writes a store at the top of an archive, but `zip -r` puts it in its folder."""
    try:
        with ZipFile(path) as archive:
            keys = list(filter(_METADATA.search, archive.namelist()))
    except BadZipFile:
        raise InputError(f"{path} is not a whole zip archive. Copy it again.") from None
    return min((key.rpartition("/")[0] for key in keys), key=len, default="")


def open_node(path: str | PathLike[str], storage_options: Any = None) -> Any:
    """Open the Zarr array or group at a path or URL, for reading."""
    root = ""
    if is_url(path):
        url = existing(path)
        settings = storage_settings(existing(path), storage_options)
        if url.startswith("http") and "?" in url:  # a signature goes after each key
            url, _, query = url.partition("?")
            settings = {"params": parse_qsl(query)} | settings
        store = CheckedStore(FsspecStore.from_url(url, settings, read_only=True), fill_absent=True)
    elif is_zipped_zarr(path) and Path(existing(path)).is_file():
        root = _root_in_zip(existing(path))
        store = CheckedStore(ZipStore(existing(path), mode="r"), fill_absent=True)
    else:
        store = CheckedStore(LocalStore(existing(path), read_only=True), fill_absent=True)
    try:
        return zarr.open(store, mode="r", path=root)
    except FileNotFoundError:
        if store.has_forbidden:
            raise forbidden(str(path)) from None
        raise InputError(f"{public(path)} is not a Zarr store. Check the path.") from None


class CheckedArray:
    """A Zarr array for Dask to slice, whose read errors name the chunk."""

    def __init__(self, array: zarr.Array, fill_absent: bool) -> None:
        metadata = "zarr.json" if array.metadata.zarr_format == 3 else ".zarray"
        store = CheckedStore(array.store, fill_absent, f"{array.path}/{metadata}".lstrip("/"))
        self._array = zarr.open_array(
            store, path=array.path, mode="r", zarr_format=array.metadata.zarr_format
        )
        self._checks_shards = bool(array.shards and not fill_absent and array.dtype.kind in "biuf")
        self.shape = array.shape
        self.dtype = array.dtype
        self.ndim = array.ndim

    def __getitem__(self, region: tuple[slice, ...]) -> Any:
        try:
            values = self._array[region]
        except InputError, OSError, MemoryError:
            raise
        except Exception as error:  # each codec has its own error, and none names the chunk
            if type(error).__module__.startswith("aiohttp"):
                raise OSError(f"The server failed ({public(str(error))}). Try again.") from None
            self._name_damaged_chunk(region)
            raise
        if self._checks_shards:
            self._name_unwritten_chunk(region, np.asarray(values))
        return values

    def _pieces(self, region: tuple[slice, ...], sizes: tuple[int, ...]) -> Iterator[Any]:
        """Yield the index of each chunk of these sizes in a region, and its part in there."""
        spans = [part.indices(length)[:2] for part, length in zip(region, self.shape, strict=True)]
        grid = [range(lo // n, -(-hi // n)) for (lo, hi), n in zip(spans, sizes, strict=True)]
        for index in product(*grid):
            sides = zip(index, sizes, spans, strict=True)
            yield (
                index,
                tuple(slice(max(i * n, lo), min((i + 1) * n, hi)) for i, n, (lo, hi) in sides),
            )

    def _key(self, index: tuple[int, ...]) -> str:
        return f"{self._array.path}/{self._array.metadata.encode_chunk_key(index)}".lstrip("/")

    def _name_damaged_chunk(self, region: tuple[slice, ...]) -> None:
        for index, piece in self._pieces(region, self._array.shards or self._array.chunks):
            try:
                self._array[piece]
            except Exception as error:
                raise InputError(
                    f"Chunk {self._key(index)} is truncated or corrupt ({error}). Write or copy "
                    "the store again."
                ) from None

    def _name_unwritten_chunk(self, region: tuple[slice, ...], values: np.ndarray) -> None:
        """A chunk that a shard lacks is the one thing that changes with the array's fill value."""
        array = self._array
        fill = array.fill_value
        metadata: Any = replace(array.metadata, fill_value=array.dtype.type(not fill))
        refilled = zarr.Array(zarr.AsyncArray(metadata, array.store_path))
        for index, piece in self._pieces(region, array.chunks):
            first = tuple(side.start for side in piece)
            sides = zip(piece, region, strict=True)
            own = values[
                tuple(slice(p.start - (r.start or 0), p.stop - (r.start or 0)) for p, r in sides)
            ]
            if own.size and own.flat[0] == fill and (own == fill).all() and refilled[first] != fill:
                shard = tuple(np.floor_divide(first, array.shards or 1).tolist())
                raise _absent(f"Chunk {index} of shard {self._key(shard)}")

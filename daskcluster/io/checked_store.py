"""Open Zarr stores so that damage raises an error that names the chunk.

Zarr reads an absent chunk as the fill value, which would become a cluster at zero.
"""

import re
from itertools import product
from os import PathLike
from typing import Any

import zarr
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from daskcluster.errors import InputError
from daskcluster.io.paths import existing, is_url, public
from daskcluster.io.places import UNCACHED

_METADATA = re.compile(r"(^|/)(zarr\.json|\.z\w+)$")


class CheckedStore(WrapperStore):
    """Raises for a chunk or shard that is empty, or absent unless `fill_absent`."""

    def __init__(self, store: Any, fill_absent: bool = False) -> None:
        super().__init__(store)
        self.fill_absent = fill_absent

    def _with_store(self, store: Any) -> "CheckedStore":
        return CheckedStore(store, self.fill_absent)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        return self._checked(key, await self._store.get(key, prototype, byte_range))

    def get_sync(self, key: str, **options: Any) -> Any:
        return self._checked(key, self._store.get_sync(key, **options))

    def _checked(self, key: str, value: Any) -> Any:
        if _METADATA.search(key):
            return value
        if value is None and not self.fill_absent:
            raise InputError(
                f"Chunk {key} is absent from the store. If its writer left it out because it held "
                'only the fill value, pass absent_chunks="fill" (--absent-chunks fill); '
                "otherwise write or copy the store again."
            )
        if value is not None and len(value) == 0:
            raise InputError(f"Chunk {key} is an empty file. Write or copy the store again.")
        return value


def open_node(path: str | PathLike[str], storage_options: Any = None) -> Any:
    """Open the Zarr array or group at a path or URL, for reading."""
    if is_url(path):
        store: Any = FsspecStore.from_url(
            existing(path), UNCACHED | (storage_options or {}), read_only=True
        )
    else:
        store = LocalStore(existing(path), read_only=True)
    try:
        return zarr.open(store, mode="r")
    except FileNotFoundError:
        raise InputError(f"{public(path)} is not a Zarr store. Check the path.") from None


class CheckedArray:
    """A Zarr array for Dask to slice, whose read errors name the chunk."""

    def __init__(self, array: zarr.Array, fill_absent: bool) -> None:
        store = CheckedStore(array.store, fill_absent)
        self._array = zarr.open_array(
            store, path=array.path, mode="r", zarr_format=array.metadata.zarr_format
        )
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, region: tuple[slice, ...]) -> Any:
        try:
            return self._array[region]
        except (InputError, OSError, MemoryError):
            raise
        except Exception:  # each codec has its own error, and none names the chunk
            self._name_damaged_chunk(region)
            raise

    def _name_damaged_chunk(self, region: tuple[slice, ...]) -> None:
        array = self._array
        sizes = array.shards or array.chunks
        spans = (part.indices(length) for part, length in zip(region, self.shape, strict=True))
        grid = [range(lo // n, -(-hi // n)) for (lo, hi, _), n in zip(spans, sizes, strict=True)]
        for index in product(*grid):
            try:
                array[tuple(slice(i * n, (i + 1) * n) for i, n in zip(index, sizes, strict=True))]
            except Exception as error:
                key = f"{array.path}/{array.metadata.encode_chunk_key(index)}".lstrip("/")
                raise InputError(
                    f"Chunk {key} is truncated or corrupt ({error}). Write or copy the store again."
                ) from None

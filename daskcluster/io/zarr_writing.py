"""Write a store so that it appears whole or not at all."""

import shutil
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from daskcluster._version import __version__
from daskcluster.errors import InputError
from daskcluster.io.checked_store import is_url

FORMAT_VERSION = 1
_CHUNK_BYTES = 2**23
# LZ4 reads about twice as fast as Zarr's default, and the checksum catches a flipped bit.
_COMPRESSORS = BloscCodec(cname="lz4", clevel=1), Crc32cCodec()


def _is_ours(path: Path) -> bool:
    try:
        return "daskcluster_version" in zarr.open_group(path, mode="r").attrs
    except (OSError, ValueError):
        return False


def check_output(path: str | PathLike[str], overwrite: bool) -> Path:
    """Refuse an output that cannot be written or must not be replaced; return its full path."""
    if is_url(path):
        raise InputError(f"{path} is a URL; give a local path as the output.")
    target = Path(path).expanduser().resolve()
    if target.exists():
        if not _is_ours(target):
            raise FileExistsError(
                f"{path} exists and daskcluster did not write it, so it is never replaced. "
                "Choose another output."
            )
        if not overwrite:
            raise FileExistsError(
                f"{path} exists. Choose another output, or pass overwrite=True (--overwrite)."
            )
    try:
        probe = _beside(target, "probe")
        probe.mkdir(parents=True)
        probe.rmdir()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another output.") from None
    return target


def _beside(target: Path, role: str) -> Path:
    return target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.{role}")


@contextmanager
def _staged(path: str | PathLike[str], overwrite: bool) -> Iterator[Path]:
    """Lend a hidden path beside the output, and rename it into place once it is filled."""
    target = check_output(path, overwrite)
    staging, replaced = _beside(target, "partial"), _beside(target, "replaced")
    try:
        yield staging
        check_output(path, overwrite)  # another job may have finished meanwhile
        if target.exists():
            target.rename(replaced)
        staging.rename(target)
    finally:
        if replaced.exists() and not target.exists():
            replaced.rename(target)
        for leftover in (staging, replaced):
            shutil.rmtree(leftover, ignore_errors=True)


def _chunk_shape(variable: xr.Variable) -> tuple[int, ...]:
    row_bytes = max(int(np.prod(variable.shape[1:])) * variable.dtype.itemsize, 1)
    chunks = max(_CHUNK_BYTES // row_bytes, 1), *variable.shape[1:]
    return tuple(max(min(n, length), 1) for n, length in zip(chunks, variable.shape, strict=False))


def write_store(path: str | PathLike[str], dataset: xr.Dataset, overwrite: bool) -> None:
    """Write every chunk, with checksums. Lazy variables are computed and written by the workers."""
    dataset = dataset.drop_encoding()
    encoding: dict[Any, Any] = {}
    for name, variable in list(dataset.variables.items()):
        chunks = _chunk_shape(variable)
        encoding[name] = {"chunks": chunks, "compressors": _COMPRESSORS}
        if variable.chunks is not None:  # two tasks that write one chunk lose data
            dataset[name] = variable.chunk(dict(zip(variable.dims, chunks, strict=True)))

    with _staged(path, overwrite) as staging, warnings.catch_warnings():
        # xarray in turn warns its readers when the metadata is not consolidated.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        dataset.to_zarr(
            staging, encoding=encoding, zarr_format=3, consolidated=False, write_empty_chunks=True
        )
        group = zarr.open_group(staging, mode="r+")
        for name, array in group.arrays():
            if array.nchunks_initialized != array.nchunks:
                raise InputError(
                    f"The workers' chunks of {name} did not arrive in {path}. Choose an output on "
                    "a file system that they share with this machine."
                )
        group.attrs.update(
            daskcluster_version=__version__, format_version=FORMAT_VERSION, complete=True
        )
        zarr.consolidate_metadata(staging)

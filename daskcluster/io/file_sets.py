"""Find the files that a pattern, a list or a folder stands for."""

import glob
from collections import Counter
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from dask.utils import natural_sort_key

from daskcluster.errors import InputError
from daskcluster.io.format_table import FORMATS, ZARR_MARKS, format_name
from daskcluster.io.paths import AnyPath, FileSet, existing, is_url, public, suffix
from daskcluster.io.remote import filesystem_of

_ARRAY_ENDINGS = (".zarr", ".npy", *FORMATS["netcdf"].endings)
_CSV_ENDINGS = (".csv", ".tsv")  # a folder's other text files are notes


def is_pattern(path: AnyPath) -> bool:
    """A file that exists is no pattern, whatever it is called; nor is a URL with a query."""
    if is_url(path):
        return "*" in fspath(path) and not fspath(path).startswith("http")
    return glob.escape(fspath(path)) != fspath(path) and not Path(path).expanduser().exists()


def _is_data(path: AnyPath) -> bool:
    return not Path(path).name.startswith((".", "_"))  # such as _SUCCESS


def _matches(pattern: str, storage_options: dict[str, Any] | None) -> list[str]:
    filesystem, inner = filesystem_of(
        existing(pattern) if is_url(pattern) else pattern, storage_options
    )
    found = sorted(filter(_is_data, filesystem.glob(inner)), key=natural_sort_key)
    if not found:
        raise FileNotFoundError(f"No file matches {public(pattern)}. Check the path.")
    return list(map(filesystem.unstrip_protocol, found)) if is_url(pattern) else found


def _contents(folder: Path) -> list[str]:
    """Return nothing for a folder that is itself one store or table."""
    if any((folder / name).exists() for name in ZARR_MARKS):
        return []
    names = sorted(map(str, filter(_is_data, folder.iterdir())), key=natural_sort_key)
    if any(suffix(name) in FORMATS["parquet"].endings for name in names):
        return []
    arrays = [name for name in names if suffix(name) in _ARRAY_ENDINGS]
    return arrays or [name for name in names if suffix(name) in _CSV_ENDINGS]


def _files_of(path: AnyPath, storage_options: dict[str, Any] | None) -> list[str]:
    if is_pattern(path):
        return _matches(fspath(path), storage_options)
    is_folder = not is_url(path) and Path(existing(path)).is_dir()
    return (is_folder and _contents(Path(existing(path)))) or [existing(path)]


def as_paths(source: Any) -> list[AnyPath]:
    """Return the paths that the user gave; none, if this is other input."""
    paths = source if isinstance(source, list | tuple) else [source]
    return list(paths) if all(isinstance(path, str | PathLike) for path in paths) else []


def gathered(source: Any, storage_options: dict[str, Any] | None = None) -> Any:
    """Return a `FileSet` if this names several files, one full path, or other input as it is."""
    if isinstance(source, FileSet) or not (paths := as_paths(source)):
        return source
    files = [file for path in paths for file in _files_of(path, storage_options)]
    if len(files) == 1:
        return files[0]
    file, count = Counter(files).most_common(1)[0]
    if count > 1:
        raise InputError(f"{public(file)} is named {count} times. Give each file once.")
    kind = format_name(files[0])
    if other := next((file for file in files if format_name(file) != kind), None):
        raise InputError(
            f"{public(other)} is of another format than {public(files[0])}. Give files of one kind."
        )
    more = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    found = FileSet(fspath(paths[0]) + more)
    found.files = files
    return found

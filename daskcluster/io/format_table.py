"""The formats that can be read. A format's module is imported only when a file of it is opened."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from daskcluster.errors import InputError
from daskcluster.io.options import ReadOptions
from daskcluster.io.output_path import OutputPath
from daskcluster.io.paths import AnyPath, FileSet, existing, is_url, is_zipped_zarr, public, suffix


class Format(NamedTuple):
    endings: tuple[str, ...]
    reader: str  # "module:name" in `io.formats`, of a function from a path and `ReadOptions`
    is_table: bool = False  # then that returns a `Table`, and otherwise `Samples`
    repeated_options: tuple[str, ...] = ()  # of `OWN_OPTIONS`, which a model applies to new rows

    def open(self, path: AnyPath, options: ReadOptions) -> Any:
        return resolve_name(f"daskcluster.io.formats.{self.reader}")(existing(path), options)


OWN_OPTIONS = ("variable", "sample_dims", "picture", "categorical")  # of some formats only
_ARRAYS = ("variable", "sample_dims")
_TABLE: dict[str, Any] = {"is_table": True, "repeated_options": ("categorical",)}
FORMATS = {
    "zarr": Format((), "zarr_reading:read_store", repeated_options=_ARRAYS),
    "csv": Format(
        (".csv", ".tsv", ".txt", ".tab", ".dat", ".data"), "csv_reading:CsvTable", **_TABLE
    ),
    "parquet": Format((".parquet", ".parq", ".pq"), "parquet_reading:ParquetTable", **_TABLE),
    "excel": Format((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel:ExcelTable", **_TABLE),
    "picture": Format(
        (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
        "pictures:read_picture",
        repeated_options=("picture",),
    ),
    "npy": Format((".npy",), "array_files:read_npy", repeated_options=("sample_dims",)),
    "npz": Format((".npz",), "array_files:read_npz", repeated_options=_ARRAYS),
    "mat": Format((".mat",), "array_files:read_mat", repeated_options=_ARRAYS),
    "netcdf": Format((".nc", ".nc4"), "netcdf:read_netcdf", repeated_options=("variable",)),
    "anndata": Format((".h5ad",), "annotated:read_h5ad", repeated_options=("variable",)),
}
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")  # a folder that holds one is a store
_BY_ENDING = {ending: name for name, own in FORMATS.items() for ending in own.endings}


def _format_of_folder(folder: OutputPath) -> str:
    if any((folder / name).exists() for name in ZARR_MARKS):
        return "zarr"
    has_parquet = any(suffix(file) in FORMATS["parquet"].endings for file in folder.files())
    return "parquet" if has_parquet else "zarr"


def format_name(path: AnyPath) -> str:
    """Tell a file's format by its ending, and a folder's by what it holds."""
    if isinstance(path, FileSet):
        return format_name(path.files[0])
    if not is_url(path) and Path(existing(path)).is_dir():
        return _format_of_folder(OutputPath.of(path))
    if suffix(path) not in _BY_ENDING and not (is_url(path) or is_zipped_zarr(path)):
        known = ", ".join(own.endings[0] for own in FORMATS.values() if own.endings)
        raise InputError(
            f"{public(path)} has an ending that names no known format. Give a Zarr store, or save "
            f"it as {known}."
        )
    return _BY_ENDING.get(suffix(path), "zarr")


def format_of(path: AnyPath) -> Format:
    return FORMATS[format_name(path)]

"""`open_samples`: any input as `Samples`. Each reader is imported only when it is needed."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from daskcluster.compute.rows import is_sparse
from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.file_sets import gathered
from daskcluster.io.format_table import OWN_OPTIONS, format_name, format_of
from daskcluster.io.options import ReadOptions
from daskcluster.io.origin import Origin
from daskcluster.io.paths import AnyPath, FileSet, existing
from daskcluster.io.samples import Samples, as_numbers


def open_samples(
    source: Any,
    *,
    variable: str | Sequence[str] | None = None,
    sample_dims: str | Sequence[str | int] | None = None,
    columns: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    id_column: str | None = None,
    weights: Any = None,
    na_values: Sequence[str | float] | None = None,
    picture: str | None = None,
    sheet: str | None = None,
    delimiter: str | None = None,
    decimal: str = ".",
    thousands: str | None = None,
    header_line: int | None = None,
    skip_rows: int = 0,
    encoding: str = "utf-8",
    absent_chunks: str = "raise",
    storage_options: dict[str, Any] | None = None,
) -> Samples:
    """Open rows to cluster, keeping what is needed to put labels back on the grid or index.

    Parameters
    ----------
    source : a NumPy, sparse, Dask, Zarr or xarray array, a table, an AnnData, or a path or URL
        Files may be Zarr, Parquet, CSV, Excel, .npy, .npz, .mat, netCDF, .h5ad, rasters or
        pictures. A pattern, a list or a folder of files is one input.
    variable : which array of a group or file; several become features side by side
    sample_dims : the dimensions, by name or position, that index samples; the rest are features
    columns : the features of a table. By default all columns of numbers that are not ids.
    categorical : further columns, each of whose values becomes a feature of 0 or 1
    id_column : the column that names each row in outputs
    weights : a weight for each row, or the name of the column or variable that holds them
        "coslat" is the cosine of a cube's latitude, unless a variable has that name. Named
        weights that lie on the features' dimensions weigh the features.
    na_values : further numbers or words that mean "missing"
    picture : "colors" for each pixel's colour, or "points" for the places of bright pixels
    sheet : the name of a workbook's sheet
    delimiter, decimal, thousands, encoding : how a CSV file is written
    header_line : the line of a CSV file's header, counting from 1, or 0 if it has none
    skip_rows : how many rows after that header are not data, such as a row of units
    absent_chunks : "fill" reads a Zarr chunk that is not stored as the fill value
    storage_options : for fsspec, with a URL
    """
    settings = dict(locals())
    del settings["source"], settings["weights"]
    return read(source, weights, **settings)


def read_options(weights: Any = None, **settings: Any) -> ReadOptions:
    return ReadOptions(weights_name=weights if isinstance(weights, str) else None, **settings)


def read(source: Any, weights: Any = None, **settings: Any) -> Samples:
    """Do what `open_samples` does, taking any field of `ReadOptions`."""
    if is_shuffled_pair(source, weights):
        source = source.assign(sample_weight_=weights)
        weights = "sample_weight_"
    options = read_options(weights, **settings)
    source = gathered(source, options.storage_options)
    samples = (
        replace(_read_path(source, options), origin=Origin(existing(source), options))
        if isinstance(source, str | PathLike)
        else _read_object(source, options)
    )
    if options.columns and not _is_table(source):
        from daskcluster.io.matching import select_features

        samples = select_features(samples, options.columns)
    samples = samples.with_missing(options.missing_numbers)
    for_new_rows = {"na_values": list(map(str, options.na_values)), "usual_ids": options.id_column}
    samples = replace(
        samples,
        reading=samples.reading | {k: v for k, v in for_new_rows.items() if v},
        unchosen=None if options.columns else _unchosen(source, samples),
        notes=_notes(source, samples, options, weights),
        reopen=samples.reopen or (partial(read, source, **settings) if samples.unused else None),
    )
    if weights is None or isinstance(weights, str):
        return samples
    return samples.with_weights(_aligned(weights, samples))


def _notes(source: Any, samples: Samples, options: ReadOptions, weights: Any) -> dict[str, Any]:
    notes = samples.notes | {"options": samples.notes.get("options", {}) | options.given()}
    if isinstance(source, str):
        notes |= {"format": format_name(source), "n_files": len(getattr(source, "files", [source]))}
    return notes | {"weighted": weights is not None or samples.weights is not None}


def _unchosen(source: Any, samples: Samples) -> str | None:
    if isinstance(source, Samples):
        return source.unchosen
    if _is_table(source):
        return "file" if isinstance(source, str | PathLike) else "frame"
    # Other rows with named features are records, or a table that has been converted.
    return "frame" if len(samples.rows.dims) == 1 and samples.features.names else None


def read_like(
    source: Any, features: Axes, fitted_with: dict[str, Any], model_name: str, **settings: Any
) -> Samples:
    """Read new rows for a model, with its features in its order. Weights are not carried over."""
    is_plain = type(source) is np.ndarray and source.ndim == 2 and source.dtype.kind == "f"
    if is_plain and source.shape[1:] == features.shape and not (settings or fitted_with):
        return Samples.of_matrix(source)  # the rest takes longer than labelling a thousand rows
    source = gathered(source, settings.get("storage_options"))
    for name, value in fitted_with.items():
        if not settings.get(name) and _takes(source, name):
            settings[name] = value
    samples = read(source, fitted=features, **settings)
    new = samples.features
    if new.coords or new.labelled or new.units or new.shape != features.shape:
        from daskcluster.io.matching import match_features

        return match_features(samples, features, model_name)
    return samples


def options_again(source: Any, notes: dict[str, Any]) -> dict[str, Any]:
    """Return those of an earlier input's keywords that suit this one, which is `gathered`."""
    given = notes.get("options", {})
    if isinstance(source, str) and format_name(source) == notes.get("format"):
        return given
    for_any_table = ("columns", "categorical", "id_column", "weights", "na_values")
    if "left_out" in notes and _is_table(source):
        return {name: given[name] for name in for_any_table if name in given}
    if "variables" in notes and _is_a(source, "xarray", "DataArray", "Dataset"):
        return {name: given[name] for name in ("sample_dims", "weights") if name in given}
    return {}


def _takes(source: Any, option: str) -> bool:
    """Tell whether an option that read the fitted input makes sense for this one."""
    if option not in OWN_OPTIONS:
        return True
    if isinstance(source, str | PathLike):
        return option in format_of(source).repeated_options
    if option == "sample_dims":  # by position
        return getattr(source, "ndim", 0) > 2
    if option == "categorical":
        return _is_table(source) or (_is_records(source) and not hasattr(source, "dims"))
    has_variables = _is_a(source, "xarray", "Dataset") or _is_a(source, "anndata", "AnnData")
    return option == "variable" and has_variables


def _is_a(value: Any, module: str, *names: str) -> bool:
    """Test a type without importing its library, which a value of that type would have done."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, n) for n in names))


def is_shuffled_pair(table: Any, column: Any) -> bool:
    """Tell a Dask table and Series that keep their rows together only as one table."""
    are_lazy = _is_a(table, "dask.dataframe", "DataFrame", "Series") and _is_a(
        column, "dask.dataframe", "Series"
    )
    return are_lazy and any(map(_reader("dask_tables").is_shuffled, (table, column)))


def _is_table(source: Any) -> bool:
    if isinstance(source, str | PathLike):
        return format_of(source).is_table
    return _is_a(source, "pandas", "DataFrame") or _is_a(source, "dask.dataframe", "DataFrame")


def _is_records(source: Any) -> bool:
    return hasattr(source, "to_pandas") or bool(
        isinstance(source, np.ndarray) and source.dtype.names
    )


def _aligned(weights: Any, samples: Samples) -> Any:
    """Match labelled weights to the rows by label rather than by position."""
    if _is_a(weights, "xarray", "DataArray") and samples.rows.labelled:
        return _reader("cubes").flat_weights(weights, samples.rows)
    index = samples.rows.index
    if _is_a(weights, "pandas", "Series") and _is_a(index, "pandas", "Index"):
        if weights.index.equals(index):
            return weights
        if not (weights.index.is_unique and index.isin(weights.index).all()):
            raise InputError(
                "sample_weight has another index than the table. Reindex it, or pass an array."
            )
        return weights.reindex(index)
    if _is_a(weights, "pandas", "Series") or _is_a(weights, "dask.dataframe", "Series"):
        from daskcluster.io.labels import as_labels

        return as_labels(weights).in_order_of(samples.rows, "values of sample_weight")
    return weights


def _reader(name: str) -> Any:
    return import_module(f"daskcluster.io.formats.{name}")


def _read_path(path: AnyPath, options: ReadOptions) -> Samples:
    if isinstance(path, FileSet) and format_name(path) != "parquet":  # whose reader takes many
        from daskcluster.io.joining import read_joined

        return read_joined(path.files, options, _read_path)
    kind = format_of(path)
    return kind.open(path, options).samples() if kind.is_table else kind.open(path, options)


def _read_object(source: Any, options: ReadOptions) -> Samples:
    if isinstance(source, Samples):
        options.allow("Samples, which are already open", "columns")
        return source
    if _is_a(source, "zarr", "Array", "Group"):
        return _reader("zarr_reading").read_zarr(source, options)
    if _is_a(source, "xarray", "DataArray"):
        return _reader("cubes").read_cube(source, options)
    if _is_a(source, "xarray", "Dataset"):
        return _reader("cubes").read_dataset(source, options)
    if _is_a(source, "pandas", "DataFrame"):
        return _reader("dataframes").read_pandas(source, options)
    if _is_a(source, "dask.dataframe", "DataFrame"):
        return _reader("dask_tables").read_dask_frame(source, options)
    if _is_a(source, "anndata", "AnnData"):
        return _reader("annotated").read_anndata(source, options)
    if _is_records(source):
        return _reader("dataframes").read_records(source, options)
    options.allow("an array", *["sample_dims"] * (not is_sparse(source)))
    if options.sample_dims:
        return _reader("cubes").read_array(as_numbers(source, "X"), options)
    return Samples.of_matrix(source)

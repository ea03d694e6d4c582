"""`open_samples`: any input as `Samples`. Each reader is imported only when it is needed."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.format_table import OWN_OPTIONS, format_of
from daskcluster.io.options import ReadOptions
from daskcluster.io.origin import Origin
from daskcluster.io.paths import AnyPath, existing
from daskcluster.io.samples import Samples, as_numbers


def open_samples(
    source: Any,
    *,
    variable: str | Sequence[str] | None = None,
    sample_dims: str | Sequence[str | int] | None = None,
    columns: Sequence[str] | None = None,
    id_column: str | None = None,
    weights: Any = None,
    na_values: Sequence[str | float] | None = None,
    picture: str | None = None,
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
    source : a NumPy, Dask, Zarr or xarray array, a pandas or Dask table, or a path or URL
        Files may be Zarr, Parquet, CSV, .npy, .npz, .mat, netCDF or pictures.
    variable : which array of a group or file; several become features side by side
    sample_dims : the dimensions, by name or position, that index samples; the rest are features
    columns : the features of a table. By default all columns of numbers that are not ids.
    id_column : the column that names each row in outputs
    weights : a weight for each row, or the name of the column or variable that holds them
        "coslat" is the cosine of a cube's latitude, unless a variable has that name.
    na_values : further numbers or words that mean "missing"
    picture : "colors" for each pixel's colour, or "points" for the places of bright pixels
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
    )
    if weights is None or isinstance(weights, str):
        return samples
    return samples.with_weights(_aligned(weights, samples))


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
    for name, value in fitted_with.items():
        if not settings.get(name) and _takes(source, name):
            settings[name] = value
    samples = read(source, fitted=features, **settings)
    new = samples.features
    if new.coords or new.labelled or new.units or new.shape != features.shape:
        from daskcluster.io.matching import match_features

        return match_features(samples, features, model_name)
    return samples


def _takes(source: Any, option: str) -> bool:
    """Tell whether an option that read the fitted input makes sense for this one."""
    if option not in OWN_OPTIONS:
        return True
    if isinstance(source, str | PathLike):
        return option in format_of(source).repeated_options
    if option == "sample_dims":  # by position
        return getattr(source, "ndim", 0) > 2
    return option == "variable" and _is_a(source, "xarray", "Dataset")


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
    if hasattr(source, "to_pandas") or (isinstance(source, np.ndarray) and source.dtype.names):
        return _reader("dataframes").read_records(source, options)
    options.allow("an array", "sample_dims")
    if options.sample_dims:
        return _reader("cubes").read_array(as_numbers(source, "X"), options)
    return Samples.of_matrix(source)

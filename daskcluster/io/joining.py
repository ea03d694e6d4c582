"""Join many files into one input, along the one dimension in which they differ."""

import math
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from daskcluster.errors import InputError, InputWarning
from daskcluster.io.axes import Axes, is_lazy
from daskcluster.io.format_table import format_name, format_of
from daskcluster.io.formats.columns import plan_columns
from daskcluster.io.formats.dataframes import with_lazy_ids
from daskcluster.io.matching import plain_unit
from daskcluster.io.options import ReadOptions, listed
from daskcluster.io.paths import public
from daskcluster.io.periods import calendar_of
from daskcluster.io.samples import Samples

Reader = Callable[[str, ReadOptions], Samples]
_JOINABLE = ("zarr", "netcdf", "npy", "npz", "csv")


def _read_each(files: list[str], options: ReadOptions, read: Reader) -> list[Samples]:
    parts = []
    for file in files:
        try:
            parts.append(read(file, options))
        except InputError as error:
            named = public(file) in str(error)
            raise error if named else InputError(f"In {public(file)}: {error}") from None
    return parts


def _are_alike(ours: Any, theirs: Any) -> bool:
    if ours.shape != theirs.shape or (ours.ndim == 1 and is_lazy(ours)):  # ids are not read for it
        return False
    ours, theirs = map(np.asarray, (ours, theirs))
    if ours.dtype.kind == theirs.dtype.kind == "f":
        return np.allclose(ours, theirs, rtol=2e-7, atol=0, equal_nan=True)
    return ours.dtype.kind == theirs.dtype.kind and np.array_equal(ours, theirs)


def _differing(ours: Axes, theirs: Axes) -> set[str]:
    """Return the dimensions of another length, or with other coordinates of their own."""
    found = {dim for dim, a, b in zip(ours.dims, ours.shape, theirs.shape, strict=True) if a != b}
    for name, (dims, values, _) in ours.coords.items():
        if len(dims) == 1 and not _are_alike(values, theirs.coords[name][1]):
            found.add(dims[0])
    return found


def _outline(part: Samples) -> dict[str, Any]:
    """Return what every file must share."""
    sides = part.rows, part.features
    coords = {name: coord for side in sides for name, coord in side.coords.items()}
    units = part.features.units | {name: attrs.get("units") for name, (*_, attrs) in coords.items()}
    crs = [side.grid_mapping.get("crs_wkt") for side in sides]
    return {
        "variables": part.notes.get("variables"),
        "dimensions": [*part.rows.dims, *part.features.dims],
        "coordinates": sorted(coords),
        "units": sorted(plain_unit(str(unit)) for unit in units.values() if unit),
        "a grid mapping": [text[:60] for text in crs if text],
        "weights": part.weights is not None,
        "sparse rows": part.is_sparse,
    }


def _mismatch(file: str, first: str, what: str) -> InputError:
    return InputError(
        f"{public(file)} does not match {public(first)}: {what}. Leave it out, or make them alike."
    )


def _join_dimension(files: list[str], parts: list[Samples]) -> str:
    first = parts[0]
    expected = _outline(first)
    differences = []
    for file, part in zip(files, parts, strict=True):
        for what, value in _outline(part).items():
            if value != expected[what]:
                raise _mismatch(file, files[0], f"it has {what} {value}, not {expected[what]}")
        differences.append(
            _differing(first.rows, part.rows) | _differing(first.features, part.features)
        )
    dim = _likeliest(first, Counter(dim for own in differences[1:] for dim in own))
    if dim is None:
        raise InputError(
            f"{public(files[0])} and {public(files[1])} have the same coordinates, so neither "
            "follows the other. Give each its own times, or leave copies out."
        )
    for file, own in zip(files[1:], differences[1:], strict=True):
        if others := sorted(own - {dim}):
            raise _mismatch(file, files[0], f"it differs along {listed(others)}, not only {dim!r}")
    return dim


def _likeliest(first: Samples, counts: Counter) -> str | None:
    rows = first.rows
    features = first.features
    if not (rows.labelled or features.labelled):  # plain arrays go by their first dimension
        is_across = "0" not in first.reading.get("sample_dims", ["0"])
        return features.dims[0] if is_across else rows.dims[0]
    coords = rows.coords | features.coords
    dims = [*rows.dims, *features.dims]
    candidates = [dim for dim in dims if counts[dim]] or [d for d in dims if d not in coords]

    def is_time(dim: str) -> bool:
        return dim.lower() == "time" or (dim in coords and calendar_of(coords[dim]) is not None)

    return max(candidates, key=lambda dim: (is_time(dim), counts[dim]), default=None)


def _joined_axes(files: list[str], sides: list[Axes], dim: str) -> Axes:
    first = sides[0]
    axis = first.dims.index(dim)
    lengths = [side.shape[axis] for side in sides]
    coords = dict(first.coords)
    for name, (dims, values, attrs) in first.coords.items():
        if dim in dims:
            join = da.concatenate if is_lazy(values) else np.concatenate
            coords[name] = dims, join([s.coords[name][1] for s in sides], dims.index(dim)), attrs
    if dim in coords and calendar_of(coords[dim]) is not None:
        times = pd.Index(np.asarray(coords[dim][1]))
        owners = np.repeat(files, lengths)
        for time in times[times.duplicated()].unique():
            if len(set(both := owners[times == time])) > 1:
                raise InputError(
                    f"{public(both[0])} and {public(both[-1])} both hold {dim} = {time}, which "
                    "would count twice. Leave one out."
                )
    shape = (*first.shape[:axis], sum(lengths), *first.shape[axis + 1 :])
    return replace(first, shape=shape, coords=coords)


def _joined_along(arrays: list[Any], sides: list[Axes], dim: str) -> Any:
    """Join arrays whose first axis runs over these sides."""
    if arrays[0] is None:
        return None
    arrays = list(map(da.asarray, arrays))
    if dim == sides[0].dims[0]:
        return da.concatenate(arrays)
    cubes = [side.unflatten(array) for side, array in zip(sides, arrays, strict=True)]
    whole = da.concatenate(cubes, sides[0].dims.index(dim))
    whole = whole.rechunk(dict.fromkeys(range(1, len(sides[0].dims)), -1))
    return whole.reshape(-1, *arrays[0].shape[1:])


def _as_stored(parts: list[Samples]) -> list[Any]:
    """Return each part's rows in the blocks of its file; nothing if all are read that way."""
    if all(part.by_columns is None for part in parts):
        return []
    return [part.data if part.by_columns is None else part.by_columns for part in parts]


def _one_after_another(files: list[str], parts: list[Samples], dim: str) -> Samples:
    sides = [part.rows for part in parts]
    data, weights = (
        _joined_along([getattr(part, name) for part in parts], sides, dim)
        for name in ("data", "weights")
    )
    stored = _as_stored(parts)
    by_columns = _joined_along(stored, sides, dim) if stored else None
    rows = _joined_axes(files, sides, dim)
    rows = with_lazy_ids(rows) if callable(rows.index) else rows
    return replace(parts[0], data=data, rows=rows, weights=weights, by_columns=by_columns)


def _side_by_side(files: list[str], parts: list[Samples], dim: str) -> Samples:
    sides = [part.features for part in parts]
    stored = _as_stored(parts)
    by_columns = _joined_along([each.T for each in stored], sides, dim).T if stored else None
    weights = _joined_along([part.feature_weights for part in parts], sides, dim)
    return replace(
        parts[0],
        data=_joined_along([part.data.T for part in parts], sides, dim).T,
        features=_joined_axes(files, sides, dim),
        by_columns=by_columns,
        feature_weights=None if weights is None else np.asarray(weights),
    )


def _read_tables(files: list[str], options: ReadOptions) -> Samples:
    """Every file gives the first one's columns, and the categories of all."""
    kind = format_of(files[0])
    tables: list[Any] = _read_each(files, options, kind.open)
    names = tables[0].head.column_names
    for file, table in zip(files, tables, strict=True):
        if lacking := set(names) ^ set(table.head.column_names):
            raise _mismatch(file, files[0], f"only one has {listed(sorted(lacking))}")
    plan = plan_columns(tables[0].head, options, (), tables)
    for table in tables:
        table.plan = plan
    opened: dict[str, Any] = dict(zip(files, tables, strict=True))
    parts = _read_each(files, options, lambda file, _: opened[file].samples())
    return _one_after_another(files, parts, parts[0].rows.dims[0])


def read_joined(files: list[str], options: ReadOptions, read: Reader) -> Samples:
    if format_name(files[0]) not in _JOINABLE:
        raise InputError(
            f"Files like {public(files[0])} cannot be joined. Give one, or many of Zarr, netCDF, "
            "NumPy, Parquet or CSV."
        )
    if format_of(files[0]).is_table:
        return _read_tables(files, options)
    parts = _read_each(files, replace(options, joined_width=1), read)
    dim = _join_dimension(files, parts)
    if dim in parts[0].rows.dims:
        return _one_after_another(files, parts, dim)
    # Each block of rows takes a part of every file, so those parts must be that much shorter.
    width = sum(math.prod(part.features.shape) for part in parts)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        parts = _read_each(files, replace(options, joined_width=width), read)
    return _side_by_side(files, parts, dim)

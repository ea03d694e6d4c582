"""A fitted model, and optionally its labels and scores, as a Zarr group that xarray opens."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
import zarr

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.formats.checked_store import open_node
from daskcluster.io.formats.zarr_reading import open_dataset
from daskcluster.io.labels import Labels
from daskcluster.io.paths import AnyPath, public
from daskcluster.io.stores.publishing import Resumable
from daskcluster.io.stores.stored_axes import (
    coordinates_attribute,
    describe_axes,
    restore_axes,
    stored_dims,
)
from daskcluster.io.stores.zarr_writing import FORMAT_VERSION, new_store, write_variables

_LIBRARIES = ("numpy", "numba", "dask", "zarr")
_PREPROCESSED = "preprocessed_feature"  # the dimension, if preprocessing has changed the width


def _plain(value: Any) -> Any:
    """Return a value with NumPy's numbers as Python's, at any depth."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, PathLike):
        return fspath(value)
    if callable(value):
        raise InputError(
            "A model that holds a function cannot be stored, since stores hold no code. Fit on "
            'what the function computes instead, as with kernel="precomputed".'
        )
    return value.item() if isinstance(value, np.generic) else value


class Contents(NamedTuple):
    """A part of a store. A last dimension named "feature" goes back on the input's own."""

    arrays: dict[str, tuple[tuple[str, ...], np.ndarray]]  # with their dimensions
    attrs: dict[str, Any]


def write_run(
    path: AnyPath,
    parts: list[Contents],
    features: Axes,
    rows: Axes | None,
    row_arrays: dict[str, Any],
    overwrite: bool,
    job: Resumable | None = None,
) -> None:
    """`row_arrays`, such as "labels", have a value for each of the `rows`."""
    arrays = {name: array for part in parts for name, array in part.arrays.items()}
    attrs = {name: _plain(value) for part in parts for name, value in part.attrs.items()}
    attrs["library_versions"] = {library: version(library) for library in _LIBRARIES}
    taken = {"labels", _PREPROCESSED, *arrays, *(d for dims, _ in arrays.values() for d in dims)}
    attrs["features"], coords = describe_axes(features, taken - {"feature"})
    variables = {}
    for name, (dims, values) in arrays.items():
        if dims[-1] != "feature":
            variables[name] = xr.Variable(dims, values)
        elif values.shape[-1] != math.prod(features.shape):
            variables[name] = xr.Variable((*dims[:-1], _PREPROCESSED), values)
        else:
            dims = dims[:-1] + stored_dims(attrs["features"])
            cube = features.unflatten_columns(np.asarray(values))
            marks = coordinates_attribute(coords)
            if name == "centers" and "" in features.units:
                marks["units"] = features.units[""]
            variables[name] = xr.Variable(dims, cube, marks)
    if rows is not None:
        taken |= {*row_arrays, *attrs["features"]["stored_names"].values()}
        attrs["rows"], row_coords = describe_axes(rows, taken)
        marks = coordinates_attribute(row_coords)
        for name, values in row_arrays.items():
            variables[name] = xr.Variable(stored_dims(attrs["rows"]), rows.unflatten(values), marks)
        coords |= row_coords
    with new_store(path, overwrite, job) as group:
        write_variables(group, variables | coords, "write-labels")
        group.attrs.update(attrs)


class OpenRun:
    """A whole store, whose arrays are read when asked for."""

    def __init__(self, group: zarr.Group) -> None:
        self.attrs: dict[str, Any] = dict(group.attrs)
        self._dataset = open_dataset(dict(group.arrays()), fill_absent=False)
        self.features = restore_axes(self.attrs["features"], self._dataset, eager=True)

    def __contains__(self, name: str) -> bool:
        return name in self._dataset.variables

    def read(self, name: str) -> np.ndarray:
        array = self._dataset[name].compute(scheduler="synchronous")
        n_dims = len(self.features.dims)
        if array.dims[-n_dims:] == stored_dims(self.attrs["features"]):
            return array.values.reshape(*array.shape[:-n_dims], math.prod(array.shape[-n_dims:]))
        return array.values

    def labels(self) -> Labels | None:
        if "labels" not in self:
            return None
        rows = restore_axes(self.attrs["rows"], self._dataset)
        rows = replace(rows, labelled=rows.labelled or bool(rows.coords))
        return Labels(self._dataset["labels"].data.reshape(-1), rows)


@contextmanager
def opened_run(path: AnyPath) -> Iterator[OpenRun]:
    """Lend a store, and blame its metadata for a part that turns out to be lacking."""
    try:
        yield OpenRun(_whole_run(open_node(path), public(path)))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The metadata of {public(path)} is damaged ({type(error).__name__}: {error}). Copy or "
            "write it again."
        ) from None


def _whole_run(group: Any, path: str) -> zarr.Group:
    if not isinstance(group, zarr.Group) or "estimator" not in group.attrs:
        raise InputError(f"{path} holds no model. Give a run store, or a path from model.save.")
    attrs: Mapping[str, Any] = group.attrs
    if not attrs.get("complete"):
        raise InputError(f"{path} was never finished. Run the job that wrote it again.")
    if attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {attrs['format_version']}, from daskcluster "
            f"{attrs['daskcluster_version']}. Upgrade daskcluster to open it."
        )
    return group

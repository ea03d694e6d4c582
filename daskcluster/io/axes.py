"""What the rows and the columns of a matrix were in the input, so that results can go back."""

import math
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from daskcluster.errors import InputError

# A coordinate as xarray takes it: (dimensions, values, attributes).
Coordinates = dict[str, tuple[tuple[str, ...], Any, dict[str, Any]]]
GRID_MAPPING = "spatial_ref"  # the coordinate that holds it, as rioxarray names it


def is_lazy(array: Any) -> bool:
    return hasattr(array, "compute_chunk_sizes")


@dataclass(frozen=True, eq=False)
class Axes:
    """The dimensions that were flattened, in C order, into one side of the matrix.

    labelled : whether the input named them, so that results should be labelled too
    index : a table's pandas index, or a function that puts lazy labels on its lazy index
    has_order : False for rows that the input gives in another order each time
    units : those of the features' values, for each variable that names any
    stacked : the coordinates that together index each stacked dimension
    grid_mapping : the CF attributes that put these dimensions on the Earth, if the input has them
    """

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: Coordinates = field(default_factory=dict)
    labelled: bool = False
    index: Any = None
    has_order: bool = True
    units: dict[str, str] = field(default_factory=dict)
    stacked: dict[str, list[str]] = field(default_factory=dict)
    grid_mapping: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, cube: Any, dims: tuple[str, ...]) -> Axes:
        """Take some dimensions of an xarray object, with the coordinates that lie on them."""
        coords = {
            str(name): (coord.dims, coord.data, coord.attrs)
            for name, coord in cube.coords.items()
            if coord.dims and set(coord.dims) <= set(dims) and not _is_stacked(cube, name)
        }
        stacked = {dim: list(cube.indexes[dim].names) for dim in dims if _is_stacked(cube, dim)}
        shape = tuple(cube.sizes[dim] for dim in dims)
        return cls(dims, shape, coords, labelled=True, stacked=stacked)

    @classmethod
    def of_table(cls, n_rows: int, ids: dict[str, Any], index: Any = None) -> Axes:
        coords: Coordinates = {name: (("sample",), values, {}) for name, values in ids.items()}
        return cls(("sample",), (n_rows,), coords, index=index)

    @classmethod
    def named_features(cls, names: list[str]) -> Axes:
        return cls(
            ("feature",), (len(names),), {"feature": (("feature",), np.array(names, object), {})}
        )

    @property
    def names(self) -> list[str] | None:
        """The names along a single dimension whose coordinate is text."""
        if len(self.dims) != 1 or self.dims[0] not in self.coords:
            return None
        values = np.asarray(self.coords[self.dims[0]][1]).tolist()
        return values if all(isinstance(value, str) for value in values) else None

    def feature_names(self) -> list[str]:
        """Return a name for each place: its own, its coordinates, or its number."""
        if self.names is not None:
            return self.names
        size = math.prod(self.shape)
        places = self.describe(slice(0, size))
        return self.as_text(places) or [f"{self.dims[0]} {number}" for number in range(size)]

    def as_text(self, described: dict[str, Any]) -> list[str]:
        """Put what `describe` gives into words, by the dimensions' own coordinates if any."""
        places = {name: described[name] for name in self.dims if name in described} or described
        columns = [
            [f"{name} {text}" for text in _as_text(np.asarray(at))] for name, at in places.items()
        ]
        return list(map(", ".join, zip(*columns, strict=True)))

    def check_order(self, what: str, remedy: str = "Call persist() on the table first.") -> None:
        """Refuse something that goes with the rows by position, if they have none."""
        if not self.has_order:
            raise InputError(
                "After a merge, a sort or another shuffle, Dask gives a table's rows in another "
                f"order each time, so {what} cannot go by position. {remedy}"
            )

    def check_identified(self) -> None:
        if not self.coords:
            self.check_order("an output", "Name its id_column, or call persist() on it first.")

    def describe(self, rows: np.ndarray | slice) -> dict[str, Any]:
        """Return the ids, which may be lazy, or the coordinates on the grid, of these rows."""
        if len(self.dims) == 1:
            return {name: values[rows] for name, (_, values, _) in self.coords.items()}
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        places = dict(zip(self.dims, np.unravel_index(numbers, self.shape), strict=True))
        return places | {
            name: np.asarray(values)[tuple(places[dim] for dim in dims)]
            for name, (dims, values, _) in self.coords.items()
        }

    def unflatten(self, values: Any) -> Any:
        """Reshape the first axis of a NumPy or Dask array into these dimensions."""
        if is_lazy(values) and len(self.shape) > 1:
            # Only chunks that hold whole slices of the grid can be reshaped one by one.
            step = math.prod(self.shape[1:])
            values = values.rechunk({0: step * max(values.chunksize[0] // step, 1)})
        return values.reshape(*self.shape, *values.shape[1:])

    def unflatten_columns(self, values: Any) -> Any:
        """Reshape the last axis of a NumPy or Dask array into these dimensions."""
        values = values.rechunk({values.ndim - 1: -1}) if is_lazy(values) else values
        return values.reshape(*values.shape[:-1], *self.shape)

    def wrap_labels(self, labels: Any) -> Any:
        """Put one value for each row on the table's index or the cube's grid."""
        if callable(self.index):
            return self.index(labels)
        if self.index is not None:
            import pandas as pd

            return pd.Series(labels, self.index, name="labels")
        if not self.labelled:
            return self.unflatten(labels)
        return self._as_cube(self.unflatten(labels), self.dims, "labels")

    def _as_cube(self, values: Any, dims: tuple[str, ...], name: str) -> Any:
        import xarray as xr

        cube = xr.DataArray(values, self.coords, dims, name=name)
        if self.grid_mapping:
            cube = cube.assign_coords({GRID_MAPPING: ((), 0, self.grid_mapping)})
            cube.attrs["grid_mapping"] = GRID_MAPPING
        return cube.set_index(cast(Any, self.stacked)) if self.stacked else cube

    def wrap_centers(self, centers: np.ndarray) -> Any:
        """Put (k, n_features) centres under the table's column names or on the cube's axes."""
        if self.labelled:
            cube = self._as_cube(
                self.unflatten_columns(centers), ("cluster", *self.dims), "centers"
            )
            return cube.assign_attrs({"units": self.units[""]} if "" in self.units else {})
        if self.names is None:
            return centers
        import pandas as pd

        return pd.DataFrame(centers, columns=self.names).rename_axis(index="cluster")


def _is_stacked(cube: Any, name: str) -> bool:
    """Tell a stacked dimension's tuples, which its level coordinates repeat."""
    return name in cube.dims and getattr(cube.indexes.get(name), "nlevels", 1) > 1


def _as_text(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "M":
        return np.datetime_as_string(values, "auto").tolist()
    return [f"{value:.7g}" if values.dtype.kind == "f" else str(value) for value in values]


def plain_attributes(attrs: dict[Any, Any]) -> dict[str, Any]:
    """Return those that JSON can hold, and that say nothing of how values are stored."""
    plain = {str(key): np.asarray(value) for key, value in attrs.items() if key != "_FillValue"}
    return {key: value.tolist() for key, value in plain.items() if value.dtype.kind in "biufU"}

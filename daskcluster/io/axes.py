"""What the rows and the columns of a matrix were in the input, so that results can go back."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskcluster.errors import InputError

# A coordinate as xarray takes it: (dimensions, values, attributes).
Coordinates = dict[str, tuple[tuple[str, ...], Any, dict[str, Any]]]


def is_lazy(array: Any) -> bool:
    return hasattr(array, "compute_chunk_sizes")


@dataclass(frozen=True, eq=False)
class Axes:
    """The dimensions that were flattened, in C order, into one side of the matrix.

    labelled : whether the input named them, so that results should be labelled too
    index : a table's pandas index, or a function that puts lazy labels on its lazy index
    has_order : False for rows that the input gives in another order each time
    units : those of the features' values, for each variable that names any
    """

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: Coordinates = field(default_factory=dict)
    labelled: bool = False
    index: Any = None
    has_order: bool = True
    units: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cube: Any, dims: tuple[str, ...]) -> "Axes":
        """Take some dimensions of an xarray object, with the coordinates that lie on them."""
        coords = {
            str(name): (coord.dims, coord.data, coord.attrs)
            for name, coord in cube.coords.items()
            if coord.dims and set(coord.dims) <= set(dims) and not _is_stacked(cube, name)
        }
        return cls(dims, tuple(cube.sizes[dim] for dim in dims), coords, labelled=True)

    @classmethod
    def of_table(cls, n_rows: int, ids: dict[str, Any], index: Any = None) -> "Axes":
        coords: Coordinates = {name: (("sample",), values, {}) for name, values in ids.items()}
        return cls(("sample",), (n_rows,), coords, index=index)

    @classmethod
    def named_features(cls, names: list[str]) -> "Axes":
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
        import xarray as xr

        return xr.DataArray(self.unflatten(labels), self.coords, self.dims, name="labels")

    def wrap_centers(self, centers: np.ndarray) -> Any:
        """Put (k, n_features) centres under the table's column names or on the cube's axes."""
        if self.labelled:
            import xarray as xr

            cube = self.unflatten_columns(centers)
            return xr.DataArray(cube, self.coords, ("cluster", *self.dims), name="centers")
        if self.names is None:
            return centers
        import pandas as pd

        return pd.DataFrame(centers, columns=self.names).rename_axis(index="cluster")


def _is_stacked(cube: Any, name: str) -> bool:
    """Tell a stacked dimension's tuples, which its level coordinates repeat."""
    return name in cube.dims and getattr(cube.indexes.get(name), "nlevels", 1) > 1

"""Keep `Axes` in a store: coordinates as arrays, and the rest as an attribute."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from daskcluster.io.axes import GRID_MAPPING, Axes, is_lazy


def stored_name(name: str, taken: Collection[str]) -> str:
    """Return a user's name as a harmless file name that none of the store's own arrays has."""
    safe = re.sub(r"\W", "_", name)[:100]
    return f"input_{safe}" if safe.lower() in taken or safe.startswith("__") or not safe else safe


def describe_axes(
    axes: Axes, taken: Collection[str]
) -> tuple[dict[str, Any], dict[str, xr.Variable]]:
    """Return the attribute and the coordinate arrays that `restore_axes` needs."""
    names = {name: stored_name(name, taken) for name in (*axes.dims, *axes.coords)}
    variables: dict[str, Any] = {
        names[name]: xr.Variable([names[dim] for dim in dims], values, attrs)
        for name, (dims, values, attrs) in axes.coords.items()
    }
    description = {
        "dims": list(axes.dims),
        "shape": list(axes.shape),
        "labelled": axes.labelled,
        "stored_names": names,
        "units": axes.units,
        "stacked": axes.stacked,
        "grid_mapping": axes.grid_mapping,
    }
    if axes.grid_mapping:
        variables[GRID_MAPPING] = xr.Variable((), 0, axes.grid_mapping)
    return description, variables


def stored_dims(description: dict[str, Any]) -> tuple[str, ...]:
    return tuple(description["stored_names"][dim] for dim in description["dims"])


def coordinates_attribute(*variables: dict[str, xr.Variable]) -> dict[str, str]:
    """Return what tells xarray that these arrays are coordinates."""
    names = [name for group in variables for name, v in group.items() if v.dims != (name,)]
    mapping = {"grid_mapping": GRID_MAPPING} if GRID_MAPPING in names else {}
    return {"coordinates": " ".join(names), **mapping} if names else {}


def restore_axes(description: dict[str, Any], dataset: xr.Dataset, eager: bool = False) -> Axes:
    original = {stored: name for name, stored in description["stored_names"].items()}
    coords = {}
    for stored, name in original.items():
        if stored in dataset.variables:
            variable = dataset.variables[stored]
            values = np.asarray(variable) if eager and is_lazy(variable.data) else variable.data
            coords[name] = tuple(original[dim] for dim in variable.dims), values, variable.attrs
    dims = tuple(description["dims"])
    shape = tuple(description["shape"])
    optional = {name: description.get(name, {}) for name in ("units", "stacked", "grid_mapping")}
    return Axes(dims, shape, coords, description["labelled"], **optional)

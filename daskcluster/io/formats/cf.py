"""The Climate and Forecast conventions: packed values, marks for missing ones, and times."""

import operator
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

_PACKING = ("scale_factor", "add_offset", "_Unsigned")
_MARKS = ("_FillValue", "missing_value", "nodata")
_LIMITS = ("valid_range", "valid_min", "valid_max")
# What netCDF holds where nothing was written, unless told otherwise. Bytes have no such value.
_DEFAULT_FILLS = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36}
_DEFAULT_FILLS |= {"i2": -32767, "u2": 65535, "i4": -(2**31) + 1, "u4": 2**32 - 1}
_DEFAULT_FILLS |= {"i8": -(2**63) + 2, "u8": 2**64 - 2}
_MAP_AXES = {
    "y": ("y", "lat", "latitude", "rlat", "south_north", "degrees_north"),
    "x": ("x", "lon", "longitude", "rlon", "west_east", "degrees_east"),
}


def default_fill(dtype: np.dtype) -> Any:
    return _DEFAULT_FILLS.get(dtype.str[1:])


def marks_of(facts: Mapping[Any, Any], stored: np.dtype) -> np.ndarray:
    """Return the values that these attributes mark as missing, in the array's own type."""
    marks = [mark for name in _MARKS for mark in np.ravel(facts.get(name, ())).tolist()]
    numbers = []
    for mark in marks:
        with suppress(ValueError, TypeError):  # other text marks no number
            numbers.append(mark if isinstance(mark, int) else float(mark))
    if stored.kind == "f":
        with np.errstate(over="ignore"):
            return np.array([mark for mark in numbers if not np.isnan(mark)]).astype(stored)
    least = np.iinfo(stored).min
    most = np.iinfo(stored).max
    if "_Unsigned" in facts:  # it may be written with either sign
        least = -(2 ** (8 * stored.itemsize - 1))
        most = 2 ** (8 * stored.itemsize) - 1
    whole = [int(mark) % 2**64 for mark in numbers if least <= mark <= most and mark % 1 == 0]
    return np.array(whole, np.uint64).astype(stored)


def _unpacked(values: Any, facts: Mapping[Any, Any]) -> Any:
    packing = {name: facts[name] for name in _PACKING if name in facts}
    if values.dtype.kind == "f":
        packing.pop("_Unsigned", None)
    packed = xr.Variable([f"axis_{axis}" for axis in range(values.ndim)], values, packing)
    return xr.decode_cf(xr.Dataset({"values": packed}))["values"].data if packing else values


def _unpacked_limit(limit: Any, facts: Mapping[Any, Any], stored: np.dtype) -> Any:
    """A limit counts packed units, unless it is a float where whole numbers are stored."""
    limit = np.asarray([limit])
    if stored.kind == "f":
        return _unpacked(limit.astype(stored), facts)[0]
    if limit.dtype.kind == "f":
        return limit[0]
    if "_Unsigned" not in facts:
        limit = np.array([min(max(int(limit[0]), np.iinfo(stored).min), np.iinfo(stored).max)])
    return _unpacked(limit.astype(stored), facts)[0]


def _limits(facts: Mapping[Any, Any], stored: np.dtype) -> list[tuple[Any, bool]]:
    """Return each limit in unpacked units, and whether it is an upper one."""
    ends = facts.get("valid_range", (facts.get("valid_min"), facts.get("valid_max")))
    limits = []
    for is_upper, end in enumerate(ends if np.shape(ends) == (2,) else ()):
        if end is not None and np.asarray(end).dtype.kind in "iuf":
            is_packed = stored.kind == "f" or np.asarray(end).dtype.kind != "f"
            is_turned = is_packed and facts.get("scale_factor", 1) < 0
            limits.append((_unpacked_limit(end, facts, stored), bool(is_upper) != is_turned))
    return limits


def decoded(cube: xr.DataArray) -> xr.DataArray:
    """Unpack values and make missing ones NaN, whatever of that xarray has already done."""
    facts = cube.encoding | cube.attrs
    stored = np.dtype(cube.encoding.get("dtype", cube.dtype))
    if cube.dtype.kind not in "iuf" or stored.kind not in "iuf":
        return cube
    is_netcdf = str(facts.get("source")).lower().endswith((".nc", ".nc4"))
    if is_netcdf and facts.get("_FillValue") is None:
        facts["_FillValue"] = default_fill(stored)
    values = _unpacked(cube.data, cube.attrs)
    attrs = {k: v for k, v in cube.attrs.items() if k not in (*_PACKING, *_MARKS, *_LIMITS)}
    result = cube.copy(deep=False, data=values).drop_encoding().drop_attrs(deep=False)

    # Marks and limits are unpacked as the values were, so that both are rounded alike.
    is_float = values.dtype.kind == "f"
    tests = []
    with np.errstate(over="ignore"):
        for mark in _unpacked(marks_of(facts, stored), facts):
            tests.append(result.variable != (values.dtype.type(mark) if is_float else mark))
        for limit, is_upper in _limits(facts, stored):
            limit = values.dtype.type(limit) if is_float else limit
            tests.append(result.variable <= limit if is_upper else result.variable >= limit)
    if tests:
        result = result.where(reduce(operator.and_, tests))
    return result.assign_attrs(attrs)


def with_decoded_coordinates(dataset: xr.Dataset) -> xr.Dataset:
    """Decode each coordinate that can be. Times in months or years have no dates, and stay."""
    coords = {}
    for name, coord in dataset.coords.items():
        with suppress(ValueError, OverflowError), warnings.catch_warnings():
            warnings.simplefilter("ignore", xr.SerializationWarning)
            coords[name] = xr.decode_cf(xr.Dataset({name: coord.variable})).variables[name]
    return dataset.assign_coords(coords)


def helper_names(attributes: Mapping[str, Mapping[Any, Any]]) -> set[str]:
    """Return the variables that only describe others: cell bounds and grid mappings."""
    references = ("bounds", "climatology", "grid_mapping")
    named = " ".join(str(own.get(key, "")) for own in attributes.values() for key in references)
    return {*named.replace(":", " ").split()} | {
        name
        for name, own in attributes.items()
        if name.endswith(("_bnds", "_bounds")) or {"grid_mapping_name", "crs_wkt"} & set(own)
    }


def grid_mapping_of(name: str, attributes: Mapping[str, Mapping[Any, Any]]) -> str | None:
    """Return the grid mapping that a variable names, or else the only one that there is."""
    named = str(attributes[name].get("grid_mapping", "")).partition(":")[0].strip()
    marks = {"grid_mapping_name", "crs_wkt", "spatial_ref"}
    found = (
        [named] if named in attributes else [n for n, own in attributes.items() if marks & set(own)]
    )
    return found[0] if len(found) == 1 else None


def map_dimensions(
    dims: tuple[Any, ...], attributes: Mapping[Any, Any], y_first: bool = False
) -> tuple[Any, ...]:
    """Return the two of these dimensions that span a map, or none."""

    def is_axis(dim: Any, names: tuple[str, ...]) -> bool:
        own = attributes.get(dim, {})
        return any(str(word).lower() in names for word in (dim, own.get("axis"), own.get("units")))

    found = [[dim for dim in dims if is_axis(dim, names)] for names in _MAP_AXES.values()]
    pair = tuple(dim for dim in dims if [dim] in found)
    return () if len(pair) != 2 else (found[0][0], found[1][0]) if y_first else pair

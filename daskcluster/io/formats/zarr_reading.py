"""Zarr arrays and groups as `Samples`."""

import base64
import struct
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr

from daskcluster.engine.graphs import unique_name
from daskcluster.errors import InputError
from daskcluster.io.formats import annotated, cf, cubes
from daskcluster.io.formats.block_plans import Layout, plan_blocks
from daskcluster.io.formats.checked_store import CheckedArray, open_node
from daskcluster.io.options import CUBE_OPTIONS, ReadOptions, listed
from daskcluster.io.samples import Samples

_SENTINEL = 999  # a fill value this far from zero stands for "missing"


def _dimension_names(array: zarr.Array) -> tuple[str, ...] | None:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(names) if names and None not in names else None  # type: ignore[arg-type, operator]


def _attributes(array: zarr.Array) -> dict[str, Any]:
    """Return the array's attributes, with `_FillValue` set as its writer meant it."""
    attrs: dict[str, Any] = dict(array.attrs)
    by_xarray = attrs.pop("_ARRAY_DIMENSIONS", None) is not None  # in v2 it masks the fill value
    if array.dtype.kind not in "iuf":
        attrs.pop("_FillValue", None)
    elif isinstance(fill := attrs.get("_FillValue"), str):
        is_base64 = len(fill) == 12 and fill.endswith("=")  # as xarray stores floats in v3
        attrs["_FillValue"] = struct.unpack("<d", base64.b64decode(fill))[0] if is_base64 else fill
    elif array.fill_value is not None and (by_xarray or abs(float(array.fill_value)) >= _SENTINEL):
        attrs.setdefault("_FillValue", array.fill_value)
    if str(attrs.get("_FillValue")).lower() == "nan":
        del attrs["_FillValue"]
    return attrs


def _fill_means_missing(array: zarr.Array) -> bool:
    if array.dtype.kind not in "iuf" or array.fill_value is None:
        return False
    marks = cf.marks_of(_attributes(array), array.dtype)
    return bool(np.isnan(array.fill_value) or array.fill_value in marks)


def _layout(array: zarr.Array) -> Layout:
    return Layout.of(array, array.chunks, array.shards)


def lazy_array(array: zarr.Array, fill_absent: bool = False, blocks: Any = None) -> da.Array:
    """Read many stored chunks in each task, however small they are."""
    # A name from the path would let a rewritten store come back with its old values.
    return da.from_array(
        CheckedArray(array, fill_absent or _fill_means_missing(array)),
        chunks=tuple(blocks or _layout(array).of_whole_chunks(0)) if array.ndim else (),
        name=unique_name("read-zarr"),
        meta=np.empty((0,) * array.ndim, array.dtype),
        fancy=False,
        inline_array=True,
    )


def read_label_array(node: zarr.Array | zarr.Group, name: str) -> xr.DataArray:
    """Read labels with their coordinates, and with NaN where an attribute marks them missing."""
    arrays = dict(node.arrays()) if isinstance(node, zarr.Group) else {name: node}
    if _dimension_names(arrays[name]):
        return cf.decoded(open_dataset(arrays, fill_absent=False)[name])
    return cf.decoded(xr.DataArray(lazy_array(arrays[name]), attrs=_attributes(arrays[name])))


def open_dataset(
    arrays: dict[str, zarr.Array], fill_absent: bool, blocks: Any = None
) -> xr.Dataset:
    """Open arrays whose dimensions have names. Coordinates are decoded, and values are not."""
    variables = {}
    for name, array in arrays.items():
        dims = _dimension_names(array) or ()
        if len(dims) == array.ndim:
            lazy = lazy_array(array, fill_absent or dims == (name,), (blocks or {}).get(name))
            variables[name] = xr.Variable(dims, lazy, _attributes(array))
    named = " ".join(variable.attrs.pop("coordinates", "") for variable in variables.values())
    coords = {n: v for n, v in variables.items() if v.dims == (n,) or n in named.split()}
    values = {name: variable for name, variable in variables.items() if name not in coords}
    return cf.with_decoded_coordinates(xr.Dataset(coords=coords)).assign(values)


def _readable(group: Any, options: ReadOptions, name: str) -> CheckedArray:
    return CheckedArray(group[name], options.absent_chunks == "fill")


def read_zarr(node: zarr.Array | zarr.Group, options: ReadOptions) -> Samples:
    if annotated.is_anndata(node):
        return annotated.read_group(node, options, partial(_readable, node, options))
    if isinstance(node, zarr.Array):
        options.allow("a single Zarr array", "sample_dims", *["variable"] * bool(options.fitted))
        arrays = {"values": node}
        options = replace(options, variable=("values",))
    else:
        options.allow("a Zarr group", *CUBE_OPTIONS)
        arrays = dict(sorted(node.arrays()))
        options = _with_stored_options(node, options)
        for name in {*options.variable, options.weights_name or ""} - {*arrays, ""}:
            if isinstance(nested := node.get(name), zarr.Array):  # a path into a subgroup
                arrays[name] = nested
        if not arrays:
            raise InputError(
                f"The Zarr group lists no arrays. Add one of its groups to the path "
                f"({listed(sorted(node.group_keys())) or 'it has none'}), or consolidate it."
            )
    all_dims = {
        name: _dimension_names(a) or tuple(map(str, range(a.ndim))) for name, a in arrays.items()
    }
    auxiliary = " ".join(str(array.attrs.get("coordinates", "")) for array in arrays.values())
    candidates = {n: () if n in auxiliary.split() or d == (n,) else d for n, d in all_dims.items()}
    if options.weights_name == cubes.COSLAT and any(map(_dimension_names, arrays.values())):
        candidates.setdefault(cubes.COSLAT, ())  # worked out later, if it is not stored
    attributes = {name: dict(array.attrs) for name, array in arrays.items()}
    names = cubes.choose_variables(candidates, options, cf.helper_names(attributes))
    options = replace(options, variable=tuple(names))
    fill_absent = options.absent_chunks == "fill"
    first = arrays[names[0]]
    dims = all_dims[names[0]]
    row_dims = cubes.dataset_sample_dimensions(dims, len(names), options, attributes)
    if not dims:
        raise InputError("The Zarr array is a single number; it must be (n_samples, n_features).")

    def read(blocks: list[int]) -> Samples:
        if _dimension_names(first):
            alike = {name: blocks for name in names if all_dims[name] == dims}
            return cubes.read_dataset(open_dataset(arrays, fill_absent, alike), options)
        if len(names) > 1:
            raise InputError(f"{listed(names)} have no dimension names to join on. Choose one.")
        cube = xr.DataArray(lazy_array(first, fill_absent, blocks), attrs=_attributes(first))
        weights = options.weights_name and lazy_array(arrays[options.weights_name], fill_absent)
        samples = cubes.read_array(cf.decoded(cube).data, options, weights)
        return replace(
            samples, reading=samples.reading | ({"variable": names} if len(arrays) > 1 else {})
        )

    row_axes = [dims.index(dim) for dim in row_dims]
    blocks, as_stored = plan_blocks(_layout(first), row_axes, options.joined_width)
    samples = _with_stored_facts(node, _plain_where_possible(read(blocks)))
    return samples if as_stored is None else replace(samples, by_columns=read(as_stored).data)


def _with_stored_facts(node: zarr.Array | zarr.Group, samples: Samples) -> Samples:
    """Add what `convert` kept of the file that it read."""
    stored: Any = node.attrs.get("daskcluster_samples", {})
    if stored.get("extent"):
        samples = replace(samples, extent=np.array(stored["extent"]))
    if stored.get("categorical"):
        samples = replace(samples, reading=samples.reading | {"categorical": stored["categorical"]})
    if stored.get("units"):
        samples = replace(samples, features=replace(samples.features, units=stored["units"]))
    return samples


def read_store(path: str, options: ReadOptions) -> Samples:
    return read_zarr(open_node(path, options.storage_options), options)


def _plain_where_possible(samples: Samples) -> Samples:
    """A dimension's name alone is no reason to hand results back as xarray objects."""
    rows = samples.rows
    features = samples.features
    if len(rows.dims) == 1 and not rows.coords:
        rows = replace(rows, labelled=False)
    if len(features.dims) == 1 and (
        not features.coords or (features.dims == ("feature",) and features.names)
    ):
        features = replace(features, labelled=False)
    return replace(samples, rows=rows, features=features)


def _with_stored_options(group: zarr.Group, options: ReadOptions) -> ReadOptions:
    """Let a store from `convert` say which of its arrays and dimensions are what."""
    stored: Any = group.attrs.get("daskcluster_samples")
    if not stored:
        return options
    return replace(
        options,
        variable=("data",),
        sample_dims=options.sample_dims or stored["sample_dims"],
        weights_name=options.weights_name or stored["weights"],
    )

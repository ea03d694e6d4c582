"""Labelled N-dimensional arrays as `Samples`."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from daskcluster.compute.conversion import as_working_rows
from daskcluster.engine.progress import logger
from daskcluster.errors import InputError
from daskcluster.io.axes import Axes, is_lazy, plain_attributes
from daskcluster.io.formats.cf import decoded, grid_mapping_of, helper_names, map_dimensions
from daskcluster.io.options import ReadOptions, listed, spelled
from daskcluster.io.samples import Samples, as_matrix, as_numbers

COSLAT = "coslat"
_NAMELESS = "daskcluster values"


def choose_variables(
    dims: dict[str, tuple[Any, ...]], options: ReadOptions, helpers: Collection[str] = ()
) -> list[str]:
    """Pick from the arrays of a file, given their dimensions; by default the one with the most.

    helpers : those that only describe others
    """
    wanted = options.variable
    for name in (*wanted, options.weights_name):
        if name is not None and name not in dims:
            raise InputError(f"There is no variable {name!r}; there are {listed(list(dims))}.")
    if wanted:
        return list(wanted)
    names = [name for name in dims if name != options.weights_name and name not in helpers]
    most = max((len(dims[name]) for name in names), default=0)
    candidates = [name for name in names if len(dims[name]) == most]
    if len(candidates) != 1:
        raise InputError(
            f"The input holds {listed(candidates) or 'no arrays'}. "
            f"Choose with {spelled('variable')}."
        )
    if len(dims) > 1:
        logger.info("using variable %r", candidates[0])
    return candidates


def sample_dimensions(
    dims: tuple[Any, ...], options: ReadOptions, on_map: tuple[Any, ...] = ()
) -> tuple[Any, ...]:
    """Return the dimensions that index samples; the rest are features."""
    if not options.sample_dims:
        fitted = getattr(options.fitted, "dims", ())
        if fitted and set(fitted) < set(dims):
            return tuple(dim for dim in dims if dim not in fitted)
        if len(dims) > 2:
            places = list(on_map or dims[1:])
            steps = [dim for dim in dims if dim not in places]
            raise InputError(
                f"The array has dimensions {listed(dims)}. Name those that index samples, as in "
                f"{spelled('sample_dims', places)} to cluster places or pixels, or "
                f"{spelled('sample_dims', steps)} for whole maps or pictures; the rest become "
                "features."
            )
        return on_map or dims[:1]
    by_position = {str(i): dim for i, dim in enumerate(dims)}
    chosen = tuple(by_position.get(str(dim), dim) for dim in options.sample_dims)
    if len(set(chosen) & set(dims)) != len(chosen):
        raise InputError(f"sample_dims is {listed(chosen)}, but the dimensions are {listed(dims)}.")
    return chosen


def dataset_sample_dimensions(
    dims: tuple[Any, ...], n_variables: int, options: ReadOptions, attributes: dict[str, Any]
) -> tuple[Any, ...]:
    """Like `sample_dimensions`, but several variables, or a fit on one feature, need no more."""
    fitted = options.fitted
    only_variables = n_variables > 1 if fitted is None else fitted.dims == ("variable",)
    single = fitted is not None and fitted.shape == (1,) and fitted.dims[0] not in dims
    return (
        dims
        if (only_variables or single) and not options.sample_dims
        else sample_dimensions(dims, options, map_dimensions(dims, attributes))
    )


def flattened(cube: xr.DataArray, row_dims: tuple[Any, ...]) -> Any:
    """Return the cube's values as a matrix whose rows run over `row_dims`."""
    values = as_numbers(cube.transpose(*row_dims, ...).data, "X")
    n_row_dims = len(row_dims)
    shape = math.prod(values.shape[:n_row_dims]), math.prod(values.shape[n_row_dims:])
    if is_lazy(values) and values.ndim > 2:
        # With only the outermost dimension of each side chunked, each chunk reshapes by itself.
        inner = [axis for axis in range(values.ndim) if axis not in (0, n_row_dims)]
        values = values.rechunk(dict.fromkeys(inner, -1))
    return as_matrix(values.reshape(shape))


def flat_weights(weights: xr.DataArray, rows: Axes) -> Any:
    """Spread weights over the rows' grid, matching dimensions and coordinates by name."""
    if not set(weights.dims) <= set(rows.dims):
        raise InputError(
            f"sample_weight has dimensions {listed(weights.dims)}, but may only have some of the "
            f"samples' {listed(rows.dims)}."
        )
    shared = {dim: rows.coords[dim][1] for dim in weights.indexes if dim in rows.coords}
    try:
        moved = {dim: at for dim, at in shared.items() if not np.array_equal(weights[dim], at)}
        spread = (
            decoded(weights)
            .sel(moved)
            .variable.set_dims(dict(zip(rows.dims, rows.shape, strict=True)))
        )
    except KeyError, ValueError:
        raise InputError("sample_weight is not on the samples' grid. Reindex it first.") from None
    return spread.data


def stacked(dataset: xr.Dataset, names: list[str]) -> xr.DataArray:
    """Return one variable, or several along a new dimension."""
    cubes = {name: decoded(dataset[name]) for name in names}
    return cubes[names[0]] if len(names) == 1 else xr.Dataset(cubes).to_dataarray("variable")


def _with_coslat(dataset: xr.Dataset) -> xr.Dataset:
    """Add the weights that make up for the smaller cells towards the poles."""
    for name, latitude in dataset.variables.items():
        if (
            str(name).lower() in ("lat", "latitude")
            or latitude.attrs.get("units") == "degrees_north"
        ):
            if "rad" in latitude.attrs.get("units", "") or abs(latitude).max() > 90:
                raise InputError(f"{name!r} is not in degrees from -90 to 90. Give other weights.")
            return dataset.assign(
                {COSLAT: (latitude.dims, np.cos(np.radians(latitude.values, dtype=float)))}
            )
    raise InputError(f"{COSLAT} needs a coordinate named lat or latitude, or in degrees_north.")


def _attributes(dataset: xr.Dataset) -> dict[str, Any]:
    return {str(name): v.encoding | v.attrs for name, v in dataset.variables.items()}


def choose(dataset: xr.Dataset, options: ReadOptions) -> tuple[list[str], tuple[Any, ...]]:
    """Return the variables to read, and their dimensions that index samples."""
    dims = {str(name): variable.dims for name, variable in dataset.data_vars.items()}
    if options.weights_name in (*dataset.coords, COSLAT):
        dims[str(options.weights_name)] = ()
    attributes = _attributes(dataset)
    names = choose_variables(dims, options, helper_names(attributes))
    own_dims = tuple(dict.fromkeys(dim for name in names for dim in dims[name]))
    return names, dataset_sample_dimensions(own_dims, len(names), options, attributes)


def _with_mapping(side: Axes, dataset: xr.Dataset, name: str) -> Axes:
    attributes = _attributes(dataset)
    mapping = grid_mapping_of(name, attributes)
    if mapping is None or not map_dimensions(side.dims, attributes):
        return side
    return replace(side, grid_mapping=plain_attributes(dataset.variables[mapping].attrs))


def _with_named_weights(samples: Samples, weights: xr.DataArray) -> Samples:
    if not (weights.dims and set(weights.dims) <= set(samples.features.dims)):
        return samples.with_weights(flat_weights(weights, samples.rows))
    values = np.asarray(flat_weights(weights, samples.features), np.float64).reshape(-1)
    if (values < 0).any() or np.isinf(values).any() or not (values > 0).any():
        raise InputError(
            f"The weights {weights.name!r} are negative, infinite or all zero. Give others."
        )
    return replace(samples, feature_weights=values)


def read_dataset(dataset: xr.Dataset, options: ReadOptions) -> Samples:
    if options.weights_name == COSLAT and COSLAT not in dataset.variables:
        dataset = _with_coslat(dataset)
    names, row_dims = choose(dataset, options)
    attributes = _attributes(dataset)
    cube = stacked(dataset, names)
    feature_dims = tuple(str(dim) for dim in cube.dims if dim not in row_dims)
    samples = Samples.of_matrix(flattened(cube, row_dims))
    features = Axes.of(cube, feature_dims) if feature_dims else samples.features
    # A single variable's units hold whatever it is called.
    units = {name * (len(names) > 1): attributes[name].get("units") for name in names}
    features = _with_mapping(features, dataset, names[0])
    has_others = len(dataset.data_vars) > 1 or options.weights_name is not None
    samples = replace(
        samples,
        rows=_with_mapping(Axes.of(cube, row_dims), dataset, names[0]),
        notes={"variables": [name for name in names if name != _NAMELESS]},
        features=replace(features, units={name: str(unit) for name, unit in units.items() if unit}),
        reading={"variable": names} if has_others and names != [_NAMELESS] else {},
    )
    if options.weights_name is None:
        return samples
    return _with_named_weights(samples, dataset[options.weights_name])


def read_cube(cube: xr.DataArray, options: ReadOptions) -> Samples:
    options.allow("a DataArray", "sample_dims", "columns", "weights_name")
    return read_dataset(cube.to_dataset(name=_NAMELESS), options)


def read_array(array: Any, options: ReadOptions, weights: Any = None) -> Samples:
    """Read an array whose dimensions have no names, and so go by position."""
    if isinstance(array, np.ma.MaskedArray):
        array = as_working_rows(array)
    cube = xr.DataArray(array, dims=[str(axis) for axis in range(array.ndim)])
    row_dims = sample_dimensions(cube.dims, options)
    samples = Samples.of_matrix(flattened(cube, row_dims))
    if len(row_dims) > 1:
        grid = Axes(tuple(f"dim_{dim}" for dim in row_dims), tuple(map(cube.sizes.get, row_dims)))  # type: ignore[arg-type]
        samples = replace(samples, rows=grid)
    if options.sample_dims:
        samples = replace(samples, reading={"sample_dims": list(row_dims)})
    return samples if weights is None else samples.with_weights(weights)

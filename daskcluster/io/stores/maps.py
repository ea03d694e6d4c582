"""Write labels on their grid, as GeoTIFF or netCDF, a strip at a time."""

import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from daskcluster._version import __version__
from daskcluster.errors import InputError, import_extra
from daskcluster.io.axes import Axes, plain_attributes
from daskcluster.io.formats.cf import map_dimensions
from daskcluster.io.options import listed
from daskcluster.io.output_path import OutputPath
from daskcluster.io.paths import AnyPath, map_format, public
from daskcluster.io.stores.batches import batch_spans
from daskcluster.io.stores.publishing import Resumable, new_file, not_ours
from daskcluster.io.stores.stored_axes import coordinates_attribute, describe_axes, stored_dims

_STRIP_CELLS = 2**24
_MARK = "daskcluster_version"
_NO_DATA = -1
_UNEVEN = 0.02  # of a cell, which float32 coordinates stay within
Transform = tuple[float, ...]  # in GDAL's order


def _library(path: AnyPath) -> Any:
    if map_format(path) == "netCDF":
        return import_extra("netCDF4", "netcdf", f"Writing {public(path)}")
    import_extra("rioxarray", "raster", f"Writing {public(path)}")
    return import_extra("rasterio", "raster", f"Writing {public(path)}")


def _y_and_x(rows: Axes) -> tuple[str, ...]:
    attributes = {name: attrs for name, (*_, attrs) in rows.coords.items()}
    return map_dimensions(rows.dims, attributes, y_first=True) or rows.dims


def _transform(rows: Axes) -> Transform | None:
    """Return the input's own, unless its coordinates say otherwise, as they do after slicing."""
    text = str(rows.grid_mapping.get("GeoTransform", ""))
    stated = tuple(map(float, text.split())) if len(text.split()) == 6 else None
    found = list(stated or (0.0, 1.0, 0.0, 0.0, 0.0, 1.0))
    if not any(dim in rows.coords for dim in _y_and_x(rows)):
        return stated
    for dim, (origin, step) in zip(_y_and_x(rows), [(3, 5), (0, 1)], strict=True):
        at = np.asarray(rows.coords[dim][1]) if dim in rows.coords else np.array([""])
        if at.dtype.kind not in "iuf":
            return None
        at = at.astype(np.float64)
        cells = np.arange(len(at)) + 0.5
        if np.abs(found[origin] + found[step] * cells - at).max() > 1e-4 * abs(found[step]):
            found[step] = (at[-1] - at[0]) / (len(at) - 1) if len(at) > 1 else found[step]
            found[origin] = at[0] - found[step] / 2
        if np.abs(found[origin] + found[step] * cells - at).max() >= _UNEVEN * abs(found[step]):
            return None
    return tuple(map(float, found))


def check_map(path: AnyPath, rows: Axes) -> None:
    """Refuse, before any work, rows that this format cannot hold or a file that is not ours."""
    library = _library(path)
    if map_format(path) == "GeoTIFF":
        if len(rows.dims) != 2:
            raise InputError(
                f"A GeoTIFF holds a map, but these rows run over {listed(rows.dims)}. Write .nc, "
                ".zarr or a table instead."
            )
        if rows.coords and _transform(rows) is None:
            raise InputError(
                f"A GeoTIFF needs evenly spaced {listed(rows.dims)}. Write .nc or .zarr instead."
            )
    # An array in memory cannot tell which file it came from.
    if (target := OutputPath.of(path)).exists() and not _is_ours(target, library):
        raise not_ours(path)


def _is_ours(target: OutputPath, library: Any) -> bool:
    with suppress(OSError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if library.__name__ == "rasterio":
            with library.open(target.path if target.is_local else target.open("rb")) as raster:
                return _MARK in raster.tags()
        content = None if target.is_local else target.read()
        with library.Dataset(target.path, memory=content) as file:
            return _MARK in file.ncattrs()
    return False


def _strips(grid: Any, dtype: Any) -> Iterator[tuple[slice, np.ndarray]]:
    for start, stop in batch_spans(grid, _STRIP_CELLS, grid.size // len(grid)):
        yield slice(start, stop), np.asarray(grid[start:stop], dtype)


def _georeference(rows: Axes) -> dict[str, Any]:
    from rasterio.transform import Affine

    y, x = _y_and_x(rows)
    described = xr.Dataset(coords={"spatial_ref": ((), 0, rows.grid_mapping)}).rio
    crs = described.crs
    if crs is None and y in rows.coords and x in rows.coords:
        units = rows.coords[y][2].get("units")
        if y.lower() in ("lat", "latitude") or units == "degrees_north":
            crs = "EPSG:4326"
    if points := described.get_gcps():
        return {"crs": crs, "gcps": points}
    transform = _transform(rows)
    return {"crs": crs, "transform": transform and Affine.from_gdal(*transform)}


def _write_geotiff(rasterio: Any, file: Path, rows: Axes, grid: Any, dtype: Any) -> None:
    is_upright = _y_and_x(rows) == rows.dims
    height, width = rows.shape if is_upright else rows.shape[::-1]
    layout = {"tiled": True, "compress": "deflate", "bigtiff": "if_safer", "nodata": _NO_DATA}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(
            file, "w", "GTiff", width, height, 1, dtype=dtype, **layout, **_georeference(rows)
        ) as raster:
            raster.update_tags(**{_MARK: __version__})
            raster.set_band_description(1, "labels")
            for span, strip in _strips(grid, dtype):
                ends = span.start, span.stop
                window = (ends, (0, width)) if is_upright else ((0, height), ends)
                raster.write(strip if is_upright else strip.T, 1, window=window)


def _write_netcdf(netcdf: Any, file: Path, rows: Axes, grid: Any, dtype: Any) -> None:
    if "GeoTransform" in rows.grid_mapping and len(rows.dims) == 2 and (found := _transform(rows)):
        stated = {"GeoTransform": " ".join(map(repr, found))}
        rows = replace(rows, grid_mapping=rows.grid_mapping | stated)
    description, coords = describe_axes(rows, {"labels"})
    for coord in coords.values():
        coord.attrs = {k: v for k, v in plain_attributes(coord.attrs).items() if k != "bounds"}
        coord.encoding = {"_FillValue": None}
    attrs = {"Conventions": "CF-1.8", _MARK: __version__}
    xr.Dataset(coords, attrs=attrs).compute().reset_coords().to_netcdf(file, engine="netcdf4")
    dims = stored_dims(description)
    with netcdf.Dataset(file, "a") as dataset:
        for dim, length in zip(dims, rows.shape, strict=True):
            if dim not in dataset.dimensions:
                dataset.createDimension(dim, length)
        labels = dataset.createVariable("labels", dtype, dims, "zlib", 1, fill_value=_NO_DATA)
        labels.setncatts({"long_name": "cluster"} | coordinates_attribute(coords))
        for span, strip in _strips(grid, dtype):
            labels[span] = strip


def write_map(
    path: AnyPath, rows: Axes, labels: Any, n_clusters: int, overwrite: bool, job: Resumable | None
) -> None:
    write = _write_netcdf if map_format(path) == "netCDF" else _write_geotiff
    dtype = np.int16 if n_clusters < 2**15 else np.int32
    # Both libraries need a disk, and the output may be in an object store.
    with tempfile.TemporaryDirectory() as folder, new_file(path, overwrite, job) as file:
        draft = Path(folder) / f"map{Path(path).suffix}"
        write(_library(path), draft, rows, rows.unflatten(labels), dtype)
        with draft.open("rb") as content:
            shutil.copyfileobj(content, file)

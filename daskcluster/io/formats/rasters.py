"""Rasters as `Samples`, through GDAL: each cell's bands at their full depth."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from daskcluster.engine.blocking import BLOCK_BYTES
from daskcluster.engine.graphs import unique_name
from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.formats import cubes
from daskcluster.io.formats.block_plans import Layout
from daskcluster.io.options import ReadOptions
from daskcluster.io.paths import is_url, public
from daskcluster.io.remote import open_file
from daskcluster.io.samples import Samples


def _band_names(raster: Any) -> list[str]:
    """Use the bands' own descriptions or colours, if those tell them apart."""
    colors = [color.name.replace("gray", "grey") for color in raster.colorinterp]
    for names in (raster.descriptions, colors):
        if len({*names} - {None, "", "undefined", "palette"}) == len(colors):
            return list(names)
    return [f"band {number}" for number in range(1, len(colors) + 1)]


def _read_strip(path: str, block_info: Any) -> np.ndarray:
    """Closing the file frees GDAL's cache, which would grow past a small worker's memory."""
    import rasterio

    block = block_info[None]
    with rasterio.open(path) as raster:
        bands = raster.read(window=tuple(block["array-location"][1:]), masked=True)
    return bands.astype(block["dtype"]).filled(np.nan)


def _lazy_bands(path: str, raster: Any, dtype: np.dtype) -> da.Array:
    """Cut between rows of tiles, unless one of those is far too large."""
    shape = raster.count, raster.height, raster.width
    tile = raster.count, *raster.block_shapes[0]
    layout = Layout(shape, tile, tile, value_bytes=8)
    strip = layout.blocks(1, BLOCK_BYTES, whole_chunks=False)
    return da.map_blocks(
        partial(_read_strip, path),
        chunks=da.core.normalize_chunks(tuple(strip), shape),
        dtype=dtype,
        meta=np.empty((0, 0, 0), dtype),
        name=unique_name("read-raster"),
    )


def read_raster(path: str, options: ReadOptions) -> Samples:
    try:
        import rasterio
        import rioxarray
        from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioIOError
    except ImportError:
        raise InputError(
            f"{public(path)} is no plain picture: it has deep or further bands, or is a map. "
            "Install daskcluster's raster extra to read it."
        ) from None
    options.allow("a raster", "picture", "columns")
    source = open_file(path, options.storage_options) if is_url(path) else path
    with warnings.catch_warnings():
        for harmless in (NotGeoreferencedWarning, NodataShadowWarning):
            warnings.simplefilter("ignore", harmless)
        try:
            with rasterio.open(source) as raster:
                if raster.subdatasets:
                    raise InputError(
                        f"{public(path)} holds {len(raster.subdatasets)} frames. Save the one to "
                        "cluster by itself."
                    )
                cube = rioxarray.open_rasterio(raster, masked=True)
                assert isinstance(cube, xr.DataArray)
                cube = cube.rio.write_coordinate_system()
                # Workers open it again, which they could not do quietly for these.
                is_lazy = not (is_url(path) or raster.transform.is_identity)
                values = _lazy_bands(path, raster, cube.dtype) if is_lazy else cube.values
                names = _band_names(raster)
                scales, offsets = (
                    np.reshape(v, (-1, 1, 1)) for v in (raster.scales, raster.offsets)
                )
        except RasterioIOError as error:
            raise InputError(f"{public(path)} cannot be read as a picture ({error}).") from None
    values = values * scales + offsets if (scales != 1).any() or offsets.any() else values
    samples = cubes.read_cube(
        xr.DataArray(values, cube.coords, cube.dims), ReadOptions(sample_dims=("y", "x"))
    )
    return replace(samples, features=Axes.named_features(names))

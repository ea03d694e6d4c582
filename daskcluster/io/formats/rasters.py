"""Rasters as `Samples`, through GDAL: each cell's bands at their full depth."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from daskcluster.engine.blocking import BLOCK_BYTES
from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.formats import cubes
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
                n_rows = max(BLOCK_BYTES // (8 * raster.count * raster.width), 1)
                # Workers open it again, which they could not do quietly for these.
                is_lazy = not (is_url(path) or raster.transform.is_identity)
                cube = rioxarray.open_rasterio(
                    path if is_lazy else raster,
                    chunks={"band": -1, "y": n_rows, "x": -1} if is_lazy else None,
                    masked=True,
                )
                assert isinstance(cube, xr.DataArray)
                cube = cube if is_lazy else cube.load()
                names = _band_names(raster)
                scales, offsets = (
                    np.reshape(v, (-1, 1, 1)) for v in (raster.scales, raster.offsets)
                )
        except RasterioIOError as error:
            raise InputError(f"{public(path)} cannot be read as a picture ({error}).") from None
    values = cube.data * scales + offsets if (scales != 1).any() or offsets.any() else cube.data
    samples = cubes.read_cube(
        xr.DataArray(values, cube.coords, cube.dims), ReadOptions(sample_dims=("y", "x"))
    )
    return replace(samples, features=Axes.named_features(names))

"""netCDF files as `Samples`."""

from dataclasses import replace
from typing import Any

import xarray as xr

from daskcluster.engine.gather import check_fits
from daskcluster.engine.graphs import unique_name
from daskcluster.errors import InputError
from daskcluster.io.formats import cf, cubes
from daskcluster.io.formats.block_plans import Layout, plan_blocks
from daskcluster.io.options import CUBE_OPTIONS, ReadOptions
from daskcluster.io.paths import is_url, public
from daskcluster.io.remote import open_file
from daskcluster.io.samples import Samples


def _open(path: str, options: ReadOptions) -> xr.Dataset:
    undecoded: dict[str, Any] = dict.fromkeys(("mask_and_scale", "decode_times"), False)
    try:
        if not is_url(path):
            return xr.open_dataset(path, cache=False, **undecoded)
        with open_file(path, options.storage_options) as file:
            check_fits(public(path), 3 * (getattr(file, "size", 0) or 0), "Copy it to a disk.")
            return xr.load_dataset(memoryview(file.read()), **undecoded)
    except InputError:
        raise
    except ValueError, ImportError:
        raise InputError(
            f"{public(path)} cannot be opened. For netCDF-4, install daskcluster's netcdf extra."
        ) from None


def read_netcdf(path: str, options: ReadOptions) -> Samples:
    options.allow("a netCDF file", *CUBE_OPTIONS)
    # It is closed so that thousands can be opened; xarray opens it again to read a block.
    with _open(path, options) as opened:
        for variable in opened.data_vars.values():
            variable.attrs.setdefault("_FillValue", cf.default_fill(variable.dtype))
        dataset = cf.with_decoded_coordinates(opened)
        # One of many files may hold a single time, without a dimension for it.
        is_one_time = options.joined_width and "time" in dataset.coords and not dataset.time.dims
        names, row_dims = cubes.choose(
            dataset.chunk().expand_dims("time") if is_one_time else dataset, options
        )
        first = dataset[names[0]]
        row_axes = [first.dims.index(dim) for dim in row_dims if dim in first.dims]
        layout = Layout.of(first, first.encoding.get("chunksizes") or (1,) * first.ndim)
        layout = layout._replace(value_bytes=layout.value_bytes * len(names))
        is_cut = row_axes and not (is_one_time and row_dims[0] == "time")
        plans = (
            plan_blocks(layout, row_axes, options.joined_width) if is_cut else (first.shape, None)
        )

        def read(blocks: Any) -> Samples:
            chunks = dict(zip(first.dims, blocks, strict=True))
            lazy = dataset.chunk(chunks, token=unique_name("read-netcdf"))
            lazy = lazy.expand_dims("time") if is_one_time else lazy
            return cubes.read_dataset(lazy, replace(options, variable=tuple(names)))

        samples = read(plans[0])
        return samples if plans[1] is None else replace(samples, by_columns=read(plans[1]).data)

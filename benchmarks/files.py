"""Every reader and writer, against doing that part with the format's usual library."""

import tempfile
from contextlib import chdir
from functools import partial

import anndata
import numpy as np
import pandas as pd
import rioxarray
import scipy.io
import sklearn.cluster
import xarray as xr
import zarr
from datasets import overlapping_groups
from harness import US, main, race, report

import daskcluster as dc


def _as_map(rows):
    """Return a cube of (time, y, x), whose cells are the rows."""
    values = rows.T.reshape(rows.shape[1], -1, 100)
    grid = {"y": np.arange(values.shape[1])[::-1] + 0.5, "x": np.arange(100) + 0.5}
    return xr.DataArray(values, grid, ("time", "y", "x"), name="v").rio.write_crs(3857)


def _formats(rows):
    """Return what writes each file, and what loads its rows."""
    table = pd.DataFrame(rows).add_prefix("x")
    cube = _as_map(rows)

    def chunked(*chunks):
        return partial(zarr.create_array, data=rows, chunks=chunks), lambda p: zarr.open(p)[:]

    def cells(opened):
        return opened.values.reshape(rows.shape[1], -1).T

    return {
        "usual-chunks.zarr": chunked(125_000, 32),
        "tiny-chunks.zarr": chunked(100, 32),
        "one-chunk.zarr": chunked(*rows.shape),
        "column-chunks.zarr": chunked(len(rows), 1),
        "cube.zarr": (
            partial(cube.chunk(time=1).to_zarr, zarr_format=2),
            lambda path: cells(xr.open_zarr(path).v),
        ),
        "cube.nc": (cube.to_netcdf, lambda path: cells(xr.load_dataset(path).v)),
        "map.tif": (cube.rio.to_raster, lambda path: cells(rioxarray.open_rasterio(path))),
        "rows.npy": (lambda path: np.save(path, rows), np.load),
        "rows.npz": (lambda path: np.savez(path, rows), lambda path: np.load(path)["arr_0"]),
        "rows.mat": (
            lambda path: scipy.io.savemat(path, {"X": rows}),
            lambda path: scipy.io.loadmat(path, spmatrix=False)["X"],
        ),
        "rows.h5ad": (anndata.AnnData(rows).write_h5ad, lambda path: anndata.read_h5ad(path).X),
        "rows.parquet": (table.to_parquet, lambda path: pd.read_parquet(path).to_numpy()),
        "rows.csv": (
            partial(table.to_csv, index=False),
            lambda path: pd.read_csv(path, engine="pyarrow").to_numpy(),
        ),
        "rows.xlsx": (
            partial(table[:20_000].to_excel, index=False),
            lambda path: pd.read_excel(path, engine="calamine").to_numpy(),
        ),
    }


def _fit_directly(model, path):
    options = {"sample_dims": ["y", "x"]} if path.startswith("cube") else {}
    model.fit(dc.open_samples(path, **options))


def _fit_loaded(model, load, path):
    model.fit(load(path))


def readers():
    """Three iterations on 32 features. A workbook gets at most 20,000 rows."""
    for n_rows in (1000, 1_000_000):
        rows = overlapping_groups(n_rows, 32, 64)
        settings = {"init": rows[:8], "n_init": 1, "max_iter": 3}
        ours = dc.KMeans(8, **settings)
        theirs = sklearn.cluster.KMeans(8, **settings)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for path, (write, load) in _formats(rows).items():
                write(path)
                contenders = {
                    US: partial(_fit_directly, ours, path),
                    f"{US} after loading": partial(_fit_loaded, ours, load, path),
                    "scikit-learn after loading": partial(_fit_loaded, theirs, load, path),
                }
                report(f"{n_rows:,} rows, {path}", race(contenders)[0])


def _race_writers(cube):
    rows = np.ascontiguousarray(cube.values.reshape(32, -1).T)
    ours = dc.KMeans(8, random_state=0).fit(rows)
    theirs = sklearn.cluster.KMeans(8, random_state=0).fit(rows)
    ours_on_map = dc.KMeans(8, random_state=0).fit(dc.open_samples(cube, sample_dims=["y", "x"]))

    def table():
        distances = theirs.transform(rows)
        return pd.DataFrame({"label": distances.argmin(axis=1), "distance": distances.min(axis=1)})

    def label_map():
        labels = theirs.predict(cube.values.reshape(32, -1).T)
        return cube[0].copy(data=labels.reshape(cube.shape[1:]).astype(np.int16))

    peers = {
        "zarr": lambda path: zarr.save_array(path, theirs.predict(rows), mode="w"),
        "parquet": lambda path: table().to_parquet(path),
        "csv": lambda path: table().to_csv(path),
        "tif": lambda path: label_map().rio.to_raster(path, compress="deflate"),
        "nc": lambda path: label_map().to_netcdf(path, encoding={"v": {"zlib": True}}),
    }
    for ending, write in peers.items():
        model, source = (ours_on_map, cube) if ending in ("tif", "nc") else (ours, rows)
        contenders = {
            US: partial(model.write_labels, source, f"ours.{ending}", overwrite=True),
            "scikit-learn": partial(write, f"theirs.{ending}"),
        }
        report(f"Labels of {len(rows):,} rows to .{ending}", race(contenders)[0])


def writers():
    """Label rows in memory and write them; tables get each row's distance too."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for n_rows in (1000, 1_000_000):
            _race_writers(_as_map(overlapping_groups(n_rows, 32, 64)))


if __name__ == "__main__":
    main(readers, writers)

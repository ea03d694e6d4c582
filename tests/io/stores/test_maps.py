"""Rasters and grids go in, and their labels come out where GDAL finds them."""

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from helpers import command, labels_in, make_blobs, recovered, squares
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine

import daskcluster as dc

pytestmark = pytest.mark.usefixtures("here")
PLACE = Affine(30, 0, 500_000, 0, -30, 4_000_000)


def scene(path="scene.tif", transform=PLACE, **layout):
    """Write four 16-bit bands with a corner of no data; return the true classes."""
    rows, groups = make_blobs(48 * 40)
    bands = (rows * 100 + 2000).astype(np.uint16).T.reshape(4, 48, 40)
    bands[:, :5, :7] = 0
    with rasterio.open(
        path, "w", "GTiff", 40, 48, 4, "EPSG:32633", transform, "uint16", nodata=0, **layout
    ) as raster:
        raster.write(bands)
        raster.build_overviews([2])
    return np.where(bands[0] == 0, -1, groups.reshape(48, 40))


@pytest.mark.filterwarnings("ignore:Only . of the 4 clusters")  # two have hardly any values
@pytest.mark.parametrize("out", ["map.tif", "map.nc"])
@pytest.mark.parametrize(
    "name",
    ["rgb1_fake_nir_epsg3857.tif", "RGBA.uint16.tif", "float_raster_with_nodata.tif", "cog.tif"],
)
def test_published_rasters_give_maps_in_the_same_place(data_folder, name, out):
    source = data_folder / "files" / name
    command("kmeans", source, "--k", 4, "--nan", "omit", "--out", out, "--model", "model.zarr")
    with rasterio.open(source) as given, rasterio.open(out) as written:
        assert (written.crs, written.shape, written.nodata) == (given.crs, given.shape, -1)
        assert_allclose(written.transform, given.transform, rtol=1e-9)
        bands = given.read(masked=True)
        labels = written.read(1)
    missing = np.ma.getmaskarray(bands).any(axis=0)
    centers = dc.load("model.zarr").cluster_centers_
    assert_array_equal(labels == -1, missing)
    assert_array_equal(labels[~missing], squares(bands.data[:, ~missing].T, centers).argmin(axis=1))


@pytest.mark.parametrize("name", ["MODIS_ARRAY.nc", "tmmx_20190121.nc"])
def test_published_grids_give_maps_on_their_coordinates(data_folder, name):
    source = data_folder / "files" / name
    model = dc.KMeans(3, nan="omit", random_state=0).fit(source)
    model.write_labels(source, "map.tif")
    model.write_labels(source, "map.nc")
    y, x = model.labels_.dims
    with rioxarray.open_rasterio("map.tif") as tif, xr.open_dataset("map.nc") as nc:
        assert_array_equal(tif[0], model.labels_)
        assert_allclose(tif.x, model.labels_[x], rtol=1e-6)
        assert_allclose(tif.y, model.labels_[y], rtol=1e-6)
        assert_array_equal(nc.labels.fillna(-1), model.labels_)
        assert_array_equal(nc[y], model.labels_[y])


@pytest.mark.parametrize(
    "transform", [PLACE, PLACE @ Affine.rotation(20)], ids=["upright", "turned"]
)
def test_tiles_and_overviews_on_workers(transform, connect, monkeypatch):
    monkeypatch.setattr("daskcluster.io.formats.rasters.BLOCK_BYTES", 15_000)
    monkeypatch.setattr("PIL.Image.MAX_IMAGE_PIXELS", 1500)  # of which Pillow would warn
    classes = scene(transform=transform, tiled=True, blockxsize=16, blockysize=16)
    with connect():
        dc.KMeans(3, nan="omit").fit("scene.tif").write_labels("scene.tif", "map.tif")
    with rasterio.open("map.tif") as written:
        assert written.transform.almost_equals(transform)
        assert recovered(written.read(1), classes)


def test_labels_and_stores_keep_the_grid_mapping():
    scene()
    command("kmeans", "scene.tif", "--k", 3, "--nan", "omit", "--out", "run.zarr")
    dc.convert("scene.tif", "copy.zarr")
    model = dc.load("run.zarr")
    stored = xr.open_zarr("run.zarr", decode_coords="all").labels
    for labels in (stored, model.labels_, model.predict("scene.tif"), model.predict("copy.zarr")):
        assert labels.rio.crs == "EPSG:32633"
        assert labels.rio.transform().almost_equals(PLACE)
        assert_array_equal(labels, labels_in("run.zarr"))


def test_a_clipped_and_transposed_cube_lands_where_it_belongs():
    scene()
    with rioxarray.open_rasterio("scene.tif", masked=True) as whole:
        cube = whole[:, 10:30:2, 8:].transpose("x", "y", "band").load()
    cells = dc.open_samples(cube, sample_dims=["x", "y"])
    model = dc.KMeans(3).fit(cells)
    model.write_labels(cells, "map.tif")
    with rioxarray.open_rasterio("map.tif") as written:
        assert_array_equal(written[0], model.labels_.T)
        assert_allclose(written.y, cube.y)
        assert_allclose(written.x, cube.x)


def test_what_a_map_cannot_hold_is_refused_and_a_raster_is_never_replaced():
    scene()
    scene("other.tif")
    np.save("rows.npy", make_blobs()[0])
    with pytest.raises(dc.InputError, match="A GeoTIFF holds a map"):
        command("kmeans", "rows.npy", "--k", 3, "--out", "map.tif")
    fit = "kmeans", "scene.tif", "--k", 3, "--nan", "omit", "--overwrite", "--out"
    with pytest.raises(FileExistsError, match="did not write it"):
        command(*fit, "other.tif")
    assert command(*fit, "map.tif") == command(*fit, "map.tif")
    command(*fit, "run.zarr")
    predict = "predict", "run.zarr", "scene.tif", "--out", "more.tif"
    with pytest.raises(dc.InputError, match=r"only labels\. For --nearest"):
        command(*predict, "--nearest", 2)
    with pytest.raises(dc.InputError, match="holds no mixture"):
        command(*predict, "--memberships")
    uneven = xr.DataArray(np.eye(3), {"lat": [0, 1, 5], "lon": [0, 1, 2]})
    with pytest.raises(dc.InputError, match="evenly spaced"):
        dc.KMeans(2).fit(uneven).write_labels(uneven, "uneven.tif")

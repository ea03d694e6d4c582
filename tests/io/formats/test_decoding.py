"""Values arrive as they were written: each format against its own library's reading."""

import sys
import uuid

import deltalake
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import xarray as xr
import zarr
from helpers import make_blobs, recovered
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import daskcluster as dc

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata",
    "ignore::rasterio.errors.NotGeoreferencedWarning",
    "ignore::rasterio.errors.NodataShadowWarning",
    "ignore::PendingDeprecationWarning",
)
ROWS, GROUPS = make_blobs()


def values_of(source, **reading):
    return np.asarray(dc.open_samples(source, **reading).data, float)


def filled(masked):
    return np.ma.filled(masked.astype(float), np.nan)


def random_values(rng, dtype, shape):
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    span = np.iinfo(dtype)
    return rng.integers(span.min, span.max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("seed", range(60))
def test_netcdf_as_netcdf4_reads_it(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "values.nc"
    dtype = np.dtype(rng.choice(["i1", "u1", "i2", "u2", "i4", "f4", "f8"]))
    raw, attrs = random_values(rng, dtype, (40, 3)), {}
    is_unsigned = dtype.kind == "i" and rng.random() < 0.4
    ordered = np.sort(raw.view(dtype.str.replace("i", "u")) if is_unsigned else raw, None).view(
        dtype
    )
    choices = {
        "missing_value": raw[1, 1:] if rng.random() < 0.5 else raw[1, 1],
        "scale_factor": rng.choice([-0.5, 0.01, 3]).astype(rng.choice(["f4", "f8"])),
        "add_offset": np.float32(273.15),
        **(
            {"valid_range": ordered[[9, -9]]}
            if rng.random() < 0.5
            else {"valid_min": ordered[9], "valid_max": ordered[-9]}
        ),
    }
    attrs = {name: value for name, value in choices.items() if rng.random() < 0.5}
    fill = raw[0, 0] if is_unsigned or rng.random() < 0.5 else None
    with netCDF4.Dataset(path, "w") as file:
        dims = [file.createDimension(name, size) for name, size in [("row", 42), ("band", 3)]]
        variable = file.createVariable("values", dtype, dims, fill_value=fill)
        variable[:40] = raw  # and the last rows are never written
        variable.setncatts(attrs | ({"_Unsigned": "true"} if is_unsigned else {}))
    with netCDF4.Dataset(path) as file:
        expected = filled(file["values"][:])
    assert np.isnan(expected[40:]).all() or dtype.itemsize == 1
    assert_allclose(values_of(path), expected, rtol=1e-6, atol=1e-4)


def test_a_limit_of_another_type_is_in_unpacked_units(tmp_path):
    attrs = {"scale_factor": 0.01, "add_offset": 300.0, "valid_range": np.float32([150, 400])}
    cube = xr.DataArray(np.int16([[-20000, -500, 0, 9000, 11000]]), attrs=attrs, name="air")
    cube.to_netcdf(tmp_path / "air.nc")
    cube.to_zarr(tmp_path / "air.zarr")
    for source in (
        cube,
        tmp_path / "air.nc",
        tmp_path / "air.zarr",
        xr.load_dataset(tmp_path / "air.nc"),
    ):
        assert_allclose(values_of(source), [[np.nan, 295, 300, 390, np.nan]])


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_the_default_fill_is_missing_through_xarray_too(tmp_path, dtype):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        variable = file.createVariable("values", dtype, [file.createDimension("row", 3)])
        variable.scale_factor = 0.5
        variable[:] = np.ma.masked_equal([1, 2, 3], 2)
    assert_array_equal(values_of(xr.load_dataset(tmp_path / "a.nc")), [[1], [np.nan], [3]])


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    ("mark", "attrs"),
    [
        (1e20, {"missing_value": 1e20}),
        (-99.9, {"_FillValue": -99.9}),
        (-99.9, {"missing_value": "-99.9"}),
        (np.nan, {"_FillValue": "NaN"}),
        (0.2, {"valid_max": 0.1}),
    ],
)
def test_marks_are_compared_in_the_arrays_type(tmp_path, zarr_format, mark, attrs):
    values = np.float32([[0.1, mark]])
    zarr.create_array(tmp_path / "a.zarr", data=values, attributes=attrs, zarr_format=zarr_format)
    assert_array_equal(values_of(tmp_path / "a.zarr"), np.float32([[0.1, np.nan]]))


def test_a_shard_of_which_half_was_written(tmp_path):
    layout = {"shape": (600, 4), "dtype": "f8", "chunks": (50, 2), "shards": (200, 4)}
    array = zarr.create_array(tmp_path / "a.zarr", **layout, config={"write_empty_chunks": True})
    array[:500] = ROWS[:500] + 50
    with pytest.raises(dc.InputError, match=r"Chunk \(10, 0\) of shard c/2/0 is absent"):
        dc.KMeans(3).fit(tmp_path / "a.zarr")
    assert_array_equal(values_of(tmp_path / "a.zarr", absent_chunks="fill"), array)
    array[500:] = 0
    assert_array_equal(values_of(tmp_path / "a.zarr"), array)


def write_raster(path, bands, overviews=False, **options):
    count, height, width = bands.shape
    with rasterio.open(path, "w", None, width, height, count, dtype=bands.dtype, **options) as file:
        file.write(bands)
        if overviews:
            file.build_overviews([2])


def cells_of(path):
    with rasterio.open(path) as file:
        return filled(file.read(masked=True)).reshape(file.count, -1).T


@pytest.mark.parametrize("seed", range(40))
def test_rasters_as_gdal_reads_them(tmp_path, seed):
    rng = np.random.default_rng(seed)
    is_png = rng.random() < 0.2
    dtype = "u2" if is_png else rng.choice(["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"])
    bands = random_values(rng, dtype, (rng.integers(1, 5 if is_png else 8), 20, 18))
    choices = {"nodata": bands[0, 0, 0].item()}
    if not is_png:
        place = rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)
        choices |= {"transform": place, "overviews": True, "interleave": "band", "compress": "lzw"}
    path = tmp_path / f"map.{'png' if is_png else 'tif'}"
    write_raster(path, bands, **{k: v for k, v in choices.items() if rng.random() < 0.4})
    assert_array_equal(values_of(path), cells_of(path))


@pytest.mark.parametrize(
    "name", ["RGBA.uint16", "cog", "float_raster_with_nodata", "rgb1_fake_nir_epsg3857"]
)
def test_published_rasters(data_folder, name):
    path = data_folder / f"files/{name}.tif"
    cells, model = cells_of(path), dc.KMeans(1, nan="omit").fit(path)
    assert_array_equal(values_of(path), cells)
    assert model.labels_.dims == ("y", "x")
    assert_array_equal(np.ravel(model.labels_ < 0), np.isnan(cells).any(axis=1))


def test_rasters_that_cannot_be_read(tmp_path, monkeypatch):
    first, second = (Image.new("L", (4, 4), level) for level in (1, 2))
    first.save(tmp_path / "pages.tif", save_all=True, append_images=[second])
    with pytest.raises(dc.InputError, match="2 frames"):
        dc.open_samples(tmp_path / "pages.tif")
    write_raster(tmp_path / "deep.tif", np.ones((3, 4, 4), "u2"))
    monkeypatch.setitem(sys.modules, "rioxarray", None)
    with pytest.raises(dc.InputError, match="raster extra"):
        dc.open_samples(tmp_path / "deep.tif")


@pytest.mark.parametrize("name", ["MODIS_ARRAY.nc", "tmmx_20190121.nc"])
def test_the_cells_of_a_map_are_its_samples(data_folder, name):
    with netCDF4.Dataset(path := data_folder / "files" / name) as file:
        expected = filled(list(file.variables.values())[-1][:])
    model = dc.KMeans(3, nan="omit", random_state=0).fit(path)
    assert_allclose(values_of(path)[:, 0], expected.ravel())
    assert_array_equal(model.labels_ < 0, np.isnan(expected))
    assert_array_equal(model.predict(path), model.labels_)


def test_the_error_suggests_the_maps_own_dimensions():
    with pytest.raises(dc.InputError, match="--sample-dims 'lat,lon'"):
        dc.open_samples(xr.DataArray(np.ones((2, 3, 4)), dims=["lat", "lon", "time"]))


@pytest.mark.parametrize("ending", ["zarr", "nc"])
def test_bounds_and_grid_mappings_are_not_data(tmp_path, ending):
    time = ("time", np.arange(5.0), {"units": "months since 1960-01-01", "bounds": "edges"})
    series = {"temp": ("time", ROWS[:5, 0]), "salt": ("time", ROWS[:5, 1])}
    helpers = {"edges": (("time", "two"), ROWS[:5, 2:]), "crs": ("one", [0], {"crs_wkt": ""})}
    for names, path in [(["temp"], tmp_path / f"a.{ending}"), (series, tmp_path / f"b.{ending}")]:
        dataset = xr.Dataset({name: series[name] for name in names} | helpers, {"time": time})
        dataset.to_zarr(path) if ending == "zarr" else dataset.to_netcdf(path)
    assert_array_equal(values_of(tmp_path / f"a.{ending}"), ROWS[:5, :1])
    with pytest.raises(dc.InputError, match=r"holds '\w+', '\w+'. Choose"):
        dc.open_samples(path)
    assert_array_equal(values_of(path, variable=["temp", "salt"]), ROWS[:5, :2])


def stations(times, units="K"):
    values = np.tile(ROWS[:30], len(times))[:, : len(times)]
    return xr.DataArray(values, {"time": times}, ["station", "time"], "air", {"units": units})


def test_other_units_are_refused(tmp_path):
    months = pd.date_range("2020", periods=12, freq="MS")
    dc.convert(stations(months), tmp_path / "air.zarr")
    for source in (stations(months), tmp_path / "air.zarr"):
        dc.KMeans(3, random_state=0).fit(source).save(tmp_path / "model.zarr", overwrite=True)
        model = dc.load(tmp_path / "model.zarr")
        assert recovered(model.predict(stations(months, "degrees_Kelvin")), GROUPS[:30])
        with pytest.raises(dc.InputError, match="in 'K', but the new ones are in 'degC'"):
            model.predict(stations(months, "degC"))


def months_since(start, first):
    return xr.Variable("time", first + np.arange(12.0), {"units": f"months since {start}-01-01"})


@pytest.mark.parametrize(
    ("times", "fitted", "alike", "unlike"),
    [
        (
            lambda start: pd.date_range(start, periods=12, freq="MS"),
            "2020-01",
            "2021-01",
            "2020-07",
        ),
        (lambda start: pd.date_range(start, periods=6, freq="ME"), "2020-01", "2031-01", "2020-07"),
        (lambda start: pd.date_range(start, periods=365), "2019-01", "2020-01", "2020-02"),
        (lambda start: pd.date_range(start, periods=7), "2020-01-06", "2020-03-02", "2020-03-05"),
        (lambda at: pd.date_range(at, periods=24, freq="h"), "2020", "2020-05-09", "2020-05-09 06"),
        (
            lambda start: xr.date_range(start, periods=12, freq="MS", calendar="360_day"),
            *("2020-01-01", "2090-01-01", "2090-04-01"),
        ),
        (lambda first: months_since(1960, first), 0.5, 24.5, 30.5),
    ],
)
def test_another_period_must_fall_alike(times, fitted, alike, unlike):
    model = dc.KMeans(3, random_state=0).fit(stations(times(fitted)))
    assert_array_equal(model.predict(stations(times(alike))), model.labels_)
    for other in (times(unlike), times(alike)[::-1]):
        with pytest.raises(dc.InputError, match="falls otherwise"):
            model.predict(stations(other))


def test_an_empty_band_is_dropped():
    cube = xr.DataArray(ROWS * [1, 1, np.nan, 1], {"band": [4, 5, 6, 7]}, ["cell", "band"])
    for nan in ("raise", "omit"):
        model = dc.KMeans(3, nan=nan).fit(cube)
        assert (model.n_omitted_, model.centers.dropna("band").band.values.tolist()) == (
            0,
            [4, 5, 7],
        )


@pytest.mark.filterwarnings("ignore:Some parts")
@pytest.mark.parametrize("seed", range(20))
def test_parquet_parts_share_one_schema(tmp_path, seed):
    rng, parts = np.random.default_rng(seed), []
    for number in range(3):
        names = [name for name in "abc" if name == "a" or rng.random() < 0.7]
        kinds = rng.choice(["i1", "u2", "i4", "f4", "f8"], len(names))
        parts.append(
            pd.DataFrame({n: random_values(rng, k, 9) for n, k in zip(names, kinds, strict=True)})
        )
        parts[-1].to_parquet(tmp_path / f"part-{number}.parquet", row_group_size=4)
    assert_array_equal(values_of(tmp_path), pd.concat([part.astype(float) for part in parts]))


def test_categories_and_partition_keys_are_left_out(tmp_path):
    table = pd.DataFrame(
        {"x": [1.5, 2, 3], "plan": pd.Categorical([7, 9, 7]), "year": [20, 21, 21]}
    )
    table.to_parquet(tmp_path / "t", partition_cols=["year"])
    for source in (tmp_path / "t", pd.read_parquet(tmp_path / "t").astype({"plan": "category"})):
        with pytest.warns(dc.InputWarning, match=r"'plan' \(categories\), 'year' \(categories\)"):
            assert_array_equal(values_of(source), table[["x"]])
        assert_array_equal(values_of(source, columns=list(table)), table)


def test_a_delta_table_is_refused(tmp_path):
    for _ in range(2):
        deltalake.write_deltalake(tmp_path / "t", pa.table({"x": [1.5, 2]}), mode="overwrite")
    with pytest.raises(dc.InputError, match="Delta Lake"):
        dc.open_samples(tmp_path / "t")


@pytest.mark.filterwarnings("ignore:Left out")
def test_uuids_are_ids(tmp_path):
    ids = [uuid.UUID(int=7**40 * number) for number in range(1, 4)]
    table = pa.table({"user": pa.array([i.bytes for i in ids], pa.uuid()), "x": [1.5, 2, 4]})
    pq.write_table(table, tmp_path / "t.parquet")
    for source in (tmp_path / "t.parquet", pd.DataFrame({"user": ids, "x": [1.5, 2, 4]})):
        assert list(np.asarray(dc.open_samples(source).rows.coords["user"][1])) == list(
            map(str, ids)
        )


@pytest.mark.filterwarnings("ignore::daskcluster.InputWarning")
def test_published_text_tables(data_folder):
    bank, ecoli = (data_folder / "files" / name for name in ("world_bank.csv", "ecoli.data"))
    years = pd.read_csv(bank, skiprows=4, index_col=0).loc[:, "1960":].dropna(axis=1, how="all")
    genes = pd.read_csv(ecoli, sep=r"\s+", header=None, index_col=0).iloc[:, :-1]
    for path, expected in [(bank, years), (ecoli, genes)]:
        samples = dc.open_samples(path)
        assert_array_equal(samples.data, expected)
        assert samples.features.names == list(map(str, expected))
        assert_array_equal(samples.rows.coords[str(expected.index.name)][1], expected.index)

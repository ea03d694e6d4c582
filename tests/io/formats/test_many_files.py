"""A pattern, a list or a folder of files is one input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import command, labels_in, make_blobs
from numpy.testing import assert_allclose, assert_array_equal

import daskcluster as dc

pytestmark = pytest.mark.usefixtures("here")
WRITERS = {
    "npy": np.save,
    "zarr": lambda path, rows: zarr.create_array(path, data=rows),
    "parquet": lambda path, rows: pd.DataFrame(rows, columns=[*"abcd"]).to_parquet(path),
    "csv": lambda path, rows: pd.DataFrame(rows, columns=[*"abcd"]).to_csv(path, index=False),
}


def sea(n_times=24):
    rng = np.random.default_rng(0)
    time = pd.date_range("2000-01-01", periods=n_times, freq="MS")
    coords = {"time": time, "lat": np.linspace(-75, 75, 6), "lon": np.arange(8.0)}
    cube = xr.DataArray(rng.normal(size=(n_times, 6, 8)), coords, name="sst", attrs={"units": "K"})
    cube[::2, :3] += 6
    cube[:, 2:4, :3] = np.nan
    return cube


def in_files(cube, n_files=12, ending="nc"):
    for number, times in enumerate(np.array_split(range(len(cube)), n_files), 1):
        part = cube[times].to_dataset()
        path = f"sst_{number}.{ending}"
        part.to_netcdf(path) if ending == "nc" else part.to_zarr(path, zarr_format=2)


@pytest.mark.parametrize("ending", WRITERS)
def test_part_2_comes_before_part_10(ending):
    rows = make_blobs()[0]
    Path("parts").mkdir()
    paths = [f"parts/part{number}.{ending}" for number in range(1, 12)]
    for path, part in zip(paths, np.array_split(rows, 11), strict=True):
        WRITERS[ending](path, part)
    Path("parts/_SUCCESS").touch()
    for source in ("parts", f"parts/part*.{ending}", paths):
        assert_array_equal(dc.open_samples(source).data, rows)
    assert_array_equal(dc.open_samples(paths[::-1]).data[-55:], rows[:55])
    command("kmeans", *paths, "--k", 3, "--out", "run.zarr")
    assert_array_equal(labels_in("run.zarr"), dc.KMeans(3, random_state=0).fit(rows).labels_)


@pytest.mark.parametrize("ending", ["nc", "zarr"])
@pytest.mark.parametrize("sample_dims", [["time"], ["lat", "lon"]], ids=str)
def test_files_of_times_give_the_whole_cubes_fit(sample_dims, ending, connect):
    in_files(cube := sea(), ending=ending)
    reading = {"sample_dims": sample_dims, "weights": "coslat"}
    settings = {"nan": "omit", "random_state": 0}
    whole = dc.KMeans(2, **settings).fit(dc.open_samples(cube, **reading))
    with connect():
        parts = dc.KMeans(2, **settings).fit(dc.open_samples(f"sst_*.{ending}", **reading))
        xr.testing.assert_equal(parts.labels_.compute(), whole.labels_)
    xr.testing.assert_allclose(parts.centers, whole.centers)


def test_files_of_one_time_each_without_that_dimension():
    cube = sea(4)
    for number, field in enumerate(cube):
        field.to_netcdf(f"day{number}.nc")
    samples = dc.open_samples("day*.nc", sample_dims="time")
    assert_array_equal(samples.data, cube.values.reshape(4, -1))
    assert_array_equal(samples.rows.coords["time"][1], cube.time)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda part: part.assign_coords(lon=part.lon + 0.5), r"sst_3.nc does not match.*'lon'"),
        (lambda part: part[:, :4], r"sst_3.nc does not match.*'lat'"),
        (lambda part: part.assign_attrs(units="degC"), "sst_3.nc does not match.*units"),
        (lambda part: part.rename("tos"), "sst_3.nc does not match.*variables"),
        (lambda part: sea()[:2], "sst_1.nc and .*sst_3.nc both hold time"),
    ],
)
def test_a_mismatched_file_is_named(change, message):
    in_files(cube := sea())
    change(cube[4:6]).to_netcdf("sst_3.nc")
    with pytest.raises(dc.InputError, match=message):
        dc.open_samples("sst_*.nc", sample_dims="time")


def test_other_mistakes_with_many_files():
    np.save("a1.npy", np.ones((5, 3)))
    np.save("a2.npy", np.ones((5, 4)))
    WRITERS["csv"]("a3.csv", np.ones((5, 4)))
    for source, message in [
        ("a*.npy", "a2.npy does not match"),
        ("a*", "a3.csv is of another format"),
        (["a1.npy", "a1.npy"], "named 2 times"),
    ]:
        with pytest.raises(dc.InputError, match=message):
            dc.open_samples(source)
    with pytest.raises(FileNotFoundError, match="No file matches"):
        dc.open_samples("b*.npy")
    WRITERS["csv"]("a4.csv", np.ones((5, 4)))
    with pytest.raises(FileExistsError, match="the next job would read it"):
        command("kmeans", "a*.csv", "--k", 1, "--out", "a5.csv")


def test_time_steps_as_samples_drop_the_land_and_weigh_by_area():
    cube = sea()
    steps = dc.open_samples(cube, sample_dims="time", weights="coslat")
    model = dc.KMeans(2, random_state=0).fit(steps)
    area = np.cos(np.radians(cube.lat))
    means = cube.groupby(model.labels_).mean()
    assert_array_equal(model.labels_[::2] != model.labels_[1::2].values, True)
    assert_allclose(model.centers, means)
    assert model.centers.isnull().sum() == 2 * 6
    errors = (cube - means.values[model.labels_]) ** 2 * area
    assert model.inertia_ == pytest.approx(float(errors.sum()))
    model.save("model.zarr")
    assert_array_equal(dc.load("model.zarr").predict(cube), model.labels_)


def test_a_stacked_index_survives():
    cells = sea().stack(cell=["lat", "lon"]).dropna("cell")
    samples = dc.open_samples(cells, sample_dims="cell")
    model = dc.KMeans(2, random_state=0).fit(samples)
    assert model.labels_.indexes["cell"].equals(cells.indexes["cell"])
    model.write_labels(samples, "run.zarr")
    xr.testing.assert_equal(
        dc.load("run.zarr").labels_.compute().unstack(), model.labels_.unstack()
    )
    by_time = dc.KMeans(2).fit(dc.open_samples(cells, sample_dims="time"))
    assert by_time.centers.unstack().dims == ("cluster", "lat", "lon")

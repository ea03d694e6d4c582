"""Zarr stores, xarray objects and files of arrays."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray as xr
import zarr
from helpers import make_blobs, recovered
from numpy.testing import assert_allclose, assert_array_equal

import daskcluster as dc
from daskcluster.io.formats import block_plans
from daskcluster.io.stores import zarr_writing

GRID = ["lat", "lon"]
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def sea():
    """Return a (time, lat, lon) cube with land as NaN, and each cell's true group or -1."""
    rows, groups = make_blobs(120)
    groups = groups.reshape(10, 12)
    groups[3], groups[5:, 6:], groups[0, 1] = -1, -1, -1
    values = np.where(groups >= 0, rows.T.reshape(4, 10, 12) + 15, np.nan)
    coords = {
        "time": pd.date_range("2020-01-01", periods=4),
        "lat": np.linspace(-45, 45, 10),
        "lon": np.arange(12) * 30,
    }
    return xr.DataArray(values, coords, name="sst"), groups


def fit(source, **reading):
    return dc.KMeans(3, nan="omit", random_state=0).fit(dc.open_samples(source, **reading))


def assert_map(labels, cube, groups):
    assert (labels.dims, labels.dtype) == (("lat", "lon"), np.int32)
    assert_array_equal(labels.lat, cube.lat)
    assert_array_equal(labels.lon, cube.lon)
    assert_array_equal(labels == -1, groups == -1)
    assert recovered(labels, groups)


@pytest.mark.parametrize("chunks", [None, {"lat": 5, "lon": 6}, {"time": 1}], ids=str)
@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("lon", "time", "lat")], ids=str)
def test_labels_come_back_as_a_map(chunks, order):
    cube, groups = sea()
    source = cube.transpose(*order).chunk(chunks) if chunks else cube.transpose(*order)
    model = fit(source, sample_dims=GRID)
    assert_map(model.labels_, cube, groups)
    assert_map(model.predict(source).transpose(*GRID), cube, groups)
    expected = cube.where(model.labels_ == 1).mean(GRID)
    xr.testing.assert_allclose(model.centers.isel(cluster=1), expected)
    with pytest.raises(dc.InputError, match=r'43 of 120 rows.*nan="omit"'):
        dc.KMeans(3).fit(dc.open_samples(source, sample_dims=GRID))
    with pytest.raises(dc.InputError, match="sample_dims"):
        dc.KMeans(3).fit(source)


ENCODINGS = {
    "packed": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 15, "_FillValue": -32768},
    "float fill": {"dtype": "f4", "_FillValue": -9999.0},
    "missing value": {"dtype": "f4", "missing_value": np.float32(1e20), "_FillValue": None},
    "NaN": {},
}


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_packed_and_filled_values_are_decoded(tmp_path, encoding, zarr_format):
    (cube, groups), path = sea(), tmp_path / "sea.zarr"
    encodings = {"sst": ENCODINGS[encoding] | {"chunks": (2, 5, 6)}}
    cube.to_dataset().to_zarr(path, encoding=encodings, zarr_format=zarr_format)
    undecoded = xr.open_zarr(path, mask_and_scale=False)
    for source in (path, undecoded, undecoded.sst, zarr.open(path), path / "sst"):
        model = fit(source, sample_dims=GRID)
        assert_array_equal(model.labels_ == -1, groups == -1)
        assert_allclose(
            model.cluster_centers_, fit(cube, sample_dims=GRID).cluster_centers_, atol=0.01
        )
    assert_map(fit(path, sample_dims=GRID).labels_, cube, groups)


def test_other_ways_to_mark_a_value_missing(tmp_path):
    cube, groups = sea()
    rows = cube.values.reshape(4, -1).T
    marked = np.nan_to_num(rows, nan=-9999.9).astype("f4")
    zarr.create_array(tmp_path / "fill.zarr", data=marked, fill_value=-9999.9)
    masked = np.ma.masked_less(marked.astype("i2"), 0)
    sources = [
        dc.open_samples(marked, na_values=[-9999.9]),
        dc.open_samples(da.from_array(marked, 50), na_values=["-9999.9"]),
        xr.DataArray(marked, attrs={"valid_min": -100}),
        xr.DataArray(marked.astype("i2"), attrs={"valid_range": [0, 99], "scale_factor": 0.5}),
        masked,
        da.from_array(masked, 50),
        tmp_path / "fill.zarr",
        np.where(np.isnan(rows), None, rows),
    ]
    for source in sources:
        assert recovered(fit(source).labels_, groups)


def test_weights_from_a_variable_or_a_labelled_array():
    cube, _ = sea()
    coslat = np.cos(np.deg2rad(cube.lat + 20))
    expected = fit(cube, sample_dims=GRID, weights=np.repeat(coslat.values, 12)).cluster_centers_
    assert not np.allclose(expected, fit(cube, sample_dims=GRID).cluster_centers_)
    for source, weights in [
        (xr.Dataset({"sst": cube, "coslat": coslat}), "coslat"),
        (cube.assign_coords(coslat=coslat), "coslat"),
        (cube, coslat[::-1]),
        (cube, (coslat * xr.ones_like(cube.lon)).T),
    ]:
        assert_allclose(fit(source, sample_dims=GRID, weights=weights).cluster_centers_, expected)
    with pytest.raises(dc.InputError, match="sample_weight"):
        fit(cube, sample_dims=GRID, weights=coslat[:4])


def test_several_variables_are_features_side_by_side():
    cube, groups = sea()
    bands = cube.assign_coords(time=list("abcd")).to_dataset("time")
    with pytest.raises(dc.InputError, match=r"'a', 'b', 'c', 'd'.*variable="):
        fit(bands)
    model = fit(bands, variable=list("abcd"))
    assert_map(model.labels_, cube, groups)
    assert_map(model.predict(bands[list("dcba")]), cube, groups)


def test_a_run_store_keeps_the_grid(tmp_path, connect):
    cube, groups = sea()
    cube = cube.rename(time="k").assign_coords(depth=(GRID, np.arange(120).reshape(10, 12)))
    cube.to_dataset().to_zarr(tmp_path / "sea.zarr")
    with connect():
        choice = dc.select_k(
            tmp_path / "sea.zarr", [2, 3, 4], sample_dims=GRID, nan="omit", standardize=True
        )
        choice.save(tmp_path / "run.zarr")
    run, model = xr.open_zarr(tmp_path / "run.zarr"), dc.load(tmp_path / "run.zarr")
    assert_map(run.labels, cube, groups)
    assert_array_equal(run.labels.depth, cube.depth)
    assert_array_equal(run.centers.input_k, cube.k)
    xr.testing.assert_equal(model.centers, choice.centers)
    xr.testing.assert_equal(model.labels_, choice.labels)
    xr.testing.assert_equal(model.predict(tmp_path / "sea.zarr"), choice.labels)


def test_new_cubes_must_match():
    cube = sea()[0].rename(time="band").assign_coords(band=[450, 550, 650, 850])
    model = fit(cube, sample_dims=GRID)
    assert_array_equal(model.predict(cube[::-1]), model.labels_)
    with pytest.raises(dc.InputError, match="fitted on band = 450"):
        model.predict(cube.assign_coords(band=[1, 2, 3, 4]))
    with pytest.raises(dc.InputError, match="features run over 'band'"):
        model.predict(cube.rename(band="level"), sample_dims=GRID)
    model = fit(sea()[0], sample_dims=GRID)
    next_year = sea()[0].assign_coords(time=pd.date_range("2021-01-01", periods=4))
    assert_array_equal(model.predict(next_year), model.labels_)
    with pytest.raises(dc.InputError, match="4 along 'time'"):
        model.predict(next_year[:3])


def test_standardize_matches_scaling_by_hand(blobs):
    rows = np.column_stack([blobs[0] * [1, 1e6, 1e-3, 5] + 100, np.full(600, 0.1)])
    rows[7, 1] = np.nan
    mean, scale = np.delete(rows, 7, 0).mean(0), np.append(np.delete(rows, 7, 0).std(0)[:4], 1)
    model = dc.KMeans(3, standardize=True, nan="omit", random_state=0).fit(da.from_array(rows, 99))
    by_hand = dc.KMeans(3, init=(model.cluster_centers_ - mean) / scale, nan="omit").fit(
        (rows - mean) / scale
    )
    assert_array_equal(model.labels_, by_hand.labels_)
    assert_array_equal(model.predict(rows), by_hand.labels_)
    assert_allclose(model.cluster_centers_, by_hand.cluster_centers_ * scale + mean)
    assert (model.inertia_, -model.score(rows)) == pytest.approx((by_hand.inertia_,) * 2)


def test_files_of_arrays(blobs, tmp_path):
    rows, groups = blobs
    np.save(tmp_path / "rows.npy", np.asfortranarray(rows.astype(">f4")))
    np.save(tmp_path / "cube.npy", rows.reshape(20, 30, 4))
    np.savez_compressed(tmp_path / "rows.npz", X=rows, y=groups)
    scipy.io.savemat(tmp_path / "rows.MAT", {"X": rows, "y": groups}, appendmat=False)
    xr.DataArray(rows, name="x").to_netcdf(tmp_path / "rows.nc", engine="scipy")
    for name in ("rows.npy", "rows.npz", "rows.MAT", "rows.nc"):
        assert recovered(fit(tmp_path / name).labels_, groups)
    model = fit(tmp_path / "cube.npy", sample_dims=[0, 1])
    assert model.labels_.shape == model.predict(rows.reshape(20, 30, 4)).shape == (20, 30)
    assert recovered(model.labels_, groups)
    assert fit(tmp_path / "rows.npz", weights="y").inertia_ < fit(rows, weights=groups + 1).inertia_


def test_the_course_file(data_folder):
    assert dc.select_k(data_folder / "ex7data2.mat", range(1, 7), random_state=0).best_k == 3


@pytest.mark.parametrize(
    "name", ["bad.npy", "bad.npz", "bad.mat", "bad.png", "bad.parquet", "bad.xlsx"]
)
def test_a_file_that_is_not_what_it_says(tmp_path, name):
    (tmp_path / name).write_bytes(b"nonsense" * 40)
    with pytest.raises(dc.InputError, match=name):
        dc.open_samples(tmp_path / name)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}, 1]]), allow_pickle=True)
    with pytest.raises(dc.InputError, match="cannot be read"):
        dc.open_samples(tmp_path / "objects.npy")


def test_sparse_matrices_in_files_and_blocks(blobs, tmp_path):
    matrix = scipy.sparse.csr_matrix(blobs[0])
    scipy.sparse.save_npz(tmp_path / "sparse.npz", matrix)
    scipy.io.savemat(tmp_path / "sparse.mat", {"X": matrix})
    blocks = da.from_array(blobs[0], (100, 4)).map_blocks(scipy.sparse.csr_matrix)
    for source in (matrix, blocks, tmp_path / "sparse.npz", tmp_path / "sparse.mat"):
        assert dc.open_samples(source).is_sparse
        assert recovered(dc.KMeans(3).fit(source).labels_, blobs[1])
    with pytest.raises(dc.InputError, match=r"frame\.sparse\.to_coo"):
        dc.KMeans(3).fit(pd.DataFrame.sparse.from_spmatrix(matrix))


def test_options_that_do_not_apply_are_refused(blobs):
    with pytest.raises(dc.InputError, match=r"variable= .* does not apply to an array"):
        dc.open_samples(blobs[0], variable="sst")


LAYOUTS = {
    "4.0": {"zarr_format": 2, "chunks": (120, 4)},
    "c/4/0": {"chunks": (120, 4)},
    "c/2/0": {"chunks": (20, 4), "shards": (200, 4)},
}


@pytest.mark.parametrize("key", LAYOUTS)
def test_an_absent_chunk_is_named(blobs, tmp_path, key):
    zarr.create_array(tmp_path / "rows.zarr", data=blobs[0] + 50, **LAYOUTS[key])
    (tmp_path / "rows.zarr" / key).unlink()
    with pytest.raises(dc.InputError, match=f'Chunk {key} is absent.*absent_chunks="fill"'):
        fit(tmp_path / "rows.zarr")
    assert np.abs(fit(tmp_path / "rows.zarr", absent_chunks="fill").cluster_centers_).min() < 1e-9


@pytest.mark.parametrize("key", LAYOUTS)
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_chunk_is_named(blobs, tmp_path, key, kept):
    zarr.create_array(tmp_path / "rows.zarr", data=blobs[0], **LAYOUTS[key])
    chunk = tmp_path / "rows.zarr" / key
    chunk.write_bytes(chunk.read_bytes()[: int(chunk.stat().st_size * kept)])
    with pytest.raises(dc.InputError, match=f"Chunk {key} is"):
        fit(tmp_path / "rows.zarr", absent_chunks="fill")


def test_a_flipped_bit_in_our_own_store_is_named(blobs, tmp_path):
    dc.convert(blobs[0], tmp_path / "rows.zarr")
    chunk = tmp_path / "rows.zarr/data/c/0/0"
    content = bytearray(chunk.read_bytes())
    content[999] ^= 1
    chunk.write_bytes(content)
    with pytest.raises(dc.InputError, match="Chunk data/c/0/0 is truncated or corrupt"):
        fit(tmp_path / "rows.zarr")


def test_two_workers_write_small_blocks_into_large_chunks(tmp_path, connect, monkeypatch):
    monkeypatch.setattr(zarr_writing, "_CHUNK_BYTES", 5000 * 4)
    rows = make_blobs(20_000)[0]
    model = dc.KMeans(3, random_state=0).fit(rows)
    with connect():
        model.write_labels(da.from_array(rows, (100, 4)), tmp_path / "labels.zarr")
    stored = zarr.open(tmp_path / "labels.zarr")["labels"]
    assert stored.chunks == (5000,)
    assert_array_equal(stored, model.labels_)


@pytest.mark.parametrize("fits", [True, False])
def test_a_cube_chunked_by_time_is_read_and_converted(tmp_path, monkeypatch, fits):
    monkeypatch.setattr(block_plans, "BLOCK_BYTES", 400)
    monkeypatch.setattr(block_plans, "_LARGE_BLOCK_BYTES", 400)
    monkeypatch.setattr(block_plans, "would_hold", lambda _: fits)
    cube, groups = sea()
    dataset = xr.Dataset({"sst": cube, "coslat": np.cos(np.deg2rad(cube.lat))})
    dataset.chunk(time=1).to_zarr(tmp_path / "sea.zarr")
    reading = {"sample_dims": GRID, "weights": "coslat"}
    if fits:
        expected = fit(tmp_path / "sea.zarr", **reading)
    else:
        with pytest.warns(dc.InputWarning, match="daskcluster convert"):
            expected = fit(tmp_path / "sea.zarr", **reading)
    dc.convert(tmp_path / "sea.zarr", tmp_path / "rows.zarr", **reading)
    monkeypatch.undo()
    model = fit(tmp_path / "rows.zarr")
    assert_map(model.labels_, cube, groups)
    xr.testing.assert_allclose(model.centers, expected.centers)
    assert set(xr.open_zarr(tmp_path / "rows.zarr")) == {"data", "weights"}


def test_coslat_is_worked_out_unless_it_is_stored(tmp_path):
    cube = xr.Dataset({"sst": (("time", "lat", "lon"), np.ones((2, 3, 2)))}, {"lat": [-60, 0, 90]})
    cube.to_zarr(tmp_path / "sst.zarr", zarr_format=2)
    options = {"sample_dims": ["lat", "lon"], "weights": "coslat"}
    for source in (cube, cube.sst, tmp_path / "sst.zarr"):
        weights = dc.open_samples(source, **options).weights
        assert_allclose(weights, [0.5, 0.5, 1, 1, 0, 0], atol=1e-15)
    stored = cube.assign(coslat=("lat", [1.0, 2, 3]))
    assert_allclose(dc.open_samples(stored, **options).weights, [1, 1, 2, 2, 3, 3])
    for odd, message in [
        (cube.drop_vars("lat"), "needs a"),
        (cube.assign(lat=[0, 90, 180]), "-90"),
    ]:
        with pytest.raises(dc.InputError, match=message):
            dc.open_samples(odd, **options)

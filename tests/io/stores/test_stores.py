"""Saved models and run stores."""

import shutil
import subprocess
import sys
from functools import partial
from html import escape
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import invoke, make_blobs
from numpy.testing import assert_allclose, assert_array_equal

import daskcluster as dc

FIXTURES = Path(__file__).parents[2] / "fixtures"


def files(store):
    return {
        path.relative_to(store): path.read_bytes() for path in store.rglob("*") if path.is_file()
    }


def test_saved_models_are_small_and_predict_in_a_new_process(tmp_path):
    sizes = []
    new = make_blobs(seed=1)[0]
    for n_rows in (600, 60_000):
        model = dc.KMeans(3, standardize=True, random_state=0).fit(make_blobs(n_rows)[0])
        model.save(tmp_path / f"{n_rows}.zarr")
        sizes.append(sum(map(len, files(tmp_path / f"{n_rows}.zarr").values())))
    assert max(sizes) < min(30_000, 1.05 * min(sizes))

    np.save(tmp_path / "new.npy", new)
    script = (
        "import daskcluster as dc, numpy as np\n"
        "np.save('labels.npy', dc.load('60000.zarr').predict(np.load('new.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "labels.npy"), model.predict(new))


def test_every_setting_and_result_comes_back(blobs, tmp_path):
    model = dc.KMeans(np.int64(3), init=blobs[0][:3], tol=0.5, random_state=np.random.default_rng())
    model.fit(blobs[0]).save(tmp_path / "model.zarr")
    expected = vars(model) | {"random_state": model.seed_}
    loaded = vars(dc.load(tmp_path / "model.zarr"))
    public = [name for name in expected if not name.startswith("_")]
    np.testing.assert_equal([loaded[name] for name in public], [expected[name] for name in public])


def test_xarray_opens_a_run_store(blobs, tmp_path):
    choice = dc.select_k(da.from_array(blobs[0], 70), range(1, 6), random_state=4)
    choice.save(tmp_path / "run.zarr")
    run = xr.open_zarr(tmp_path / "run.zarr")
    assert run.labels.dtype == np.int32
    assert_array_equal(run.labels, choice.labels)
    assert_array_equal(run.centers, choice.centers)
    assert_array_equal(run[list(choice.scores)].to_dataframe(), choice.scores)
    assert (run.best_k, run.seed, run.daskcluster_version) == (3, 4, dc.__version__)
    assert_array_equal(dc.load(tmp_path / "run.zarr").labels_, choice.labels)


def test_a_store_of_format_1_opens_whole():
    model = dc.load(FIXTURES / "run-format-1.zarr")
    run = xr.open_zarr(FIXTURES / "run-format-1.zarr")
    rows = np.array([[0, 7], [2, 7], [10, 7], [14, 7], [40, 7], [46, 7]])
    assert_allclose(model.cluster_centers_[np.asarray(model.labels_), 0], [1, 1, 12, 12, 43, 43])
    assert_array_equal(model.predict(rows), model.labels_)
    assert model.inertia_ == pytest.approx(28 / rows[:, 0].var())
    assert (model.standardize, list(run.k), run.best_k) == (True, [2, 3], 3)


def test_a_report_on_an_older_run_gives_its_own_notes(tmp_path):
    run = FIXTURES / "run-format-1.zarr"
    dc.write_report(run, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    notes = xr.open_zarr(run).notes
    assert notes
    assert all(escape(note) in page for note in notes)


def test_an_existing_store_is_replaced_only_on_request(blobs, tmp_path):
    path = tmp_path / "model.zarr"
    dc.KMeans(2, random_state=0).fit(blobs[0]).save(path)
    before = files(path)
    newer = dc.KMeans(3, random_state=0).fit(blobs[0])
    with pytest.raises(FileExistsError, match="overwrite=True"):
        newer.save(path)
    assert files(path) == before
    newer.save(path, overwrite=True)
    assert dc.load(path).n_clusters == 3
    assert list(tmp_path.iterdir()) == [path]


def test_what_we_did_not_write_is_never_replaced(blobs, tmp_path):
    zarr.create_array(tmp_path / "data.zarr", data=blobs[0])
    (tmp_path / "notes.txt").write_text("mine")
    before = files(tmp_path)
    model = dc.KMeans(2, random_state=0).fit(blobs[0])
    for path in (tmp_path / "data.zarr", tmp_path / "notes.txt", tmp_path):
        with pytest.raises(FileExistsError, match="never replaced"):
            model.save(path, overwrite=True)
    assert files(tmp_path) == before


def test_a_failed_write_leaves_the_old_store(blobs, tmp_path):
    source = zarr.create_array(tmp_path / "data.zarr", data=blobs[0], chunks=(100, 4))
    choice = dc.select_k(source, [3], random_state=0)
    choice.save(tmp_path / "run.zarr")
    source[5, 0] = np.nan
    before = files(tmp_path)
    with pytest.raises(dc.InputError, match="changed since the fit"):
        choice.save(tmp_path / "run.zarr", overwrite=True)
    assert files(tmp_path) == before


def test_stores_that_cannot_be_loaded(blobs, tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        dc.load(tmp_path / "absent.zarr")
    with pytest.raises(dc.InputError, match="not a Zarr store"):
        dc.load(tmp_path)
    path = tmp_path / "model.zarr"
    dc.KMeans(2, random_state=0).fit(blobs[0]).save(path)
    (path / "centers/c/0/0").unlink()
    with pytest.raises(dc.InputError, match="centers/c/0/0 is absent"):
        dc.load(path)
    for change, message in [({"format_version": 99}, "Upgrade"), ({"complete": False}, "finished")]:
        zarr.open_group(path, use_consolidated=False).attrs.update(change)
        with pytest.raises(dc.InputError, match=message):
            dc.load(path)


@pytest.mark.parametrize("name", ["margin", "subspace"])
def test_other_models_of_format_1_predict_as_they_did(name):
    model = dc.load(FIXTURES / f"{name}-format-1.zarr")
    assert list(model.predict([[2.5, 0, 0.2], [0, 6.5, 12]])) == [0, 1]


def test_converted_data_of_format_1_opens_whole():
    samples = dc.open_samples(FIXTURES / "data-format-1.zarr")
    assert_array_equal(samples.data, [[1.5, 3], [2, 4]])
    assert_array_equal(samples.weights, [1, 2])
    assert samples.features.names == ["x", "y"]
    assert list(samples.rows.describe(slice(0, 2))["id"]) == ["a", "b"]


def test_no_writer_replaces_what_its_job_or_model_read(blobs, tmp_path):
    table, store, run = (tmp_path / name for name in ("t.parquet", "data.zarr", "run.zarr"))
    pd.DataFrame(blobs[0], columns=list("abcd")).to_parquet(table)
    dc.convert(table, store)
    dc.write_kernel(table, kernel := tmp_path / "kernel.zarr")
    (choice := dc.select_k(table, [3])).save(run)
    model = choice.model
    in_memory = dc.KMeans(3).fit(blobs[0])
    before = files(tmp_path)
    writes = [
        partial(in_memory.write_labels, dc.open_samples(table), table),
        partial(in_memory.write_labels, f"file://{table}", table),
        partial(in_memory.write_labels, pd.read_parquet(table), table),
        partial(in_memory.write_labels, dd.read_parquet(table), table),
        partial(in_memory.write_labels, zarr.open(store), store),
        partial(in_memory.save, store),
        partial(model.write_labels, blobs[0], table),
        partial(dc.KernelKMeans(3, kernel="precomputed").fit(kernel).save, kernel),
        partial(dc.select_k(kernel, [2]).save, kernel),
        partial(dc.load(run).save, run),
        partial(dc.write_kernel, blobs[0], store),
        partial(dc.write_kernel, dc.open_samples(kernel), kernel),
        partial(dc.convert, dc.open_samples(store), store),
    ]
    for write in writes:
        with pytest.raises(FileExistsError, match=r"never replaced|only convert replaces"):
            write(overwrite=True)
    assert files(tmp_path) == before
    dc.convert(table, store, overwrite=True)
    dc.load(run).fit(table).save(run, overwrite=True)


@pytest.mark.parametrize("name", ["l.xlsx", "l.png", "l.NPY", "l.csv.gz"])
def test_an_ending_that_promises_another_format_is_refused(tmp_path, name):
    np.save(tmp_path / "rows.npy", np.full((9, 2), np.nan))  # which a fit would refuse
    for command in (["kmeans", "--k", 3], ["convert"]):
        with pytest.raises(dc.InputError, match="would be a Zarr store"):
            invoke(*command, tmp_path / "rows.npy", "--out", tmp_path / name)
    with pytest.raises(dc.InputError, match="would be a web page"):
        dc.write_report(FIXTURES / "run-format-1.zarr", tmp_path / name)
    assert not (tmp_path / name).exists()


def test_a_users_subclass_loads_as_the_class_that_it_extends(blobs, tmp_path):
    class Segments(dc.KMeans):
        def __init__(self, n_segments, note=""):
            super().__init__(n_segments, standardize=True)
            self.n_segments = n_segments
            self.note = note

    model = Segments(3).fit(blobs[0])
    model.save(tmp_path / "model.zarr")
    loaded = dc.load(tmp_path / "model.zarr")
    assert (type(loaded), loaded.n_clusters) == (dc.KMeans, 3)
    assert_array_equal(loaded.predict(blobs[0]), model.labels_)


def test_damaged_metadata_is_named(tmp_path):
    path = shutil.copytree(FIXTURES / "run-format-1.zarr", tmp_path / "run.zarr")
    text = (path / "zarr.json").read_text()
    names = ["settings", "features", "format_version", "inertia", "centers", "n_clusters"]
    for damaged in [text[:200], *(text.replace(f'"{name}"', '"lost"') for name in names)]:
        (path / "zarr.json").write_text(damaged)
        with pytest.raises(dc.InputError, match="is damaged"):
            dc.load(path)

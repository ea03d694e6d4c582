"""Stopped jobs carry on to the same answer, and repeat next to nothing."""

import json
import pickle
import shutil
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import labels_in, make_blobs, overlapping
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import daskcluster as dc
from daskcluster.compute.metric import Metric
from daskcluster.compute.stored_types import STORED_TYPES
from daskcluster.engine import dataset
from daskcluster.engine.progress import watched_by
from daskcluster.engine.tasks import run_one
from daskcluster.io.formats import block_plans
from daskcluster.io.stores import records, zarr_writing
from daskcluster.io.stores.checkpoint import checkpointed
from daskcluster.methods.kmeans.lloyd import Stop
from daskcluster.methods.registry import FOLDERS, estimator_named

pytestmark = pytest.mark.usefixtures("here")
ROWS = overlapping(20_000, 3, 6)
PLAIN = {"init": "random", "max_iter": 10, "tol": 0, "random_state": 0}


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(zarr_writing, "_CHUNK_BYTES", 8000)
    monkeypatch.setattr(block_plans, "BLOCK_BYTES", 12_000)


@contextmanager
def counting(stop_at=None):
    """Count each step's rounds and tasks. `stop_at` is (name, round, tasks done in it)."""
    rounds = Counter()
    tasks = Counter()

    def watch(name, n_done, n_tasks):
        if n_done == 0 and not watch.open:
            rounds[name] += 1
            tasks[name] += n_tasks
        watch.open = n_done < n_tasks
        if (name, rounds[name], n_done) == stop_at:
            raise KeyboardInterrupt

    watch.open = False
    with pytest.raises(KeyboardInterrupt) if stop_at else nullcontext(), watched_by(watch):
        yield rounds, tasks


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_kmeans_carries_on_from_its_last_pass(metric):
    settings = PLAIN | {"metric": metric, "n_init": 2, "standardize": True}
    expected = dc.KMeans(6, **settings).fit(ROWS)
    model = dc.KMeans(6, **settings, checkpoint="ck")
    with counting(stop_at=("lloyd-step", 7, 0)):
        model.fit(ROWS)
    with counting() as (rounds, _):
        model.fit(da.from_array(ROWS, 3000))
    assert (rounds["lloyd-step"], rounds["seed-centers"], rounds["draw-sample"]) == (4, 0, 0)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.center_history_, expected.center_history_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(ROWS), expected.labels_)


@pytest.mark.parametrize("on_workers", [False, True])
def test_a_sweep_keeps_each_finished_start(on_workers, connect, monkeypatch):
    monkeypatch.setattr(dataset, "_ROWS_SHARE", 0)
    expected = dc.select_k(ROWS, range(2, 7), random_state=0)
    with connect() if on_workers else nullcontext(), counting(stop_at=("search-sample", 1, 6)):
        dc.select_k(ROWS, range(2, 7), random_state=0, checkpoint="ck")
    with counting() as (rounds, tasks):
        choice = dc.select_k(ROWS, range(2, 7), random_state=0, checkpoint="ck")
    assert (tasks["search-sample"], rounds["draw-sample"]) == (15 - 6, 0)
    pd.testing.assert_frame_equal(choice.scores, expected.scores)
    assert_array_equal(choice.labels, expected.labels)


@pytest.mark.parametrize("keep", ["converged", "best-round"])
def test_a_wider_sweep_reuses_what_is_done(keep):
    def sweep(ks, **more):
        return dc.select_k(ROWS, ks, n_init=2, keep=keep, max_iter=8, random_state=0, **more)

    sweep(range(3, 6), checkpoint="ck")
    sweep([2], checkpoint="ck")
    with counting() as (_, tasks):
        choice = sweep(range(2, 8), checkpoint="ck")
    assert tasks["search-sample"] + tasks["seed-centers"] == 2 * 2
    pd.testing.assert_frame_equal(choice.scores, sweep(range(2, 8)).scores)
    with counting() as (rounds, _):
        sweep(range(2, 8), checkpoint="ck", criterion="silhouette")
    assert rounds["lloyd-step"] == 0


def test_a_drawn_seed_is_kept():
    first, second = (dc.KMeans(6, checkpoint="ck").fit(ROWS) for _ in range(2))
    assert first.seed_ == second.seed_


@pytest.mark.parametrize(
    ("rows", "change", "message"),
    [
        (ROWS[::-1], {}, "other data"),
        (ROWS[1:], {}, "other data: shape"),
        (ROWS, {"sample_weight": np.arange(len(ROWS))}, "other data"),
        (ROWS, {"random_state": 1}, "random_state was 0 and is now 1"),
        (ROWS, {"n_clusters": 4}, "n_clusters was 3"),
        (ROWS, {"tol": 0.1}, "other settings"),
        (ROWS, {"init": ROWS[:3]}, "other settings: init"),
    ],
)
def test_other_data_or_settings_are_refused(rows, change, message):
    model = dc.KMeans(3, **PLAIN, checkpoint="ck").fit(ROWS)
    before = {path: path.read_bytes() for path in Path("ck").rglob("*.*")}
    weights = change.pop("sample_weight", None)
    with pytest.raises(dc.InputError, match=message):
        model.set_params(**change).fit(rows, sample_weight=weights)
    assert {path: path.read_bytes() for path in Path("ck").rglob("*.*")} == before


def test_checkpoints_that_cannot_serve():
    zarr.create_array("rows.zarr", data=ROWS)
    with pytest.raises(FileExistsError, match="overlaps the input"):
        dc.KMeans(3, checkpoint="rows.zarr").fit("rows.zarr")
    Path("notes.txt").write_text("mine")
    with pytest.raises(dc.InputError, match="Cannot write"):
        dc.KMeans(3, checkpoint="notes.txt").fit(ROWS)
    with pytest.raises(dc.InputError, match="kernel function"):
        dc.KernelKMeans(kernel=lambda a, b: a @ b.T, checkpoint="ck").fit(ROWS)


@pytest.mark.parametrize("name", ["runs.npz", "fit.json"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_checkpoint_costs_only_time(name, share):
    model = dc.KMeans(6, **PLAIN, checkpoint="ck")
    expected = model.fit_predict(ROWS)
    (path,) = Path("ck").rglob(name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.warns(dc.InputWarning, match="is damaged"):
        assert_array_equal(model.fit_predict(ROWS), expected)
    assert_array_equal(model.fit_predict(ROWS), expected)


def test_no_damage_to_a_record_goes_unnoticed():
    value = {
        "a": [Stop(3, np.inf), (np.arange(6).reshape(2, 3).T, None)],
        "b": np.empty((0, 2), "f4"),
    }
    record = records.encode(value)
    rng = np.random.default_rng(0)
    assert repr(records.decode(record)) == repr(value)
    assert (records.decode(records.encode(sparse.eye_array(3))).toarray() == np.eye(3)).all()
    for place in range(len(record)):
        flipped = bytearray(record)
        flipped[place] ^= 1 << rng.integers(8)
        for damaged in (record[:place], bytes(flipped)):
            try:
                assert repr(records.decode(damaged)) == repr(value)  # zip has unused fields
            except records.DamagedRecord:
                continue


def test_a_checkpoint_of_format_1_carries_on():
    shutil.copytree(Path(__file__).parents[2] / "fixtures/checkpoint-format-1", "ck")
    rows = np.array([[0.0], [2], [10], [14], [40], [46]])
    with counting() as (rounds, _):
        choice = dc.select_k(rows, [2, 3], n_init=1, random_state=0, checkpoint="ck")
    assert (rounds["search-sample"], rounds["lloyd-step"]) == (0, 0)
    assert choice.models[3].inertia_ == 28


@pytest.mark.parametrize(
    ("model", "step"),
    [
        (dc.KernelKMeans(3), "kernel-kmeans"),
        (dc.SpectralClustering(3), "cut-graph"),
        (dc.MaxMarginClustering(3, n_init=8), "search-labels"),
        (dc.SubspaceClustering(3), "cut-graph"),
        (dc.SubspaceClustering(3, method="ssc"), "cut-graph"),
    ],
    ids=str,
)
def test_solver_restarts_are_kept(model, step):
    rows = da.from_array(make_blobs()[0] + 1, 250)
    expected = np.asarray(model.set_params(n_landmarks=200, random_state=0).fit_predict(rows))
    with counting(stop_at=(step, 1, 2)) as (_, first):
        model.set_params(checkpoint="ck").fit(rows)
    with counting() as (_, second):
        assert_array_equal(model.fit_predict(rows), expected)
    assert second[step] == first[step] - 2
    assert set(first) & set(second) == {"check-rows", step}
    with counting() as (_, third):
        assert_array_equal(model.fit_predict(rows), expected)
    assert set(third) == {"check-rows", "check-chunks", "label-rows", "count-labels"}


def test_kernel_tiles_are_kept_and_checked():
    def write():
        dc.write_kernel(ROWS[:500], "kernel.zarr", chunks=100, noise=0.1, checkpoint="ck")

    with dask.config.set(scheduler="sync"), counting(stop_at=("write-kernel-tile", 1, 9)):
        write()
    assert not Path("kernel.zarr").exists()
    min(Path().glob(".kernel.zarr.partial/*/kernel/c/*/*")).write_bytes(b"cut short")
    with counting() as (_, tasks):
        write()
        write()
    assert tasks["write-kernel-tile"] == 15 - 9 + 1
    expected = dc.kernel_matrix(ROWS[:500], chunks=100, noise=0.1, dtype="f4")
    assert_allclose(xr.open_zarr("kernel.zarr").kernel, expected, atol=1e-6)
    assert sorted(path.name for path in Path().iterdir()) == ["ck", "kernel.zarr"]


@pytest.mark.parametrize("out", ["labels.zarr", "labels.parquet"])
def test_written_labels_are_kept(out, small_chunks):
    source = zarr.create_array("rows.zarr", data=ROWS, chunks=(500, 3))
    model = dc.KMeans(6, **PLAIN).fit(ROWS)
    step = "write-labels" if "zarr" in out else "table-rows"
    with dask.config.set(scheduler="sync"), counting(stop_at=(step, 1, 4)) as (_, first):
        model.write_labels("rows.zarr", out, checkpoint="ck")
    assert not Path(out).exists()
    with counting() as (_, second):
        model.write_labels("rows.zarr", out, checkpoint="ck")
    assert second[step] == first[step] - 4
    assert_array_equal(
        labels_in(out) if "zarr" in out else pd.read_parquet(out).label, model.labels_
    )

    with pytest.raises(dc.InputError, match="other settings: model"):
        dc.KMeans(2, **PLAIN).fit(ROWS).write_labels("rows.zarr", "new.zarr", checkpoint="ck")
    source[0, 0] = 9
    with pytest.raises(dc.InputError, match="other data"):
        model.write_labels("rows.zarr", "new.zarr", checkpoint="ck")


def test_two_steps_of_one_name_are_refused(tmp_path):
    with checkpointed(tmp_path, "fit", {}) as job:
        job.begin()
        assert run_one("step", abs, -1) == 1
        with pytest.raises(RuntimeError, match="both named step-all"):
            run_one("step", abs, -2)


def test_stored_names_and_fields_are_those_of_format_1():
    assert all(map(estimator_named, FOLDERS))  # importing the estimators marks every type
    stored = {name: " ".join(kind._fields) for name, kind in STORED_TYPES.items()}
    assert stored == json.loads(
        (Path(__file__).parents[2] / "fixtures/records-format-1.json").read_text()
    )
    with pytest.raises(TypeError, match="stored_as"):
        records.encode(Metric())

"""Cluster numbers that mean something and stay, and a word on how new rows fit."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command, labels_in, make_blobs, overlapping, squares
from numpy.testing import assert_allclose, assert_array_equal

import daskcluster as dc

pytestmark = pytest.mark.usefixtures("here")
DEPLOY = Path(__file__).parents[2] / "deploy"


def customers(n_rows=3000):
    table = pd.DataFrame(overlapping(n_rows, 3, 6, spread=8) * [1, 50, 900], columns=[*"abc"])
    table["plan"] = np.where(table.a > 0, "pro", "free")
    return table.assign(customer_id=[f"C{number}" for number in range(n_rows)])


def unequal_groups(is_tied):
    sizes = [40, 160, 90]
    rows = np.random.default_rng(0).normal(size=(290, 3)) + 12 * np.eye(3).repeat(sizes, axis=0)
    return rows.round() if is_tied else rows


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "estimator",
    [
        dc.KMeans,
        dc.KernelKMeans,
        dc.SpectralClustering,
        dc.MaxMarginClustering,
        dc.SubspaceClustering,
    ],
)
def test_clusters_are_numbered_from_the_largest(estimator, seed):
    rows = unequal_groups(is_tied=seed == 0)
    model = estimator(3, random_state=seed).fit(rows)
    assert list(model.cluster_sizes_) == sorted(np.bincount(model.labels_), reverse=True)
    assert_array_equal(np.bincount(model.labels_), model.cluster_sizes_)
    assert (model.predict(rows) == model.labels_).mean() > 0.98


@pytest.mark.parametrize("settings", [{}, {"init": "random"}, {"max_size": 130}], ids=str)
def test_renumbering_keeps_everything_in_step(settings):
    rows = np.random.default_rng(0).integers(6, size=(1000, 2)).astype(float)
    model = dc.KMeans(9, random_state=0, **settings).fit(rows)
    assert (np.diff(model.cluster_sizes_) <= 0).all()
    assert_array_equal(np.bincount(model.labels_), model.cluster_sizes_)
    if "max_size" not in settings:
        assert_array_equal(model.labels_, squares(rows, model.cluster_centers_).argmin(axis=1))
        assert_array_equal(model.center_history_[-1], model.cluster_centers_)
    choice = dc.select_k(unequal_groups(False), range(2, 6))
    assert list(np.bincount(choice.labels)) == [160, 90, 40]


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_refit_keeps_the_numbers_and_the_options():
    table = customers()
    table.to_csv("monday.csv", index=False, sep=";", decimal=",")
    options = "--standardize", "--categorical", "plan", "--decimal", ",", "--nan", "omit"
    command("select-k", "monday.csv", "--k", "5:8", *options, "--out", "monday.zarr")
    table.loc[:9, "b"] += 100
    table.loc[10, "c"] = np.nan
    largest = np.flatnonzero(labels_in("monday.zarr") == 0)
    table = table.drop(largest[len(largest) // 2 :])  # so that sizes would give other numbers
    table.iloc[:, ::-1].to_csv("tuesday.csv", index=False, sep=";", decimal=",")
    outputs = "--out", "tuesday.zarr", "--table", "labels.csv"
    result = command("kmeans", "tuesday.csv", "--init", "monday.zarr", *outputs)
    assert (labels_in("tuesday.zarr") == labels_in("monday.zarr")[table.index]).mean() > 0.97
    assert np.argmax(result["cluster_sizes"]) != 0
    assert dc.load("tuesday.zarr").standardize
    assert list(pd.read_csv("labels.csv").customer_id) == list(table.customer_id)


def test_init_takes_a_run_in_python_too(blobs):
    rows = blobs[0]
    first = dc.KMeans(3, init=rows[:3]).fit(rows)
    first.save("first.zarr")
    again = dc.KMeans(3, init="first.zarr").fit(rows + 0.1)
    assert_array_equal(again.labels_, first.labels_)
    again.save("again.zarr")
    assert_array_equal(dc.load("again.zarr").predict(rows), first.labels_)
    for model, data, message in [
        (dc.KMeans(4, init="first.zarr"), rows, r"shape \(3, 4\)"),
        (dc.KMeans(3, init="first.zarr"), rows[:, :3], "other features"),
        (dc.KMeans(3, init="kmeans++"), rows, "choose from"),
    ]:
        with pytest.raises(dc.InputError, match=message):
            model.fit(data)


def test_the_nightly_script_refits_the_last_run(here):
    (here / "job").mkdir()
    (here / "job/nightly.toml").write_text((DEPLOY / "nightly.toml").read_text())
    rows = make_blobs()[0]
    dc.convert(rows, "job/rows.zarr")
    (here / "job/runs").mkdir()
    old = dc.KMeans(4, init=rows[:4], standardize=True).fit(rows)
    old.write_labels(rows, "job/runs/2020-01-31.zarr")
    for _ in range(2):
        script = [DEPLOY / "nightly.sh", "job/nightly.toml"]
        done = subprocess.run(script, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert (labels_in(json.loads(done.stdout)["out"]) == old.labels_).mean() > 0.98


def test_predict_sets_new_rows_beside_the_fitted():
    rows = unequal_groups(False)
    new = np.add(rows[:200], [0, 0, 3])
    np.save("old.npy", rows)
    np.save("new.npy", new)
    command("kmeans", "old.npy", "--k", 3, "--out", "old.csv", "--model", "model.zarr")
    model = dc.load("model.zarr")
    result = command("predict", "model.zarr", "new.npy", "--out", "new.csv")
    table = model.compare(new)
    assert list(table.rows) == [each["rows"] for each in result["comparison"]] == [160, 0, 40, 200]
    assert_allclose(table.fitted_share, np.array([160, 90, 40, 290]) / 290)
    for column, file in [("distance", "new.csv"), ("fitted_distance", "old.csv")]:
        written = pd.read_csv(file)
        means = written.groupby("label").distance.mean().reindex(range(3))
        assert_allclose(table[column], [*means, written.distance.mean()])
    assert result["comparison"][-1]["distance"] > 2 * result["comparison"][-1]["fitted_distance"]


def test_paths_in_a_settings_file_start_from_it(here):
    (here / "job").mkdir()
    for number, part in enumerate(np.split(make_blobs()[0], 2)):
        np.save(f"job/part{number}.npy", part)
    settings = 'input = "part*.npy"\nk = 3\nout = "run.zarr"\ncheckpoint = "ck"\ninit = "random"'
    (here / "job/job.toml").write_text(settings)
    assert command("kmeans", "--config", "job/job.toml", "--table", "here.csv")["n_rows"] == 600
    assert all(Path(path).exists() for path in ("job/run.zarr", "job/ck", "here.csv"))

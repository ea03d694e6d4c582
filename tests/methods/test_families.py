"""What mixtures, density methods, linkages and the neighbour graph all owe their users."""

from pathlib import Path

import dask.array as da
import family_accuracy
import numpy as np
import pandas as pd
import pytest
import zarr
from family_data import varied
from helpers import command, labels_in, make_blobs, recovered
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import daskcluster as dc
from daskcluster.engine.progress import watched_by
from daskcluster.methods.agglomerative import LINKAGES

MODELS = {
    "mixture": dc.GaussianMixture(3),
    "dbscan": dc.DBSCAN(),
    "hdbscan": dc.HDBSCAN(),
    "agglomerative": dc.AgglomerativeClustering(3),
    "spectral": dc.SpectralClustering(3),
}
READING = {"load", "check", "gather", "draw", "label", "count"}  # the rounds that solve nothing
LINKED = {name: dc.AgglomerativeClustering(3, linkage=name) for name in LINKAGES[1:]}


def fresh(name, **settings):
    return clone((MODELS | LINKED)[name]).set_params(random_state=0, **settings)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([fresh(name) for name in MODELS if name != "spectral"])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", MODELS)
def test_the_command_its_store_its_report_and_predict(name, here):
    rows, groups = make_blobs()
    table = pd.DataFrame(rows * [1, 1000, 1, 1], columns=list("abcd"))
    table.loc[7, "a"] = np.nan
    table.to_csv("rows.csv", index=False)
    k = [] if "dbscan" in name else ["--k", 3]
    job = name, "rows.csv", *k, "--nan", "omit", "--standardize", "--pca", 3, "--out", "run.zarr"
    assert command(*job, "--dry-run")["shape"] == [600, 4]
    found = command(*job, "--table", "labels.csv")
    labels = labels_in("run.zarr")
    assert found["n_omitted"] == 1
    assert found["cluster_sizes"] == sorted(np.bincount(labels + 1)[1:], reverse=True)
    assert sum(found["cluster_sizes"]) + found.get("n_noise", 0) == 599
    assert recovered(labels[labels >= 0], groups[labels >= 0])
    assert_array_equal(pd.read_csv("labels.csv").label, labels)
    command("predict", "run.zarr", "rows.csv", "--out", "again.zarr")
    assert_array_equal(labels_in("again.zarr"), labels)
    command("report", "run.zarr", "rows.csv")
    assert "fall into 3 clusters" in Path("run.html").read_text()


@pytest.mark.parametrize("name", MODELS)
def test_labels_do_not_follow_chunks_workers_or_a_checkpoint(name, connect, tmp_path):
    rows = varied(20_000, 2).round(1).astype("f4")
    expected = fresh(name).fit_predict(rows)
    assert_array_equal(fresh(name).fit_predict(da.from_array(rows, (777, 1))), expected)
    stored = zarr.create_array(tmp_path / "rows.zarr", data=rows, chunks=(3000, 2))
    with connect():
        assert_array_equal(fresh(name, checkpoint=tmp_path / "ck").fit_predict(stored), expected)
    rounds = set()
    with watched_by(lambda step, *_: rounds.add(step)):
        assert_array_equal(fresh(name, checkpoint=tmp_path / "ck").fit_predict(stored), expected)
    assert {step.partition("-")[0] for step in rounds} <= READING


@pytest.mark.parametrize("name", MODELS | LINKED)
def test_copies_and_constant_features(name):
    groups = np.random.default_rng(0).integers(3, size=3000 if name in LINKAGES[3:] else 150_000)
    rows = np.array([[0.0, 0, 7], [3, 0, 7], [0, 4, 7]])[groups]
    model = fresh(name).fit(rows)
    assert recovered(model.labels_, groups)
    assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize("name", ["dbscan", "hdbscan"])
def test_nothing_but_noise(name, here):
    np.save("rows.npy", np.arange(8.0).reshape(4, 2))
    assert command(name, "rows.npy", "--out", "run.zarr")["n_noise"] == 4
    assert command("predict", "run.zarr", "rows.npy", "--out", "a.csv")["cluster_sizes"] == []
    command("report", "run.zarr", "rows.npy")
    assert "No cluster was found" in Path("run.html").read_text()
    assert len(dc.load("run.zarr").describe("rows.npy")) == 0


@pytest.mark.parametrize("name", MODELS)
def test_stores_of_format_1_open(name):
    model = dc.load(Path(__file__).parents[1] / f"fixtures/{name}-format-1.zarr")
    rows, groups = make_blobs(90)
    assert_array_equal(model.predict(rows), model.labels_)
    assert recovered(model.labels_, groups)


@pytest.mark.parametrize(
    ("name", "least"),
    [("spectral", 0.83), ("Genie", 0.83), ("HDBSCAN", 0.77), ("DBSCAN", 0.70), ("mixture", 0.62)],
)
@pytest.mark.usefixtures("data_folder")
def test_defaults_on_the_shape_sets(name, least):
    assert np.mean(family_accuracy.scores_of(name)) >= least


@pytest.mark.parametrize("name", ["mixture", "dbscan", "hdbscan"])
def test_an_unmasked_fill_value_blurs_nothing(name, blobs):
    rows, groups = blobs
    model = fresh(name, **({"n_components": 4} if name == "mixture" else {}))
    assert recovered(model.fit_predict(np.vstack([rows, np.full(4, 1e30)]))[:-1], groups)


def test_spectral_follows_spirals_and_ignores_strays(public):
    spiral = public("shapes/spiral")
    assert recovered(fresh("spectral").fit_predict(spiral["X"]), spiral["y"])
    rng = np.random.default_rng(0)
    groups = np.arange(1000) % 2
    rows = rng.normal(size=(1000, 2)) + groups[:, None] * [9, 0]
    labels = fresh("spectral", n_clusters=2).fit_predict(np.vstack([rows, [[60, 60], [60, 61]]]))
    assert recovered(labels[:-2], groups)


def test_spectral_does_not_cut_off_a_sparse_fringe(public):
    tumours = public("wdbc")
    labels = fresh("spectral", n_clusters=2, standardize=True).fit_predict(tumours["X"])
    assert family_accuracy.agreement(tumours["y"], labels) > 0.7


@pytest.mark.parametrize("n_features", [2, 40])
def test_spectral_finds_each_of_many_separate_groups(n_features):
    groups = np.arange(6000) % 40
    rng = np.random.default_rng(0)
    rows = np.outer(groups, np.ones(n_features)) * 50 + rng.normal(size=(6000, n_features))
    assert recovered(fresh("spectral", n_clusters=40).fit_predict(rows), groups)


@pytest.mark.parametrize(
    "model",
    [
        dc.SpectralClustering(3),
        dc.SpectralClustering(3, kernel="rbf", n_landmarks=600),
        dc.KernelKMeans(3, n_landmarks=600, kernel="linear"),
        dc.SubspaceClustering(3, n_landmarks=600),
        dc.HDBSCAN(20, n_landmarks=2000),
        dc.AgglomerativeClustering(3, linkage="single", n_landmarks=600),
    ],
    ids=repr,
)
def test_a_far_group_of_25_among_100_000(model):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.where(np.arange(100_000) < 25, 2, np.arange(100_000) % 2))
    rows = np.eye(3, 12)[groups] * np.where(groups == 2, 300, 30)[:, None]
    rows += rng.normal(size=rows.shape)
    assert recovered(clone(model).set_params(random_state=0).fit_predict(rows), groups)

"""DBSCAN and HDBSCAN against their definitions and scikit-learn."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from family_data import varied
from helpers import command, recovered
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

import daskcluster as dc
from daskcluster.engine import gather
from daskcluster.engine.progress import watched_by
from daskcluster.methods.dbscan import method as dbscan


def plain_dbscan(distances, eps, min_samples, weights):
    is_core = ((distances <= eps) @ weights >= min_samples) & (weights > 0)
    sets = connected_components(distances[is_core][:, is_core] <= eps)[1]
    to_cores = distances[:, is_core]
    labels = np.where(to_cores.min(axis=1) <= eps, sets[to_cores.argmin(axis=1)], -1)
    order = np.argsort(-np.bincount(labels + 1)[1:], kind="stable")
    return np.append(np.argsort(order), -1)[labels], is_core


def places(n_rows=900):
    """Degrees: towns across the date line, on the pole and elsewhere, among scattered rows."""
    rng = np.random.default_rng(0)
    towns = np.array([[-17, 180], [89, 0], [48, 2]])[np.arange(n_rows) % 3]
    rows = towns + rng.normal(size=(n_rows, 2)) * 0.2
    rows[:, 1] = (rows[:, 1] + 180) % 360 - 180
    rows[-30:] = rng.uniform(-80, 80, (30, 2))
    return rows


@pytest.mark.parametrize(
    ("n_features", "eps", "metric", "rounds"),
    [
        (1, 0.05, "euclidean", 0),
        (2, 2, "euclidean", 1),
        (70, 20, "euclidean", 0),
        (8, 1e-3, "cosine", 0),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_dbscan_follows_its_definition(n_features, eps, metric, rounds, weighted):
    rows = varied(1200, n_features).round(0 if rounds else 12)
    weights = np.random.default_rng(0).integers(4, size=len(rows)) if weighted else None
    model = dc.DBSCAN(eps, metric=metric).fit(rows, sample_weight=weights)
    each = np.ones(len(rows)) if weights is None else weights
    labels, is_core = plain_dbscan(cdist(rows, rows, metric), eps, 5, each)
    assert 0 < model.n_noise_ == np.count_nonzero(labels < 0)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.predict(rows), labels)
    kept = np.flatnonzero(each)
    peer = sklearn.cluster.DBSCAN(eps, metric=metric).fit(rows[kept], sample_weight=each[kept])
    assert_array_equal(model.core_sample_indices_, kept[peer.core_sample_indices_])
    assert_array_equal(model.core_sample_indices_, np.flatnonzero(is_core))
    assert_array_equal(labels[kept] < 0, peer.labels_ < 0)


def fit_in(memory, monkeypatch, model, rows, **keywords):
    """Fit as if a task had so many bytes, and return the names of the rounds."""
    for module in (gather, dbscan):
        monkeypatch.setattr(module, "task_memory", lambda: memory)
    names = set()
    with watched_by(lambda name, *_: names.add(name)):
        model.fit(rows, **keywords)
    return names


@pytest.mark.parametrize(
    ("rows", "eps", "step"),
    [
        (varied(9000, 2), 0.5, "solve-boxes"),
        (varied(9000, 2).round() + 1e9, 1, "solve-boxes"),
        (varied(9000, 3).astype("f4"), 1.2, "solve-boxes"),
        (np.random.default_rng(0).integers(3, size=(2500, 12)) * 1.0, 1.5, "link-cores"),
    ],
    ids=["plain", "ties", "float32", "wide"],
)
def test_dbscan_beyond_memory_is_exact(rows, eps, step, monkeypatch, tmp_path):
    rows = rows.copy()
    rows[::97, 0] = np.nan
    weights = np.random.default_rng(0).integers(3, size=len(rows))
    whole = dc.DBSCAN(eps, nan="omit").fit(rows, sample_weight=weights)
    assert min(whole.n_noise_, len(whole.cluster_sizes_) - 1) > 0
    for is_resumed in (False, True):
        model = dc.DBSCAN(eps, nan="omit", checkpoint=tmp_path)
        lazy = da.from_array(rows, (1100, -1))
        names = fit_in(10**6, monkeypatch, model, lazy, sample_weight=weights)
        assert (step in names) != is_resumed
        assert_array_equal(model.labels_, whole.labels_)
        assert_array_equal(model.cluster_sizes_, whole.cluster_sizes_)
        assert_array_equal(model.landmarks_, whole.landmarks_)
        assert (model.n_noise_, model.n_omitted_) == (whole.n_noise_, whole.n_omitted_)


def test_dbscan_shuffles_across_workers_and_its_labels_outlast_them(connect, monkeypatch):
    rows = varied(30_000, 2)
    with connect():
        model = dc.DBSCAN(0.4)
        assert "solve-boxes" in fit_in(
            2 * 10**6, monkeypatch, model, da.from_array(rows, (4000, 2))
        )
    monkeypatch.undo()
    assert_array_equal(model.labels_, dc.DBSCAN(0.4).fit_predict(rows))


def test_a_large_model_keeps_a_sample_of_its_core_rows(monkeypatch):
    rows = varied(20_000, 2)
    monkeypatch.setattr(dbscan, "_KEPT_VALUES", 8000)
    model = dc.DBSCAN(0.7, min_samples=20, random_state=0).fit(da.from_array(rows, (3000, 2)))
    assert 3500 < len(model.landmarks_) < 4500
    assert not hasattr(model, "core_sample_indices_")
    assert_array_equal(model.labels_, dc.DBSCAN(0.7, min_samples=20).fit_predict(rows))
    assert np.mean(model.predict(rows) == model.labels_) > 0.95


def test_an_eps_that_covers_everything(monkeypatch):
    rows = np.random.default_rng(0).random((300_000, 2))
    assert dc.DBSCAN(1e200).fit(rows).cluster_sizes_.tolist() == [300_000]
    with pytest.raises(dc.InputError, match=r"cannot be cut into boxes.*smaller eps"):
        fit_in(10**6, monkeypatch, dc.DBSCAN(10), rows)


@pytest.mark.parametrize("n_rows", [5000, 200_000])
def test_a_default_eps_leaves_even_rows_whole(n_rows):
    model = dc.DBSCAN(random_state=0).fit(np.random.default_rng(0).random((n_rows, 2)))
    assert model.cluster_sizes_[0] > 0.95 * n_rows


@pytest.mark.parametrize("method", [dc.DBSCAN, dc.HDBSCAN])
def test_rounded_values_are_not_each_a_cluster(method):
    groups = np.arange(60_000) % 3
    rows = np.random.default_rng(0).normal(20 * groups[:, None], 1.5, (60_000, 2)).round()
    labels = method(random_state=0).fit_predict(rows)
    assert adjusted_rand_score(groups, labels) > 0.99


def test_near_duplicate_embeddings():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 384)).astype("f4")
    rows[:50] = 3 * rows[50:100] + 0.1 * rng.normal(size=(50, 384))
    labels = dc.DBSCAN(0.01, min_samples=2, metric="cosine").fit_predict(rows)
    assert_array_equal(labels, [*range(50), *range(50), *[-1] * 2900])


def test_haversine_in_radians_and_in_kilometres(here):
    rows = places()
    distances = haversine_distances(np.radians(rows))
    expected = plain_dbscan(distances, 30 / 6371.0088, 5, np.ones(len(rows)))[0]
    assert expected.max() == 2
    in_radians = dc.DBSCAN(30 / 6371.0088, metric="haversine").fit_predict(np.radians(rows))
    assert_array_equal(in_radians, expected)
    pd.DataFrame(rows, columns=["lat", "lon"]).to_csv("towns.csv", index=False)
    command("dbscan", "towns.csv", "--metric", "haversine-km", "--eps", 30, "--out", "run.zarr")
    assert_array_equal(dc.load("run.zarr").predict(rows), expected)
    assert command("score", "run.zarr", "towns.csv")["silhouette"] > 0.9
    command("report", "run.zarr", "towns.csv")
    labels = dc.HDBSCAN(metric="haversine-km").fit_predict(rows)
    assert recovered(labels[:-30], np.arange(870) % 3)


def test_kmeans_and_select_k_on_places():
    rows = places()[:-30]
    choice = dc.select_k(rows, range(2, 6), metric="haversine-km", random_state=0)
    model = choice.model
    assert recovered(choice.labels, np.arange(870) % 3)
    arcs = haversine_distances(np.radians(rows), np.radians(model.cluster_centers_)) * 6371.0088
    assert arcs.min(axis=1).max() < 100
    assert_allclose(model.transform(rows), arcs, rtol=1e-9)
    assert_allclose(model.nearest_centers(rows, 1)[1][:, 0], arcs.min(axis=1), rtol=1e-9)
    assert_allclose(model.describe(rows)["spread"].squeeze(), model.cluster_distances_, rtol=1e-4)
    assert_array_equal(model.partial_fit(rows).labels_, arcs.argmin(axis=1))


@pytest.mark.parametrize("method", [dc.DBSCAN, dc.KMeans])
@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (places(), {"metric": "haversine"}, "in radians.*haversine-km"),
        (places()[:, ::-1], {}, "latitude first"),
        (pd.DataFrame(places() / 9, columns=["Longitude", "Latitude"]), {}, "in that order"),
        (np.ones((20, 3)), {}, "3 features"),
        (places(), {"standardize": True}, "would move places"),
    ],
)
def test_places_that_would_be_misread(method, rows, settings, message):
    with pytest.raises(dc.InputError, match=message):
        method(**{"metric": "haversine-km"} | settings).fit(rows)


def plain_hdbscan(rows, least_size, min_samples):
    """Lower the bar one height at a time. Returns the chosen clusters, as sets of rows."""
    distances = cdist(rows, rows)
    cores = np.sort(distances)[:, min_samples - 1]
    reaches = np.maximum(distances, np.maximum.outer(cores, cores))
    heights = np.unique(reaches)[::-1]

    def best(members, birth, is_root=False):
        stability = 0.0
        left = members
        for height in heights[1 / heights > birth]:
            sets = connected_components(reaches[np.ix_(left, left)] < height)[1]
            parts = [left[sets == i] for i in np.flatnonzero(np.bincount(sets) >= least_size)]
            staying = len(parts[0]) if len(parts) == 1 else 0
            stability += (len(left) - staying) * (1 / height - birth)
            if len(parts) != 1:
                break
            left = parts[0]
        below = [best(part, 1 / height) for part in parts]
        if is_root or sum(score for score, _ in below) > stability:
            return sum(score for score, _ in below), [c for _, found in below for c in found]
        return stability, [frozenset(members.tolist())]

    return set(best(np.arange(len(rows)), 0.0, is_root=True)[1])


@pytest.mark.parametrize("seed", range(4))
def test_hdbscan_follows_its_definition_through_ties(seed):
    rows = np.unique((varied(150, 2, seed) / 3).round(), axis=0)
    labels = dc.HDBSCAN(4, min_samples=3).fit_predict(rows)
    found = {frozenset(np.flatnonzero(labels == c).tolist()) for c in range(labels.max() + 1)}
    assert len(found) > 2
    assert found == plain_hdbscan(rows, 4, 3)


@pytest.mark.parametrize("selection", ["eom", "leaf"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_hdbscan_equals_scikit_learn_where_nothing_ties(selection, metric):
    rows = varied(1500, 3)
    settings = {"min_samples": 1, "cluster_selection_method": selection, "metric": metric}
    model = dc.HDBSCAN(12, **settings).fit(rows)
    peer = sklearn.cluster.HDBSCAN(12, copy=True, **settings).fit(rows)
    assert recovered(model.labels_, peer.labels_)
    assert_allclose(model.probabilities_, peer.probabilities_, atol=1e-7)
    assert_array_equal(model.predict(rows), model.labels_)
    assert_array_equal(model.strengths(rows), model.probabilities_)


def test_hdbscan_noise_and_single_clusters():
    rows = varied(2000, 2)
    plain = dc.HDBSCAN().fit(rows)
    filled = dc.HDBSCAN(noise="nearest").fit(rows)
    is_noise = plain.labels_ < 0
    nearest = cdist(rows, rows[~is_noise]).argmin(axis=1)
    assert plain.n_noise_ > 50
    assert recovered(filled.labels_, plain.labels_[~is_noise][nearest])
    assert_array_equal(filled.probabilities_, plain.probabilities_)
    assert (plain.predict([[1e4, 1e4]])[0], filled.predict([[1e4, 1e4]])[0] >= 0) == (-1, True)
    cloud = np.random.default_rng(0).normal(size=(500, 2))
    assert dc.HDBSCAN(200).fit(cloud).n_noise_ == 500
    assert dc.HDBSCAN(200, allow_single_cluster=True).fit(cloud).cluster_sizes_.tolist() == [500]


def test_hdbscan_beyond_memory_says_that_it_sampled(monkeypatch):
    rows = varied(20_000, 8)
    exact = dc.HDBSCAN().fit(rows)
    monkeypatch.setattr("daskcluster.methods.neighbours.method.task_memory", lambda: 2 * 10**6)
    with pytest.warns(dc.InputWarning, match="4,096 are solved.*approximate"):
        model = dc.HDBSCAN(random_state=0).fit(da.from_array(rows, (3000, -1)))
    assert (exact.is_exact_, model.is_exact_) == (True, False)
    assert "approximate" in model.result_.facts()["Solved on"]
    assert adjusted_rand_score(exact.labels_, model.labels_) > 0.9
    assert_array_equal(np.asarray(model.probabilities_ > 0), np.asarray(model.labels_ >= 0))

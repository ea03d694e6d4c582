"""KMeans under cosine, Manhattan and Minkowski distances."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import make_blobs, overlapping, recovered
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score

import daskcluster as dc
from daskcluster.compute.cpu.minkowski import nearest_and_costs
from daskcluster.engine import blocking, dataset

METRICS = [("euclidean", None), ("cosine", None), ("manhattan", None)]
METRICS += [("minkowski", p) for p in (1.1, 1.5, 3, 7.3)]


def distances(rows, centers, metric, p):
    return cdist(rows, centers, metric.replace("manhattan", "cityblock"), **({"p": p} if p else {}))


def best_center(rows, metric, p):
    if metric == "cosine":
        mean = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).mean(axis=0)
        return mean / np.linalg.norm(mean)
    if metric != "minkowski":
        return (np.median if metric == "manhattan" else np.mean)(rows, axis=0)

    def slope(center, values):
        return (np.sign(center - values) * np.abs(center - values) ** (p - 1)).sum()

    return [brentq(slope, values.min(), values.max(), (values,)) for values in rows.T]


@pytest.mark.parametrize(("metric", "p"), METRICS)
@pytest.mark.parametrize("chunks", [None, 130])
def test_each_step_minimises_and_the_objective_never_rises(metric, p, chunks, monkeypatch):
    monkeypatch.setattr(blocking, "_SMALLEST_CHUNK", 1)
    rows = overlapping(700, 19, 5)
    rows[::50] *= 5
    data, expected, objectives = da.from_array(rows, chunks) if chunks else rows, rows[1:6], []
    for n_iter in range(1, 6):
        labels = distances(rows, expected, metric, p).argmin(axis=1)
        expected = np.array([best_center(rows[labels == i], metric, p) for i in range(5)])
        model = dc.KMeans(5, metric=metric, p=p, init=rows[1:6], max_iter=n_iter, tol=0).fit(data)
        table = distances(rows, expected, metric, p)
        assert_allclose(model.cluster_centers_, expected, atol=1e-7)
        assert_array_equal(model.labels_, table.argmin(axis=1))
        power = {"euclidean": 2, "minkowski": p}.get(metric, 1)
        assert model.inertia_ == pytest.approx((table.min(axis=1) ** power).sum())
        objectives.append(model.inertia_)
    assert objectives == sorted(objectives, reverse=True)
    assert_allclose(model.transform(data), table, rtol=1e-6, atol=1e-7)
    assert_array_equal(model.predict(rows), model.labels_)
    assert model.score(data) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("seed", range(6))
def test_weighted_medians_are_exact(seed):
    rng = np.random.default_rng(seed)
    rows = np.column_stack([rng.standard_cauchy(200) ** 5, rng.integers(3, size=200), np.ones(200)])
    weights = rng.integers(4, size=200)
    model = dc.KMeans(1, metric="manhattan", init=rows[:1]).fit(rows, sample_weight=weights / 10)
    assert_array_equal(
        model.cluster_centers_[0], np.median(np.repeat(rows, weights, axis=0), axis=0)
    )


def test_cosine_groups_follow_direction():
    rng, groups = np.random.default_rng(0), np.arange(300) % 3
    rows = (np.eye(3)[groups] + rng.normal(0, 0.05, (300, 3))) * 10 ** rng.uniform(-1, 2, (300, 1))
    rows[7], groups[7] = 0, -1
    with pytest.warns(dc.InputWarning, match=r"1 row\(s\) are all zeros"):
        model = dc.KMeans(3, metric="cosine", random_state=0).fit(da.from_array(rows, 70))
    assert recovered(model.labels_, groups)
    assert (model.labels_[7].compute(), model.n_omitted_) == (-1, 1)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert 0 < model.inertia_ == pytest.approx(-model.score(rows))
    rows[9, 0] = np.inf
    for method in (model.fit, model.predict):
        with pytest.raises(dc.InputError, match=r"infinity.*row 9"):
            method(rows)


@pytest.mark.parametrize(("metric", "p"), METRICS[1:5:1])
def test_default_fits_of_large_data(metric, p, connect, monkeypatch, tmp_path):
    rows, groups = make_blobs(40_000)
    rows = rows + np.array([-4, -4, 0, 0])
    model = dc.KMeans(3, metric=metric, p=p, random_state=0).fit(rows)
    assert dc.metrics.clustering_error(groups, model.labels_) < 0.001
    assert model.converged_
    monkeypatch.setattr(dataset, "_ROWS_SHARE", 0)
    with connect():
        streamed = dc.KMeans(3, metric=metric, p=p, random_state=0).fit(da.from_array(rows, 9000))
    streamed.save(tmp_path / "model.zarr")
    assert_array_equal(dc.load(tmp_path / "model.zarr").predict(rows), model.labels_)


@pytest.mark.parametrize("keep", ["converged", "best-round"])
@pytest.mark.parametrize(("metric", "p"), [*METRICS[1:3], ("minkowski", 3)])
def test_select_k(blobs, metric, p, keep):
    rows = blobs[0] + np.array([-4, -4, 0, 0])
    choice = dc.select_k(rows, range(1, 7), metric=metric, p=p, keep=keep, random_state=0)
    assert recovered(choice.labels, blobs[1])
    expected = silhouette_score(rows, choice.labels, metric=metric, **({"p": p} if p else {}))
    assert choice.scores.silhouette[3] == pytest.approx(expected)
    assert choice.scores.inertia[3] == pytest.approx(-choice.model.score(rows))


@pytest.mark.parametrize(
    "settings", [{"metric": "l7"}, {"p": 3}, {"metric": "minkowski", "p": 0.5}], ids=str
)
def test_bad_metrics(blobs, settings):
    with pytest.raises(dc.InputError, match=r"^(metric|p) "):
        dc.KMeans(**settings).fit(blobs[0])


@pytest.mark.parametrize("lazy", [False, True])
def test_the_rows_nearest_each_centre(blobs, lazy, tmp_path):
    table = pd.DataFrame(
        blobs[0], pd.Index([f"r{i}" for i in range(600)], name="name"), list("abcd")
    )
    table.to_parquet(tmp_path / "t.parquet", row_group_size=100)
    model = dc.KMeans(3, random_state=0).fit(table)
    reading = {"id_column": "name"} if lazy else {}
    nearest = model.nearest_rows(tmp_path / "t.parquet" if lazy else table, 4, **reading)
    expected = cdist(model.cluster_centers_, table).argsort()[:, :4].ravel()
    assert_array_equal(nearest.row, expected)
    assert_array_equal(nearest.name, table.index[expected])
    assert len(model.nearest_rows(table[:5], 9)) == 5


@pytest.mark.parametrize("p", [1.01, 1.7, 7.3])
def test_fractional_powers_hold_at_any_size(p):
    rows = np.append(10 ** np.random.default_rng(0).uniform(-38, 38, 5000), [0, 1, 2**0.5])[:, None]
    labels, costs = nearest_and_costs(rows, np.zeros((1, 1)), p)
    assert_allclose(costs, rows**p, rtol=1e-12)
    assert (labels == 0).all()
    labels, _ = nearest_and_costs(np.array([[np.inf], [np.nan], [1e308]]), np.zeros((1, 1)), p)
    assert (labels == -1).all()


@pytest.mark.parametrize("seed", range(4))
def test_medians_are_exact_however_far_they_move(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(400 + seed, 20)) * 10.0 ** rng.integers(-8, 8, 20)
    rows[:, ::3] = rng.integers(4, size=rows[:, ::3].shape)
    start = np.median(rows, axis=0) + rng.normal(size=20) * 10.0 ** rng.integers(-9, 9, 20)
    model = dc.KMeans(1, metric="manhattan", init=start[None], max_iter=1).fit(rows)
    assert_array_equal(model.cluster_centers_[0], np.median(rows, axis=0))

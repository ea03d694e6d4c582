from contextlib import nullcontext

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from helpers import make_blobs, overlapping, plain_lloyd_step, recovered, squares, sse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import daskcluster as dc
from daskcluster.engine.local_scheduler import LocalScheduler
from daskcluster.engine.progress import watched_by

INITS = ["auto", "k-means++", "k-means||", "random"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([dc.KMeans(), dc.KMeans(3, standardize=True, nan="omit", n_init=2)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_in_a_pipeline(blobs):
    rows, groups = blobs
    pipeline = make_pipeline(StandardScaler(), dc.KMeans(3, random_state=0))
    assert recovered(pipeline.fit_predict(rows), groups)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("chunks", [None, 777])
def test_given_centres_mean_plain_lloyd(dtype, chunks):
    rows = overlapping(5000, 20, 30).astype(dtype)
    expected = rows[:30].astype(np.float64)
    for n_iter in range(1, 6):
        expected = plain_lloyd_step(rows, expected)
        model = dc.KMeans(30, init=rows[:30], max_iter=n_iter, tol=0)
        model.fit(da.from_array(rows, chunks) if chunks else rows)
        assert_allclose(model.cluster_centers_, expected, atol=1e-12)
        assert_array_equal(model.labels_, squares(rows, expected).argmin(axis=1))


def test_stops_where_scikit_learn_does():
    rows = overlapping(4000, 5, 8)
    ours, theirs = (
        kind(8, init=rows[:8]).fit(rows) for kind in (dc.KMeans, sklearn.cluster.KMeans)
    )
    assert ours.n_iter_ == theirs.n_iter_
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.score(rows[:99]) == pytest.approx(theirs.score(rows[:99]))
    assert_allclose(ours.transform(rows), theirs.transform(rows), atol=1e-6)


@pytest.mark.parametrize("init", INITS[:3])
@pytest.mark.parametrize("n_rows", [600, 90_000])
def test_every_start_recovers_blobs(init, n_rows):
    rows, groups = make_blobs(n_rows)
    assert recovered(dc.KMeans(3, init=init, random_state=0).fit_predict(rows), groups)


@pytest.mark.parametrize(
    "name", ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "birch1", "birch2"]
)
def test_defaults_find_every_true_centre(public, name):
    rows, truth = public(f"sipu/{name}")["X"], public(f"sipu/{name}")["centers"]
    for seed in range(10):
        gaps = squares(dc.KMeans(len(truth), random_state=seed).fit(rows).cluster_centers_, truth)
        assert len(set(gaps.argmin(axis=0))) == len(set(gaps.argmin(axis=1))) == len(truth)


@pytest.mark.parametrize("seed", range(5))
def test_small_far_groups_get_centres(seed):
    rng = np.random.default_rng(seed)
    rows, groups = rng.normal(size=(400_000, 2)), np.zeros(400_000, int)
    for group, place in enumerate([(2000, 0), (0, 3000), (-2500, 0)], 1):
        members = rng.choice(400_000, 4)
        rows[members], groups[members] = rows[members] + place, group
    assert recovered(dc.KMeans(4, random_state=seed).fit_predict(rows), groups)


def test_an_unmasked_fill_value_does_not_stop_the_fit_early():
    rows = overlapping(50_000, 3, 6)
    clean = dc.KMeans(6, random_state=0).fit(rows).inertia_
    rows[::5000] = 9.97e36
    assert dc.KMeans(7, random_state=0).fit(rows).inertia_ == pytest.approx(clean, rel=0.01)


def test_map_coordinates_in_float32():
    groups = np.arange(600) % 3
    noise = np.random.default_rng(0).normal(scale=10, size=(600, 2))
    rows = (np.array([[0, 0], [200, 0], [0, 200]])[groups] + noise + (5e5, 5e6)).astype("f4")
    model = dc.KMeans(3, random_state=0).fit(rows)
    assert recovered(model.labels_, groups)
    assert recovered(model.predict(rows), groups)
    assert model.inertia_ == pytest.approx(sse(rows, model.cluster_centers_), rel=1e-9)


def test_epoch_seconds_in_int32():
    groups = np.arange(600) % 3
    seconds = 1_700_000_000 + 40 * groups + np.random.default_rng(0).integers(5, size=600)
    assert recovered(
        dc.KMeans(3, random_state=0).fit_predict(seconds.astype("i4")[:, None]), groups
    )


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", ">f4", ">i8", "u8", "g", "O"])
@pytest.mark.parametrize("lazy", [False, True])
def test_any_number_type_gives_the_float64_result(blobs, dtype, lazy):
    rows = np.asfortranarray((blobs[0] * 8 + 100).astype(dtype))
    expected = dc.KMeans(3, random_state=0).fit(rows.astype(np.float64))
    model = dc.KMeans(3, random_state=0).fit(da.from_array(rows, 100) if lazy else rows)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-12)


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("repeats", [100, 30_000])
def test_fewer_distinct_rows_than_clusters(init, repeats):
    rows = np.repeat([[0.1, 0.7], [5.3, 1.1], [-2.9, 0.3]], repeats, axis=0)
    with pytest.warns(ConvergenceWarning, match="Only 3 of the 5 clusters") as caught:
        model = dc.KMeans(5, init=init, random_state=0).fit(rows)
    assert len(caught) == 1
    assert model.converged_
    assert model.n_iter_ < 5
    assert np.isfinite(model.cluster_centers_).all()
    assert recovered(model.labels_, np.repeat(range(3), repeats))


def test_empty_clusters_are_reseeded(blobs):
    rows = blobs[0]
    model = dc.KMeans(3, init=[[0, 0, 0, 0], [1e3] * 4, [1e3] * 4]).fit(rows)
    assert model.cluster_sizes_.min() > 0
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))


def test_weights_equal_repeats(blobs):
    rows, weights = blobs[0], np.random.default_rng(0).integers(1, 6, 600)
    weighted = dc.KMeans(5, init=rows[:5]).fit(
        da.from_array(rows, 250), sample_weight=da.from_array(weights, 77)
    )
    repeated = dc.KMeans(5, init=rows[:5]).fit(np.repeat(rows, weights, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@pytest.mark.parametrize("init", INITS[:3])
def test_rows_of_zero_weight_are_labelled_but_attract_no_centre(init):
    rows, groups = make_blobs(60_000)
    weights = (np.arange(60_000) % 500 == 0) * 1.0
    rows[1] = 1e9
    model = dc.KMeans(3, init=init, random_state=0).fit(rows, sample_weight=weights)
    assert recovered(model.labels_[2:], groups[2:])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("init", ["auto", "k-means++"])
def test_restarts_are_real(init, seed):
    rows = overlapping(1500, 2, 30, spread=14)
    one, ten = (dc.KMeans(30, init=init, n_init=n, random_state=seed).fit(rows) for n in (1, 10))
    assert len(set(ten.restart_inertias_)) > 5
    assert ten.restart_inertias_[0] == one.inertia_
    assert ten.inertia_ == pytest.approx(ten.restart_inertias_.min(), rel=1e-9)
    if init == "auto":
        peer = sklearn.cluster.KMeans(30, n_init=10, random_state=seed).fit(rows)
        assert ten.inertia_ <= 1.02 * peer.inertia_


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize(("max_iter", "converges"), [(300, True), (2, False)])
def test_results_belong_to_the_final_centres(init, max_iter, converges):
    rows = np.random.default_rng(0).normal(size=(5000, 2))
    model = dc.KMeans(4, init=init, max_iter=max_iter, random_state=0).fit(da.from_array(rows, 999))
    assert model.converged_ is converges
    assert model.inertia_ == pytest.approx(sse(rows, model.cluster_centers_), rel=1e-12)
    assert_array_equal(model.labels_, squares(rows, model.cluster_centers_).argmin(axis=1))
    assert_array_equal(model.labels_, model.predict(rows))


def test_an_unseeded_fit_can_be_repeated():
    rows = overlapping(1000, 2, 20)
    first = dc.KMeans(20).fit(rows)
    assert_array_equal(dc.KMeans(20, random_state=first.seed_).fit_predict(rows), first.labels_)


def spoiled(value):
    rows = make_blobs()[0]
    rows[[17, 400], 2] = value
    return rows


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (spoiled(np.nan), r'NaN .* 2 of 600 rows \(the first is row 17.*nan="omit"'),
        (spoiled(-np.inf), r"infinity.* 2 of 600 rows \(the first is row 17"),
        (spoiled(1e200), r"beyond 1e\+140"),
        (np.ones((4, 2)), "n_samples=4, which is fewer than n_clusters=5"),
        (np.ones((0, 2)), "X is empty"),
        (np.ones((9, 0)), "X is empty"),
        (np.ones(9), "Reshape your data"),
        (np.full((9, 2), "a"), "not numbers"),
        (np.zeros((9, 2), "M8[s]"), "not numbers"),
    ],
)
def test_bad_data_is_refused(rows, message, lazy):
    with pytest.raises(dc.InputError, match=message):
        dc.KMeans(5).fit(da.from_array(rows, 100) if lazy else rows)


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_bad_new_rows_are_refused(blobs, method, value, word):
    model = dc.KMeans(3, random_state=0).fit(blobs[0])
    with pytest.raises(dc.InputError, match=f"{word}.*row (17|400),"):
        np.asarray(getattr(model, method)(da.from_array(spoiled(value), (300, 4))))


@pytest.mark.parametrize(
    "weights", [-np.ones(600), np.full(600, np.nan), np.ones(599), np.zeros(600), np.ones((600, 2))]
)
def test_bad_weights_are_refused_by_name(blobs, weights):
    with pytest.raises(dc.InputError, match="sample_weight"):
        dc.KMeans(3).fit(blobs[0], sample_weight=weights)


@pytest.mark.parametrize(
    "setting",
    [
        {"n_clusters": 0},
        {"n_clusters": 2.5},
        {"init": "best"},
        {"init": np.ones((8, 3))},
        {"init": np.full((8, 4), np.nan)},
        {"n_init": 0},
        {"max_iter": 0},
        {"tol": -1},
        {"nan": "drop"},
        {"random_state": -1},
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(blobs, setting):
    with pytest.raises(dc.InputError, match=f"^{next(iter(setting))} "):
        dc.KMeans(**setting).fit(blobs[0])


def test_predict_needs_a_fit(blobs):
    with pytest.raises(NotFittedError):
        dc.KMeans().predict(blobs[0])


@pytest.mark.parametrize("on_workers", [False, True])
def test_a_search_shared_by_all_threads_gives_the_same_labels(on_workers, connect, monkeypatch):
    rows, steps = overlapping(40_000, 40, 30), []
    with dask.config.set(num_workers=1):
        expected = dc.KMeans(30, random_state=0).fit(rows)
    monkeypatch.setattr(LocalScheduler, "repays_rounds", lambda *_: True)
    with connect() if on_workers else nullcontext(), watched_by(lambda *step: steps.append(step)):
        model = dc.KMeans(30, random_state=0).fit(rows)
    assert ("find-errors", 2, 2) in steps
    assert_array_equal(model.labels_, expected.labels_)


def test_estimators_and_their_subclasses_keep_their_docstrings():
    class Mine(dc.KMeans):
        """My own."""

    assert Mine.__doc__ == "My own."
    assert dc.KMeans.__doc__.startswith("Exact k-means")


@pytest.mark.parametrize(
    "method",
    ["KMeans", "KernelKMeans", "SpectralClustering", "MaxMarginClustering", "SubspaceClustering"],
)
def test_k_may_be_a_narrow_integer(blobs, method):
    fits = (getattr(dc, method)(k, random_state=0).fit_predict(blobs[0]) for k in (np.int8(3), 3))
    assert_array_equal(*fits)


@pytest.mark.parametrize("flaw", [np.nan, np.inf])
def test_a_flaw_in_a_table_is_named_by_its_column(flaw, monkeypatch):
    monkeypatch.setattr("daskcluster.engine.blocking.SMALLEST_SPLIT", 1)
    table = pd.DataFrame(make_blobs()[0], columns=list("abcd"))
    table.loc[20, "c"] = table.loc[590, "a"] = flaw
    with pytest.raises(dc.InputError, match=r"2 of 600 rows \(the first is row 20, .* in 'c'\)"):
        dc.KMeans(3).fit(table)

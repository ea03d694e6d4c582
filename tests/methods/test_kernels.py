"""Kernel matrices, and what the three kernel methods share."""

import pickle

import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
import xarray as xr
from helpers import invoke, make_blobs, overlapping, recovered
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_circles
from sklearn.metrics import pairwise
from sklearn.utils.estimator_checks import parametrize_with_checks

import daskcluster as dc

METHODS = [dc.KernelKMeans, dc.SpectralClustering, dc.MaxMarginClustering]
ROWS = overlapping(70, 5, 3)
PRODUCTS = ROWS @ ROWS.T
REFERENCES = [
    ({"kernel": "rbf"}, pairwise.rbf_kernel(ROWS, gamma=1 / 8)),
    ({"kernel": "laplacian"}, pairwise.laplacian_kernel(ROWS, gamma=1 / 2)),
    ({"kernel": "linear"}, PRODUCTS),
    ({"kernel": "polynomial"}, pairwise.polynomial_kernel(ROWS, gamma=1 / 4)),
    (
        {"kernel": "polynomial", "degree": 0.5, "coef0": 0},
        np.sign(PRODUCTS) * abs(PRODUCTS) ** 0.5 / 2,
    ),
    ({"kernel": "tanh", "coef0": -1}, pairwise.sigmoid_kernel(ROWS, gamma=1 / 4, coef0=-1)),
    ({"kernel": "truncated-l1"}, np.maximum(2 - cdist(ROWS, ROWS, "cityblock"), 0)),
    ({"kernel": cdist}, cdist(ROWS, ROWS)),
]


@pytest.mark.parametrize("chunks", [2048, 17])
@pytest.mark.parametrize(("settings", "expected"), REFERENCES, ids=range(len(REFERENCES)))
def test_kernels_agree_with_references(settings, expected, chunks):
    matrix = dc.kernel_matrix(da.from_array(ROWS, (9, 2)), sigma=2, chunks=chunks, **settings)
    assert isinstance(matrix, da.Array)
    assert_allclose(matrix, expected, rtol=1e-11, atol=1e-13)
    assert_allclose(dc.kernel_matrix(ROWS[:5], ROWS, sigma=2, **settings), expected[:5], atol=1e-11)


def test_the_default_width_far_from_the_origin_and_far_apart():
    rows = (ROWS + 1e5).astype(np.float32)
    distances = cdist(rows, rows)
    expected = np.exp(-0.5 * (distances / (0.85 * np.median(pdist(rows)))) ** 2)
    assert dc.kernel_matrix(rows).dtype == np.float32
    assert_allclose(dc.kernel_matrix(rows), expected, rtol=1e-6)
    far = np.geomspace(1e-9, 1e9, 300)[:, None]
    assert_allclose(
        dc.kernel_matrix(far, [[0]], sigma=1), np.exp(-(far**2) / 2), rtol=1e-12, atol=1e-300
    )


def test_noise_is_symmetric_and_independent_of_chunking():
    rows = overlapping(400, 2, 2)
    noisy = np.asarray(dc.kernel_matrix(rows, noise=0.1, random_state=3))
    assert_array_equal(noisy, noisy.T)
    assert_array_equal(noisy, dc.kernel_matrix(rows, noise=0.1, random_state=3, chunks=77))
    noise = noisy - np.asarray(dc.kernel_matrix(rows))
    assert noise[np.triu_indices(400, 1)].std() == pytest.approx(0.1 / 2**0.5, rel=0.01)
    assert noise.diagonal().std() == pytest.approx(0.1, rel=0.1)
    assert np.linalg.eigvalsh(noise)[-1] == pytest.approx(0.1 * 800**0.5, rel=0.05)  # Wigner's edge


def test_a_stored_kernel_uses_symmetry_and_can_be_clustered(blobs, tmp_path, connect):
    calls = []

    def counted(rows, others):
        calls.append(1)
        return pairwise.rbf_kernel(rows, others, gamma=0.02)

    dc.write_kernel(blobs[0], tmp_path / "own.zarr", kernel=counted, chunks=160)
    assert len(calls) == 4 * 5 / 2
    with connect():
        dc.write_kernel(blobs[0], tmp_path / "k.zarr", sigma=5, chunks=160)
    for name in ("own.zarr", "k.zarr"):
        assert_allclose(
            xr.open_zarr(tmp_path / name).kernel, counted(blobs[0], blobs[0]), rtol=1e-6
        )
    model = dc.MaxMarginClustering(3, kernel="precomputed", n_landmarks=150).fit(
        tmp_path / "k.zarr"
    )
    assert recovered(model.labels_, blobs[1])
    with pytest.raises(dc.InputError, match=r"10,000,000 rows takes 363\.80 TiB"):
        dc.write_kernel(da.ones((10**7, 2)), tmp_path / "huge.zarr")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([method() for method in METHODS])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n_rows", "scale"), [(600, 1), (600, 100), (80, 1)])
def test_defaults_adapt_to_the_data(method, n_rows, scale):
    rows, groups = make_blobs(n_rows)
    new, new_groups = make_blobs(seed=1)
    model = method(3, random_state=0).fit(rows * scale)
    assert recovered(
        np.append(model.labels_, model.predict(new * scale)), np.append(groups, new_groups)
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_rows", [500, 8000])
def test_rings_under_a_narrow_kernel(method, n_rows):
    rows, rings = make_circles(n_rows + 200, noise=0.05, factor=0.3, random_state=0)
    # Under a narrower kernel, halving the dense ring gives kernel k-means a lower inertia.
    sigma = {dc.KernelKMeans: 0.3, dc.MaxMarginClustering: 0.2}.get(method)
    model = method(2, n_landmarks=1000, random_state=0, sigma=sigma).fit(rows[:n_rows])
    assert recovered(np.append(model.labels_, model.predict(rows[n_rows:])), rings)


def test_spectral_clustering_agrees_with_scikit_learn_and_ignores_strays(blobs):
    rows = overlapping(400, 2, 3, seed=2, spread=7)
    theirs = sklearn.cluster.SpectralClustering(3, gamma=0.5, random_state=0).fit_predict(rows)
    ours = dc.SpectralClustering(3, sigma=1).fit_predict(rows)
    assert dc.metrics.clustering_error(theirs, ours) < 0.02
    strays = [[30, 30, 30, 30], [30, 30, 30, 31], [1e4, 0, 0, 0]]
    model = dc.SpectralClustering(3, random_state=0).fit(np.vstack([blobs[0], strays]))
    assert recovered(model.labels_[:600], blobs[1])
    out_of_reach = [-60, 0, 0, 0]
    assert model.predict([out_of_reach]) == model.predict([[0, 0, 0, 0]])


def test_linear_kernel_kmeans_is_kmeans():
    rows = overlapping(300, 3, 4)
    ours = dc.KernelKMeans(4, kernel="linear", random_state=0).fit(rows)
    plain = dc.KMeans(4, init=[rows[ours.labels_ == i].mean(axis=0) for i in range(4)]).fit(rows)
    assert_array_equal(ours.labels_, plain.labels_)
    assert_array_equal(ours.labels_, ours.predict(rows))
    assert ours.inertia_ == pytest.approx(plain.inertia_)
    given = dc.KernelKMeans(4, kernel="dissimilarity", random_state=0).fit(cdist(rows, rows))
    assert given.inertia_ == pytest.approx(ours.inertia_)


@pytest.mark.parametrize("method", METHODS)
def test_large_data_on_any_cluster_saved_and_loaded(method, connect, tmp_path):
    rows, groups = make_blobs(30_000)
    rows[5] = np.nan
    groups[5] = -1
    model = method(3, n_landmarks=300, nan="omit", standardize=True, random_state=0)
    expected = model.fit_predict(rows)
    assert dc.metrics.clustering_error(groups, expected) < 1e-3
    with connect():
        model.fit(da.from_array(rows, 7000))
        assert_array_equal(model.labels_, expected)
    assert_array_equal(model.cluster_sizes_, np.bincount(expected[expected >= 0]))
    model.save(tmp_path / "model.zarr")
    assert_array_equal(dc.load(tmp_path / "model.zarr").predict(rows), expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_precomputed_kernel_gives_what_the_rows_do(method):
    rows = overlapping(500, 3, 2)
    new = overlapping(50, 3, 2)
    settings = {"n_landmarks": 200, "random_state": 1}
    direct = method(sigma=2, **settings).fit(rows)
    given = method(kernel="precomputed", **settings).fit(
        dc.kernel_matrix(rows, sigma=2, chunks=128)
    )
    assert_array_equal(given.labels_, direct.labels_)
    assert_array_equal(given.predict(dc.kernel_matrix(new, rows, sigma=2)), direct.predict(new))


@pytest.mark.parametrize("method", METHODS)
def test_what_is_refused(method, blobs, tmp_path):
    matrix = pairwise.rbf_kernel(ROWS)
    for given, message in [
        (ROWS, "must be square, but X is 70 x 5"),
        (np.where(np.eye(70), np.nan, matrix), "NaN.*their columns"),
        (np.where(np.eye(70), np.inf, matrix), "infinity"),
        (np.triu(matrix), "not symmetric: entry"),
    ]:
        with pytest.raises(dc.InputError, match=message):
            method(kernel="precomputed").fit(given)
    with pytest.raises(dc.InputError, match=r"200,000 rows needs 1\.\d+ TiB.*n_landmarks=\d+"):
        method(kernel="rbf", n_landmarks=200_000).fit(
            da.zeros((200_000, 8)).map_blocks(pytest.fail, dtype=float, meta=ROWS)
        )
    with pytest.raises(dc.InputError, match="only 2 clusters, not n_clusters=4"):
        method(4).fit(np.repeat(ROWS[:2], 20, axis=0))
    with pytest.raises(dc.InputError, match="cannot use weights"):
        method().fit(dc.open_samples(ROWS, weights=2))
    with pytest.raises(dc.InputError, match="stores hold no code"):
        method(kernel=pairwise.rbf_kernel).fit(ROWS).save(tmp_path / "model.zarr")
    with pytest.raises(dc.InputError, match="choose from 'rbf'"):
        method(kernel="cubic").fit(ROWS)


def test_commands(blobs, here):
    np.save("rows.npy", blobs[0])
    assert "rbf kernel of width" in invoke("kernel", "rows.npy", "--out", "k.zarr").stdout
    for command in [
        "kernel-kmeans k.zarr --kernel precomputed",
        "spectral rows.npy --table labels.csv",
        "max-margin rows.npy --kernel rbf --kernel tanh --landmarks 200",
    ]:
        done = invoke(*command.split(), "--k", 3, "--out", "run.zarr", "--overwrite")
        assert "Clusters: 3, of 200 to 200 rows" in done.stdout, done.stderr
        assert recovered(xr.open_zarr("run.zarr").labels, blobs[1])
    assert "Duality gap" in done.stdout
    assert dc.metrics.clustering_error(blobs[1], "labels.csv") == 0
    assert "Wrote" in invoke("report", "run.zarr", "rows.npy").stdout


def test_a_matrix_computes_alike_on_any_scheduler(connect):
    lazy = dc.kernel_matrix(make_blobs()[0], chunks=250)
    whole = np.asarray(lazy)
    assert_array_equal(whole, lazy.compute(scheduler="synchronous"))
    assert_array_equal(whole[5:300], lazy[5:300])
    assert_array_equal(whole, pickle.loads(pickle.dumps(lazy)).persist())
    with connect():
        assert_array_equal(whole, lazy.compute())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_distances_are_not_taken_for_similarities(method, metric, tmp_path):
    rows, groups = make_blobs(150)
    distances = cdist(rows, rows, metric)
    for power in (0.5, 1, 2):
        with pytest.raises(dc.InputError, match='kernel="dissimilarity"'):
            method(3, kernel="precomputed").fit(distances**power)
    model = method(3, kernel="dissimilarity", n_landmarks=90, random_state=0).fit(distances)
    assert recovered(model.labels_, groups)
    model.save(tmp_path / "model.zarr")
    assert_array_equal(dc.load(tmp_path / "model.zarr").predict(distances), model.labels_)
    with pytest.raises(dc.InputError, match='kernel="precomputed"'):
        method(3, kernel="dissimilarity").fit(np.exp(-distances))


@pytest.mark.parametrize("width", [1, 10, 1000])
def test_a_graph_without_loops_is_no_distance_matrix(width):
    rows, groups = make_blobs(150)
    graph = np.exp(-cdist(rows, rows) / width) - np.eye(150)
    assert recovered(dc.SpectralClustering(3, kernel="precomputed").fit(graph).labels_, groups)


@pytest.mark.parametrize(("before", "after"), [("auto", "rbf"), ("rbf", "auto")])
def test_a_spectral_model_predicts_by_the_graph_that_it_was_fitted_on(blobs, before, after):
    model = dc.SpectralClustering(3, kernel=before, random_state=0).fit(blobs[0])
    assert_array_equal(model.set_params(kernel=after).predict(blobs[0]), model.labels_)

"""Sparse rows give what their dense copy gives, and are never made dense as a whole."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from helpers import make_documents, recovered
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import daskcluster as dc


def in_blocks(rows, n_rows=170):
    return da.from_array(sparse.csr_matrix(rows), (n_rows, -1), asarray=False, fancy=False)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, in_blocks])
def test_labels_are_those_of_the_dense_copy(form, weighted, metric):
    rows = make_documents()[0]  # whole counts, so that many rows tie
    full = rows.toarray()
    weights = np.random.default_rng(0).random(600) if weighted else None
    expected, model = (
        dc.KMeans(20, init=full[:20], metric=metric, tol=0).fit(each, sample_weight=weights)
        for each in (full, form(rows))
    )
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert model.inertia_ == pytest.approx(expected.inertia_)
    assert_array_equal(model.predict(form(rows)), expected.labels_)
    assert_allclose(model.transform(form(rows)), expected.transform(full), atol=1e-5)
    assert model.score(form(rows)) == pytest.approx(expected.score(full))
    assert_array_equal(model.nearest_centers(form(rows), 3)[0], model.nearest_centers(full, 3)[0])


def test_values_far_from_zero_are_still_exact():
    rows = np.random.default_rng(0).normal(size=(500, 6)) + 1e8 * np.eye(1, 6)
    expected, model = (dc.KMeans(9, init=rows[:9]).fit(r) for r in (rows, sparse.csr_array(rows)))
    assert_array_equal(model.labels_, expected.labels_)
    assert model.inertia_ == pytest.approx(expected.inertia_)


@pytest.mark.parametrize("init", ["auto", "k-means++", "k-means||", "random"])
def test_a_seed_gives_one_answer_in_memory_and_on_workers(init, connect, tmp_path):
    rows, topics = make_documents()
    model = dc.KMeans(3, init=init, n_init=4, metric="cosine", random_state=0)
    labels = model.fit(rows).labels_
    assert recovered(labels, topics)
    with connect():
        model.set_params(checkpoint=tmp_path)
        assert_array_equal(model.fit(in_blocks(rows)).labels_, labels)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_fit_finds_every_topic(seed):
    rows, topics = make_documents(8000, 3000, 10)
    assert recovered(dc.KMeans(10, random_state=seed).fit(rows).labels_, topics)


@pytest.mark.parametrize("settings", [{}, {"metric": "cosine"}, {"pca": 8}], ids=str)
def test_select_k_takes_a_sliver_of_the_dense_memory(settings):
    rows, topics = make_documents(20_000, 600, 4)
    rows.resize(20_000, 30_000)  # 2.4 GB if dense
    dc.select_k(rows[:100], [2, 3], **settings)  # compiles
    tracemalloc.start()
    choice = dc.select_k(rows, range(2, 7), n_init=1, random_state=0, **settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert choice.best_k == 4
    assert recovered(choice.labels, topics)
    assert peak < 300e6


def test_empty_missing_and_repeated_entries():
    rows = sparse.csr_array(([1.0, 2, np.nan, 5, 5], [1, 1, 0, 0, 0], [0, 2, 2, 3, 4, 5]), (5, 3))
    with pytest.raises(dc.InputError, match="the first is row 2"):
        dc.KMeans(2).fit(rows)
    model = dc.KMeans(2, nan="omit", init=[[5, 0, 0], [0, 3, 0]]).fit(rows)
    assert list(model.labels_) == list(model.predict(rows)) == [1, 1, -1, 0, 0]
    assert_allclose(model.cluster_centers_, [[5, 0, 0], [0, 1.5, 0]])
    assert len(rows.data) == 5  # the input is not changed
    with pytest.warns(dc.InputWarning, match="2 row"):
        model = dc.KMeans(2, nan="omit", metric="cosine").fit(rows)
    assert list(model.labels_) == list(model.predict(rows)) == [1, -1, -1, 0, 0]


@pytest.mark.parametrize(
    "work",
    [
        dc.KMeans(2, standardize=True).fit,
        dc.KMeans(2, nan="impute").fit,
        dc.KMeans(2, metric="manhattan").fit,
        dc.KMeans(2, max_size=400).fit,
        dc.SpectralClustering(2).fit,
        dc.kernel_matrix,
        lambda rows: dc.metrics.silhouette_score(rows, np.arange(600) % 2),
        lambda rows: dc.convert(rows, "never.zarr"),
    ],
)
def test_what_needs_dense_rows_says_so(work, here):
    with pytest.raises(dc.InputError, match="sparse rows"):
        work(make_documents()[0])

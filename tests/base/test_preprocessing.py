"""Principal components, imputed gaps, and features that are missing everywhere."""

from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import command, counting_reads, make_blobs, make_documents, overlapping, recovered
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer

import daskcluster as dc

STORED = Path(__file__).parents[1] / "fixtures/steps-format-1.zarr"
ESTIMATORS = [dc.KMeans, dc.KernelKMeans, dc.SpectralClustering, dc.MaxMarginClustering]


@pytest.mark.parametrize("pca", [1, 12, 0.8])
@pytest.mark.parametrize(("offset", "dtype"), [(0, "f4"), (1e4, "f4"), (1e7, "f8")])
def test_components_are_scikit_learns(public, pca, offset, dtype):
    rows = (public("usps")["X"][:3000] + np.float64(offset)).astype(dtype)
    theirs = PCA(pca, svd_solver="full").fit(rows.astype(np.float64))
    model = dc.KMeans(4, pca=pca, init=rows[:4], tol=0).fit(rows)
    assert_allclose(model.components_, theirs.components_, atol=1e-6)
    assert_allclose(model.explained_variance_ratio_, theirs.explained_variance_ratio_, rtol=1e-6)
    places = theirs.transform(rows.astype(np.float64))
    expected = dc.KMeans(4, init=places[:4], tol=0).fit(places)
    assert_array_equal(model.labels_, expected.labels_)
    in_units = theirs.inverse_transform(expected.cluster_centers_)
    assert_allclose(model.cluster_centers_ - offset, in_units - offset, atol=1e-4 * rows.std())


@pytest.mark.parametrize("is_sparse", [False, True])
def test_wide_rows_take_a_few_thin_products(is_sparse):
    rows = make_documents(1000, 2500, 6)[0]
    theirs = PCA(5, svd_solver="full").fit(rows.toarray().astype(np.float64))
    model = dc.KMeans(6, pca=5, random_state=0).fit(rows if is_sparse else rows.toarray())
    assert_allclose(model.explained_variance_ratio_, theirs.explained_variance_ratio_, rtol=1e-3)
    assert np.linalg.svd(model.components_ @ theirs.components_.T)[1].min() > 0.999
    share = dc.KMeans(2, pca=0.2, random_state=0).fit(rows).explained_variance_ratio_
    assert share[:-1].sum() < 0.2 <= share.sum()


def test_very_many_rows_are_sampled_alike_for_any_chunks_and_keep_rare_directions():
    rows = overlapping(300_000, 40, 6, spread=8).astype(np.float32)
    rows[:5, 7] += 3000
    whole, chunked = (
        dc.KMeans(2, pca=6, random_state=0).fit(each)
        for each in (rows, da.from_array(rows, 70_001))
    )
    assert_array_equal(whole.components_, chunked.components_)
    assert whole.components_[0, 7] > 0.999
    scatter = np.cov(rows, rowvar=False)
    best = np.linalg.eigvalsh(scatter)[::-1]
    assert_allclose(np.diag(whole.components_ @ scatter @ whole.components_.T), best[:6], rtol=0.01)
    assert_allclose(whole.explained_variance_ratio_, best[:6] / best.sum(), rtol=0.05)


def test_weights_count_as_repeats():
    rows = overlapping(500, 6, 4)
    weights = np.arange(500) % 3
    weighted = dc.KMeans(2, pca=3).fit(rows, sample_weight=weights)
    assert_allclose(weighted.components_, PCA(3).fit(rows.repeat(weights, 0)).components_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_any_chunks_and_workers_give_one_answer_and_the_model_keeps_it(metric, connect, tmp_path):
    rows = overlapping(3000, 20, 6).astype(np.float32)
    settings = {"pca": 4, "standardize": True, "metric": metric, "random_state": 0}
    expected = dc.KMeans(6, **settings).fit(rows)
    with connect():
        model = dc.KMeans(6, checkpoint=tmp_path / "ck", **settings)
        assert_array_equal(model.fit(da.from_array(rows, (701, 7))).labels_, expected.labels_)
    model.save(tmp_path / "model.zarr")
    assert_array_equal(dc.load(tmp_path / "model.zarr").predict(rows), expected.labels_)


def test_the_components_of_streamed_rows_take_one_read(monkeypatch):
    monkeypatch.setattr("daskcluster.engine.dataset.would_hold", lambda n, *_, **__: n < 10**5)
    lazy, reads = counting_reads(overlapping(3000, 40, 6), 1500)
    dc.KMeans(6, pca=2).fit(lazy)
    assert len(reads) == 3  # checking, the components, and projecting


@pytest.mark.parametrize("estimator", [*ESTIMATORS, dc.SubspaceClustering])
def test_every_estimator_takes_pca_and_imputes(estimator, tmp_path):
    rng = np.random.default_rng(0)
    planes = np.linalg.qr(rng.normal(size=(20, 6)))[0].T.reshape(3, 2, 20)
    rows = np.vstack([rng.normal(3, 0.5, (100, 2)) @ plane for plane in planes])
    rows += rng.normal(0, 0.01, rows.shape)
    rows[::7, 3] = np.nan
    places = PCA(6).fit_transform(SimpleImputer().fit_transform(rows))
    model = estimator(3, pca=6, nan="impute", random_state=0).fit(rows)
    assert recovered(model.labels_, estimator(3, random_state=0).fit(places).labels_)
    model.save(tmp_path / "model.zarr")
    assert_array_equal(dc.load(tmp_path / "model.zarr").predict(rows), model.predict(rows))


@pytest.mark.parametrize("pca", [0, 5, 1.5, -1, True, "mle"])
def test_a_bad_pca_is_refused(pca, blobs):
    with pytest.raises(dc.InputError, match=r"pca is .* from 1 to n_features=4"):
        dc.KMeans(2, pca=pca).fit(blobs[0])


def test_gaps_get_the_fitted_means_and_rows_without_values_no_label(data_folder):
    table = pd.read_csv(data_folder / "files/penguins.csv").select_dtypes("number")
    table.iloc[::5, 1] = np.nan
    known = table.notna().any(axis=1)
    model = dc.KMeans(3, nan="impute", standardize=True, random_state=0).fit(table)
    filled = table[known].fillna(table.mean())
    expected = dc.KMeans(3, standardize=True, random_state=0).fit(filled)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_)
    assert (list(model.labels_[~known]), model.n_omitted_) == ([-1, -1], 2)
    assert_array_equal(model.predict(table[:20]), model.labels_[:20])


@pytest.mark.parametrize("nan", ["raise", "omit", "impute"])
def test_a_feature_without_values_is_dropped(nan, blobs):
    rows, groups = blobs
    gappy = np.insert(rows, 2, np.nan, axis=1)
    with pytest.warns(dc.InputWarning, match=r"Left out the feature\(s\) 2"):
        model = dc.KMeans(3, nan=nan, standardize=True).fit(da.from_array(gappy, 200))
    assert recovered(model.labels_, groups)
    assert_array_equal(np.isnan(model.cluster_centers_).all(axis=0), [0, 0, 1, 0, 0])
    assert_array_equal(model.predict(np.insert(rows, 2, 1e6, axis=1)), model.labels_)


def test_a_stored_model_of_every_step_still_opens(here):
    rows = np.insert(make_blobs()[0], 2, np.nan, axis=1)
    rows[::9, 0] = np.nan
    model = dc.load(STORED)
    assert model.preprocessing_ == ["fill", "standardize", "pca"]
    assert_array_equal(model.predict(rows), model.labels_)
    np.save("rows.npy", rows)
    with pytest.raises(dc.InputError, match="Leave out --nan"):
        command("predict", STORED, "rows.npy", "--nan", "omit", "--out", "labels.csv")


def test_a_share_of_the_variance_on_the_command_line(here):
    np.save("rows.npy", make_blobs()[0])
    assert (
        command("kmeans", "rows.npy", "--k", 3, "--pca", 0.9, "--out", "run.zarr")["n_rows"] == 600
    )
    assert len(dc.load("run.zarr").components_) == 2

"""Rounding decides no label: not that of float32, and not that of how the rows were split."""

import math

import dask
import dask.array as da
import numpy as np
import pytest
from helpers import make_blobs, squares
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import daskcluster as dc
from daskcluster.compute.sums import ExactSum

TIED = {
    "ratings": lambda rng: rng.integers(1, 6, (80_000, 5)).astype(float),
    "tenths": lambda rng: rng.integers(0, 7, (120_000, 3)) / 10,
    "float32 tenths": lambda rng: (rng.integers(0, 7, (200_000, 3)) / 10).astype("f4"),
    "wide": lambda rng: rng.integers(0, 3, (20_000, 20)) / 3,
    "a line": lambda rng: rng.permutation(np.linspace(0, 1, 300_001))[:, None],
}
SETTINGS = [
    {"standardize": True},
    {"init": "k-means++", "tol": 0, "max_iter": 8},
    {"init": "k-means||", "max_iter": 4},
    {"metric": "cosine", "standardize": True},
    {"metric": "manhattan", "init": "random", "max_iter": 2},
    {"metric": "minkowski", "p": 3, "init": "random", "max_iter": 2},
]


@pytest.mark.filterwarnings("ignore::UserWarning")  # some have fewer directions than clusters
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("kind", TIED)
def test_tied_rows_give_the_same_bits_for_any_split(kind, settings, weighted):
    rng = np.random.default_rng(0)
    rows = TIED[kind](rng)
    weights = rng.integers(1, 4, len(rows)) / 10 if weighted else None
    fits = []
    for n_threads, source in [(1, rows), (3, rows), (2, da.from_array(rows, (7001, -1)))]:
        with dask.config.set(num_workers=n_threads):
            model = dc.KMeans(8, random_state=0, **settings).fit(source, sample_weight=weights)
            fits.append(
                [model.cluster_centers_, getattr(model, "scale_", 1), np.asarray(model.labels_)]
            )
    np.testing.assert_equal(fits[1:], [fits[0]] * 2)


def test_sums_are_exact_in_any_grouping():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=5000) * 10.0 ** rng.integers(-8, 8, 5000)
    for n_parts in (1, 2, 7, 100):
        parts = np.array_split(rng.permutation(terms), n_parts)
        first, *rest = (ExactSum.by_group(part, np.zeros(len(part), "i4"), 1) for part in parts)
        assert sum(rest, first).value[0] == math.fsum(terms)


@pytest.mark.parametrize("lazy", [False, True])
def test_cosine_on_float32_far_from_the_origin(lazy):
    rows = (make_blobs(20_000)[0] + 1e5).astype("f4")
    source = da.from_array(rows, (3000, -1)) if lazy else rows
    model = dc.KMeans(7, metric="cosine", random_state=0).fit(source)
    units = rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)
    assert_array_equal(model.labels_, squares(units, model.cluster_centers_).argmin(axis=1))
    assert_array_equal(model.predict(source), model.labels_)
    wide = dc.KMeans(7, metric="cosine", random_state=0).fit(rows.astype(float))
    assert_array_equal(model.labels_, wide.labels_)


def test_standardizing_float32_with_one_huge_value():
    rows = make_blobs(20_000)[0].astype("f4")[:, :1]
    rows[77] = 1e9
    model = dc.KMeans(6, standardize=True, random_state=0).fit(rows)
    distances = cdist(rows.astype(float), model.cluster_centers_) / rows.astype(float).std()
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.predict(rows), model.labels_)
    assert_allclose(model.transform(rows), distances, rtol=1e-5, atol=1e-15)


@pytest.mark.parametrize(
    "method",
    [dc.KernelKMeans, dc.SpectralClustering, dc.MaxMarginClustering, dc.SubspaceClustering],
)
def test_landmark_methods_on_tied_rows(method):
    rows = TIED["ratings"](np.random.default_rng(1))[:40_000]
    fits = []
    for n_threads in (1, 3):
        with dask.config.set(num_workers=n_threads):
            model = method(3, standardize=True, n_landmarks=200, random_state=0)
            fits.append(model.fit(rows).labels_)
    assert_array_equal(*fits)

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import make_blobs, overlapping, recovered, squares, sse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import metrics

import daskcluster as dc

# Three pairs on the x axis. Means 1, 12 and 43; radii 1, 2 and 3; gaps 11, 11 and 31.
ON_PAPER = np.array([[0, 7], [2, 7], [10, 7], [14, 7], [40, 7], [46, 7]])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"view_distance": 100}, (11 + 11 + 31) / 3 - 2),
        ({"view_distance": 20}, (11 + 11 + 20) / 3 - 2),
        ({"view": 0.5}, (11 + 11 + 23) / 3 - 2),  # the constant feature has no say in R_min
        ({"view": 0}, -2),
        ({"view": "auto"}, 11 - 2),
        ({"view_distance": 20, "balance": 3}, 12 - 3 * np.sqrt(2 / 3)),
    ],
    ids=str,
)
def test_view_field_worked_out_on_paper(settings, expected):
    choice = dc.select_k(ON_PAPER, [3], random_state=0, **settings)
    assert choice.scores.view_field[3] == pytest.approx(expected)


def test_weighted_view_field_on_paper():
    # The first pair's mean moves to 0.5, and its radius becomes (3 * 0.5 + 1.5) / 4.
    choice = dc.select_k(ON_PAPER, [3], view_distance=20, sample_weight=[3, 1, 1, 1, 1, 1])
    assert choice.scores.view_field[3] == pytest.approx((11.5 + 11.5 + 20 - 0.75 - 2 - 3) / 3)


def test_ladder_worked_out_on_paper():
    # k = 2 has radii 5.5 and 3 and a gap of 36.5, so G = T - 4.25; k = 3 has (22 + T) / 3 - 2.
    views = dc.select_k(ON_PAPER, [2, 3], random_state=0).views
    assert_allclose(views.to_numpy(), [[2, 14.375, np.inf], [3, 0, 14.375]])


def plain_view_field(rows, labels, view):
    means = np.array([rows[labels == label].mean(axis=0) for label in np.unique(labels)])
    radii = [cdist(rows[labels == i], means[[i]]).mean() for i in range(len(means))]
    return np.mean(np.minimum(np.sort(cdist(means, means))[:, 1], view) - radii)


def test_scores_agree_with_references():
    rows = overlapping(900, 3, 5)
    choice = dc.select_k(da.from_array(rows, 200), range(2, 8), tol=0, random_state=0)
    for k, scores in choice.scores.iterrows():
        labels = choice.models[k].predict(rows)
        expected = [
            plain_view_field(rows, labels, choice.view_distance),
            sse(rows, choice.models[k].cluster_centers_),
            metrics.calinski_harabasz_score(rows, labels),
            metrics.davies_bouldin_score(rows, labels),
            metrics.silhouette_score(rows, labels),
        ]
        assert_allclose(scores, expected)


@pytest.mark.parametrize(("n_features", "n_groups"), [(16, 9), (32, 4), (64, 16), (128, 7)])
def test_gaussian_groups_with_a_constant_feature(n_features, n_groups):
    rows = overlapping(3000, n_features, n_groups, spread=3 * np.sqrt(n_features))
    rows[:, 1] = 5
    assert dc.select_k(rows, range(1, 21), random_state=0).best_k == n_groups


def test_each_rung_of_the_ladder_is_what_that_view_chooses(public):
    rows = public("sipu/r15")["X"]
    views = dc.select_k(rows, range(2, 18), n_init=1, random_state=0).views
    assert {8, 15} <= set(views.k)
    for k, low, high in views.itertuples(index=False):
        view = min((low + high) / 2, 2 * low + 1)
        choice = dc.select_k(rows, range(2, 18), view_distance=view, n_init=1, random_state=0)
        assert choice.best_k == k


@pytest.mark.parametrize(
    "criterion", ["view_field", "calinski_harabasz", "davies_bouldin", "silhouette"]
)
def test_blobs_have_three_groups(blobs, criterion):
    choice = dc.select_k(blobs[0], range(1, 9), criterion=criterion, random_state=0)
    assert (choice.best_k, list(choice.scores.index)) == (3, list(range(1, 9)))
    assert recovered(choice.labels, blobs[1])


@pytest.mark.parametrize("shape", [(100, 2), (600, 1), (600, 4), (300, 200), (30_000, 3)], ids=str)
@pytest.mark.parametrize("cloud", ["normal", "uniform"])
def test_one_cloud_has_no_structure(cloud, shape):
    rows = getattr(np.random.default_rng(0), cloud)(size=shape) * np.linspace(1, 3, shape[1])
    assert dc.select_k(rows, range(1, 9), random_state=0).best_k == 1
    assert "No clear structure" in repr(dc.select_k(rows, range(2, 9), random_state=0))


@pytest.mark.parametrize("criterion", ["view_field", "inertia", "calinski_harabasz", "silhouette"])
def test_ties_go_to_the_smaller_k(criterion):
    rows = np.repeat([[0.1, 0.7], [5.3, 1.1], [-2.9, 6.3]], 100, axis=0)
    assert dc.select_k(rows, range(1, 7), criterion=criterion, random_state=0).best_k == 3


def test_identical_rows():
    assert dc.select_k(np.ones((50, 2)), range(1, 4), random_state=0).best_k == 1


def test_a_winner_at_the_edge_is_pointed_out(blobs):
    assert "largest k tried" in repr(dc.select_k(blobs[0], [2, 3], random_state=0))
    assert "smallest k tried" in repr(dc.select_k(blobs[0], [3, 4], random_state=0))
    assert "k tried" not in repr(dc.select_k(blobs[0], [2, 3, 4], random_state=0))


def test_best_round_is_the_best_of_all_rounds():
    rows = overlapping(800, 2, 6)
    settings = {"init": "random", "n_init": 1, "random_state": 1}
    choice = dc.select_k(rows, [6], keep="best-round", view_distance=3, **settings)
    converged = dc.KMeans(6, **settings).fit(rows)
    later_rounds = [
        plain_view_field(rows, dc.KMeans(6, max_iter=n, **settings).fit_predict(rows), 3)
        for n in range(1, converged.n_iter_)
    ]
    assert choice.scores.view_field[6] == pytest.approx(plain_view_field(rows, choice.labels, 3))
    assert choice.scores.view_field[6] >= max(later_rounds) - 1e-12
    assert choice.model.n_iter_ < converged.n_iter_
    assert_array_equal(choice.labels, squares(rows, choice.centers).argmin(axis=1))
    assert choice.model.inertia_ == pytest.approx(sse(rows, choice.centers))


def test_each_k_is_the_fit_that_kmeans_gives_alone():
    rows = overlapping(120_000, 3, 7)
    choice = dc.select_k(rows, [4, 7, 90], n_init=2, random_state=5)
    for k, model in choice.models.items():
        alone = dc.KMeans(k, n_init=2, random_state=5).fit(rows)
        assert_allclose(model.cluster_centers_, alone.cluster_centers_, rtol=1e-9)


def test_workers_choose_as_threads_do(connect):
    rows = da.from_array(make_blobs(100_000)[0], 9000)
    expected = dc.select_k(rows, range(2, 7), random_state=0)
    with connect():
        choice = dc.select_k(rows, range(2, 7), random_state=0)
        assert_array_equal(choice.labels, expected.labels)
    pd.testing.assert_frame_equal(choice.scores, expected.scores)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": []}, "numbers of clusters to try"),
        ({"k": 5}, "numbers of clusters to try"),
        ({"k": [0, 1]}, "at least 1"),
        ({"k": [2, 601]}, "n_samples=600, which is fewer than n_clusters=601"),
        ({"criterion": "elbow"}, "choose from 'view_field'"),
        ({"view": "wide"}, "view"),
        ({"view": 0.4, "view_distance": 2}, "give one"),
        ({"keep": "all"}, "keep"),
        ({"init": np.ones((20, 4))}, "only one k"),
    ],
    ids=str,
)
def test_bad_settings(blobs, settings, message):
    with pytest.raises(dc.InputError, match=message):
        dc.select_k(blobs[0], **settings)

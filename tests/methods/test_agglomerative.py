"""The linkages against SciPy and plain references."""

import numpy as np
import pytest
import sklearn.cluster
from family_data import varied
from helpers import command, labels_in, make_blobs, recovered
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

import daskcluster as dc
from daskcluster.methods.agglomerative import LINKAGES

ROWS = {
    "narrow": varied(700, 2),
    "wide": varied(500, 70),
    "far from the origin": varied(500, 3) + 1e7,
    "a graded chain": np.arange(900.0)[:, None] ** 1.7,
}


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("linkage", ["ward", "single", "average", "complete"])
def test_the_tree_equals_scipys(linkage, kind):
    model = dc.AgglomerativeClustering(7, linkage=linkage).fit(ROWS[kind])
    expected = hierarchy.linkage(ROWS[kind], linkage)
    assert_allclose(model.linkage_matrix_, expected, rtol=1e-10)
    assert recovered(model.labels_, hierarchy.fcluster(expected, 7, "maxclust"))


@pytest.mark.parametrize("linkage", ["single", "average", "complete"])
def test_cosine_and_a_threshold_as_in_scikit_learn(linkage):
    settings = {"linkage": linkage, "metric": "cosine", "distance_threshold": 0.02}
    model = dc.AgglomerativeClustering(None, **settings).fit(ROWS["wide"])
    peer = sklearn.cluster.AgglomerativeClustering(None, **settings).fit(ROWS["wide"])
    assert model.n_clusters_ == peer.n_clusters_ > 2
    assert recovered(model.labels_, peer.labels_)
    assert_allclose(model.distances_, peer.distances_, rtol=1e-8)


@pytest.mark.parametrize("linkage", ["ward", "average", "complete"])
def test_every_merge_among_ties_is_a_cheapest_one(linkage):
    rows = np.random.default_rng(0).integers(7, size=(70, 2)) * 1.0

    def height(one, other):
        if linkage == "ward":
            gap = np.linalg.norm(one.mean(axis=0) - other.mean(axis=0))
            return gap * np.sqrt(2 / (1 / len(one) + 1 / len(other)))
        return (np.mean if linkage == "average" else np.max)(cdist(one, other))

    clusters = dict(enumerate(rows[:, None]))
    merges = dc.AgglomerativeClustering(linkage=linkage).fit(rows).linkage_matrix_
    for node, (left, right, found, _) in enumerate(merges, len(rows)):
        pair = clusters.pop(left), clusters.pop(right)
        assert found == pytest.approx(height(*pair))
        assert all(height(own, other) > found - 1e-9 for own in pair for other in clusters.values())
        clusters[node] = np.vstack(pair)


@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.6])
def test_genie_follows_its_definition(threshold):
    rows = varied(160, 2)
    model = dc.AgglomerativeClustering(linkage="genie", gini_threshold=threshold).fit(rows)
    tree = minimum_spanning_tree(cdist(rows, rows)).tocoo()
    edges = [(tree.row[i], tree.col[i]) for i in np.argsort(tree.data)]
    labels = np.arange(len(rows))
    for k in range(len(rows), 1, -1):
        if k % 10 == 2:
            assert recovered(model.cut(k).labels_, labels)
        counts = np.bincount(labels)
        sizes = counts[counts > 0]
        is_uneven = np.abs(sizes[:, None] - sizes).sum() / 2 > threshold * (k - 1) * len(rows)
        edge = next(e for e in edges if not is_uneven or sizes.min() in counts[labels[list(e)]])
        edges.remove(edge)
        labels[labels == labels[edge[0]]] = labels[edge[1]]


def test_a_stored_tree_is_cut_again(here):
    rows = ROWS["narrow"].copy()
    rows[5] = np.nan
    np.save("rows.npy", rows)
    command("agglomerative", "rows.npy", "--k", 3, "--nan", "omit", "--out", "run.zarr")
    expected = dc.AgglomerativeClustering(9, nan="omit").fit(rows)
    assert_array_equal(dc.load("run.zarr").cut(9).labels_, expected.labels_)
    command("predict", "run.zarr", "rows.npy", "--k", 9, "--out", "nine.zarr")
    assert_array_equal(labels_in("nine.zarr"), expected.labels_)
    height = expected.distances_[-8]
    assert_array_equal(expected.cut(2).cut(distance_threshold=height).labels_, expected.labels_)
    with pytest.raises(dc.InputError, match="699 leaves"):
        expected.cut(700)


def test_the_dendrogram_shows_scipys_top_and_the_clusters():
    model = dc.AgglomerativeClustering(4).fit(ROWS["narrow"])
    sizes = [
        int(text.get_text()) for text in dc.plots.dendrogram(model, n_branches=4).get_xticklabels()
    ]
    assert sorted(sizes, reverse=True) == model.cluster_sizes_.tolist()
    lines = dc.plots.dendrogram(model).collections
    tops = sorted(segment[:, 1].max() for line in lines for segment in line.get_segments())
    assert_array_equal(tops, model.distances_[-29:])
    assert len(lines) == 5


@pytest.mark.parametrize("linkage", LINKAGES)
def test_fewer_leaves_than_rows(linkage):
    rows, groups = make_blobs(5000)
    model = dc.AgglomerativeClustering(3, linkage=linkage, n_landmarks=200, random_state=0).fit(
        rows
    )
    assert not model.is_exact_
    assert "approximate" in model.result_.facts()["Solved on"]
    assert recovered(model.labels_, groups)
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))
    assert_array_equal(model.cut(6).cluster_sizes_, np.bincount(model.cut(6).predict(rows)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"distance_threshold": 1.0}, "Give one of"),
        ({"n_clusters": None, "distance_threshold": 1.0, "linkage": "genie"}, "Give n_clusters"),
        ({"linkage": "median"}, "choose from 'ward'"),
        ({"metric": "manhattan"}, "choose from 'euclidean'"),
        ({"linkage": "average", "n_landmarks": 10**6}, "needs .* smaller n_landmarks"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(dc.InputError, match=message):
        dc.AgglomerativeClustering(**settings).fit(np.zeros((10**6, 1)))


def test_ward_is_exact_only_where_that_is_quick_or_asked_for(monkeypatch):
    monkeypatch.setattr("daskcluster.methods.agglomerative.method._WIDE_WARD_ROWS", 500)
    monkeypatch.setattr("daskcluster.methods.agglomerative.method._MICRO_CLUSTERS", 50)
    narrow, groups = make_blobs()
    wide = np.tile(narrow, 3)
    assert dc.AgglomerativeClustering(3).fit(narrow).is_exact_
    assert dc.AgglomerativeClustering(3, n_landmarks=600).fit(wide).is_exact_
    with pytest.warns(dc.InputWarning, match="starts from 50 k-means clusters"):
        model = dc.AgglomerativeClustering(3, random_state=0).fit(wide)
    assert not model.is_exact_
    assert recovered(model.labels_, groups)

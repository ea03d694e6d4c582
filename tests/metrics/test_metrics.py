from itertools import combinations, permutations

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import make_blobs, overlapping
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics as reference

import daskcluster as dc
from daskcluster.compute.contingency import Cells
from daskcluster.engine import gather
from daskcluster.metrics.agreement import SCORES

CHUNKS = [None, -1, 7, ((3, 0, 87),)]


def chunked(values, chunks):
    return values if chunks is None else da.from_array(values, chunks)


def plain_external_scores(true, found):
    together = [
        (true[i] == true[j], found[i] == found[j]) for i, j in combinations(range(len(true)), 2)
    ]
    table = reference.cluster.contingency_matrix(true, found)
    wide = table if len(table) <= table.shape[1] else table.T
    matched = max(
        wide[range(len(wide)), order].sum()
        for order in permutations(range(wide.shape[1]), len(wide))
    )
    return {
        "jaccard": sum(map(all, together)) / sum(map(any, together)),
        "fowlkes_mallows": reference.fowlkes_mallows_score(true, found),
        "rand": reference.rand_score(true, found),
        "adjusted_rand": reference.adjusted_rand_score(true, found),
        "normalized_mutual_info": reference.normalized_mutual_info_score(true, found),
        "purity": table.max(axis=0).sum() / len(true),
        "clustering_error": 1 - matched / len(true),
    }


@pytest.mark.parametrize("chunks", CHUNKS, ids=str)
@pytest.mark.parametrize(("n_classes", "n_clusters"), [(3, 5), (5, 2), (1, 4), (1, 1)])
def test_external_scores(n_classes, n_clusters, chunks):
    rng = np.random.default_rng(n_classes)
    true = rng.integers(-1, n_classes, 90)
    found = rng.integers(-1, n_clusters, 90)
    kept = found >= 0  # a true class of -1 is a class like any other
    expected = plain_external_scores(true[kept], found[kept])
    true = chunked(true, chunks)
    found = chunked(found, chunks and 11)
    assert dc.metrics.external_scores(true, found) == pytest.approx(expected)
    names = {"jaccard": "jaccard_index", "clustering_error": "clustering_error"}
    for name, value in expected.items():
        assert getattr(dc.metrics, names.get(name, f"{name}_score"))(true, found) == pytest.approx(
            value
        )


def test_labels_of_any_kind(tmp_path):
    true, found = np.random.default_rng(0).integers(4, size=(2, 90))
    expected = pytest.approx(plain_external_scores(true, found))
    words = np.array(list("abcd"))[true]
    pd.DataFrame({"x": 1.5, "label": words}).to_csv(tmp_path / "true.csv")
    np.save(tmp_path / "true.npy", true)
    forms = [
        words,
        list(words),
        true * 10**15,
        true.astype(">u2"),
        true + 0.5,
        pd.Categorical(words),
    ]
    forms += [da.from_array(words, 9), tmp_path / "true.csv", tmp_path / "true.npy"]
    for form in forms:
        assert dc.metrics.external_scores(form, found) == expected
    assert dc.metrics.external_scores(np.append(true, np.nan), [*found, 0]) == expected
    assert dc.metrics.external_scores(pd.Series(true), pd.Series(found)[::-1]) == expected
    maps = [xr.DataArray(labels.reshape(9, 10), dims=["y", "x"]) for labels in (true, found)]
    assert dc.metrics.external_scores(maps[0], maps[1].T) == expected


def test_as_many_clusters_as_rows():
    labels = np.arange(50_000)
    scores = dc.metrics.external_scores(labels // 2, da.from_array(labels, 9000))
    assert (scores["purity"], scores["clustering_error"], scores["adjusted_rand"]) == (1, 0.5, 0)


def test_pair_counts_past_2_to_the_63():
    # With so many rows, pairs go as the squares of the counts.
    cells = Cells(np.array([0, 0, 1]), np.array([0, 1, 1]), np.array([2, 1, 3]) * 10**12)
    both = 4 + 1 + 9
    true = 9 + 9
    found = 4 + 16
    total = 36
    assert SCORES["jaccard"](cells) == pytest.approx(both / (true + found - both))
    assert SCORES["fowlkes_mallows"](cells) == pytest.approx(both / np.sqrt(true * found))
    assert SCORES["rand"](cells) == pytest.approx((total - true - found + 2 * both) / total)
    chance = true * found / total
    assert SCORES["adjusted_rand"](cells) == pytest.approx(
        (both - chance) / ((true + found) / 2 - chance)
    )


def plain_dunn(rows, labels, *metric, **options):
    distances = cdist(rows, rows, *metric, **options)
    same = labels[:, None] == labels
    return distances[~same].min() / distances[same].max()


@pytest.fixture
def labelled():
    rows = overlapping(90, 5, 3)
    labels = (rows[:, 0] > 0) * 7 + (rows[:, 1] > 0) * 2
    labels[5] = 99  # a cluster of one
    return rows, labels


@pytest.mark.parametrize("chunks", CHUNKS, ids=str)
def test_internal_scores(labelled, chunks):
    rows = labelled[0] + 1e7
    labels = labelled[1]
    rows[8] = np.nan
    labels[[8, 30]] = -1
    kept = rows[labels >= 0] - 1e7, labels[labels >= 0]
    expected = {
        "silhouette": reference.silhouette_score(*kept),
        "dunn": plain_dunn(*kept),
        "calinski_harabasz": reference.calinski_harabasz_score(*kept),
        "davies_bouldin": reference.davies_bouldin_score(*kept),
    }
    given = (
        chunked(rows, (*chunks, 2) if isinstance(chunks, tuple) else chunks),
        chunked(labels, chunks and 13),
    )
    assert dc.metrics.internal_scores(*given) == pytest.approx(expected)
    for name, value in expected.items():
        function = "dunn_index" if name == "dunn" else f"{name}_score"
        assert getattr(dc.metrics, function)(*given) == pytest.approx(value)


@pytest.mark.parametrize(
    ("metric", "p"), [("cosine", None), ("manhattan", None), ("minkowski", 3), ("minkowski", 1.7)]
)
def test_pairwise_scores_in_other_metrics(labelled, metric, p):
    options = {"p": p} if p else {}
    expected = reference.silhouette_score(*labelled, metric=metric, **options)
    assert dc.metrics.silhouette_score(*labelled, metric=metric, p=p) == pytest.approx(expected)
    expected = plain_dunn(*labelled, metric.replace("manhattan", "cityblock"), **options)
    assert dc.metrics.dunn_index(*labelled, metric=metric, p=p) == pytest.approx(expected)


def test_davies_bouldin_with_pairwise_scatter(labelled):
    groups = [labelled[0][labelled[1] == label] for label in np.unique(labelled[1])]
    scatters = np.array([pdist(group).mean() if len(group) > 1 else 0 for group in groups])
    means = [group.mean(axis=0) for group in groups]
    overlaps = np.add.outer(scatters, scatters) / (
        cdist(means, means) + np.diag([np.inf] * len(means))
    )
    expected = overlaps.max(axis=1).mean()
    assert dc.metrics.davies_bouldin_score(*labelled, scatter="pairwise") == pytest.approx(expected)


def test_a_sampled_silhouette_keeps_small_clusters_and_ignores_chunking(connect):
    rows = overlapping(12_000, 3, 1)
    labels = np.zeros(12_000, int)
    rows[:6] = rows[:6] + 9
    labels[:6] = 1
    exact = dc.metrics.silhouette_score(rows, labels)
    sampled = dc.metrics.silhouette_score(rows, labels, sample_size=1000)
    assert 0 < abs(sampled - exact) < 0.01
    with connect():
        lazy = da.from_array(rows, 999)
        assert dc.metrics.silhouette_score(lazy, labels, sample_size=1000) == pytest.approx(sampled)
        assert dc.metrics.silhouette_score(lazy, labels) == pytest.approx(exact)


def test_what_cannot_be_scored(labelled, monkeypatch):
    rows, labels = labelled
    for arguments, message in [
        ((rows, labels[1:]), "89 labels for 90 rows"),
        ((rows, labels * 0), "at least two clusters"),
        ((rows, labels * 0 - 1), "nothing to score"),
        ((rows * np.nan, labels), "NaN.*label those rows -1"),
    ]:
        with pytest.raises(dc.InputError, match=message):
            dc.metrics.silhouette_score(*arguments)
    monkeypatch.setattr(gather, "_SHARE", 1e-8)
    with pytest.raises(dc.InputError, match=r"90 rows needs .* sample_size"):
        dc.metrics.silhouette_score(rows, labels)


def test_streamed_rows_with_lazy_labels_on_workers(connect, monkeypatch):
    monkeypatch.setattr("daskcluster.engine.dataset._ROWS_SHARE", 0)
    rows, labels = make_blobs()
    expected = dc.metrics.internal_scores(rows, labels)
    with connect():
        lazy = da.from_array(rows, (100, -1)), da.from_array(labels, 250) + 0
        assert dc.metrics.internal_scores(*lazy) == pytest.approx(expected)

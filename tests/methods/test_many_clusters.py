"""Thousands of clusters, capped sizes, several nearest centres, and updates."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import AWKWARD, assert_same_fit, command, counting_reads, invoke, overlapping, squares
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

import daskcluster as dc
from daskcluster.compute import shadows
from daskcluster.compute.block import Block
from daskcluster.compute.cpu import search
from daskcluster.compute.cpu.local_moves import Surroundings, move_rows
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.cpu.search import CenterSearch
from daskcluster.compute.distances import nearest_directly
from daskcluster.engine import blocking, dataset
from daskcluster.engine.progress import watched_by
from daskcluster.methods.kmeans import restarts
from daskcluster.methods.kmeans.auction import auction
from daskcluster.methods.kmeans.many.splitting import apportion
from daskcluster.methods.kmeans.many.swapping import no_trials
from daskcluster.metrics import internal

K = 1000


def topics(n_rows=20_000, n_features=16, seed=0):
    """Overlapping groups of very unequal size."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(3000, n_features))
    sizes = rng.lognormal(0, 1, 3000)
    picks = rng.choice(3000, n_rows, p=sizes / sizes.sum())
    return (centers[picks] + 0.5 * rng.normal(size=(n_rows, n_features))).astype(np.float32)


def lattice():
    return np.random.default_rng(0).integers(9, size=(12_000, 5)) / 10


@pytest.mark.parametrize("seed", range(24))
def test_a_search_finds_what_sorting_every_distance_does(seed, monkeypatch):
    monkeypatch.setattr(search, "_SLAB_BYTES", 2**10)
    monkeypatch.setattr(search, "_SLICE_BYTES", 2**12)
    rng = np.random.default_rng(seed)
    n_features = rng.choice([1, 3, 12, 70])
    k = rng.integers(1, 300)
    points = rng.integers(4, size=(333 + k, n_features)) + seed % 2 * rng.random((333 + k, 1))
    points = points * 2.0 ** rng.integers(-30, 30) + rng.choice([0, 2**20])
    points[rng.integers(len(points), size=4)] *= 2.0 ** rng.choice([0, 20, 55])
    rows = points[:333].copy()
    centers = points[333:]
    n = min(k, rng.choice([1, 2, 9]))
    hints = np.argsort(rng.random((333, k)))[:, :n].astype(np.int32)
    expected = np.sort(squares(rows, centers))[:, :n]
    for found in (CenterSearch(centers).nearest(rows, n, *given) for given in ([], [hints])):
        assert_allclose(found.squares, expected, rtol=1e-12)
        assert_allclose(np.take_along_axis(squares(rows, centers), found.labels, 1), expected)
        tied = np.diff(found.squares) == 0
        assert (np.diff(found.labels)[tied] > 0).all()


@pytest.mark.parametrize("kind", [*AWKWARD, "lattice"])
def test_a_search_by_shadows_misses_nothing(kind, monkeypatch):
    monkeypatch.setattr(shadows, "_MEASURING_COST", 0)  # so that it takes the fewest axes
    rng = np.random.default_rng(0)
    rows = overlapping(1500, 70, 30) / np.arange(1, 71)
    rows = AWKWARD[kind](rows, rng) if kind in AWKWARD else (rows * 4).round() / 3
    centers = rows[:500]
    found = shadows.quickest_search(centers, ReferenceFrame.around(rows), rows[500:])
    assert isinstance(found, shadows.ShadowSearch)
    expected = nearest_directly(rows, centers)
    for hints in (expected, rng.integers(500, size=1500, dtype=np.int32)):
        assert_array_equal(found.nearest(rows, 1, hints[:, None]).labels[:, 0], expected)


@pytest.mark.parametrize("seed", range(8))
def test_rows_move_by_hartigans_test_and_only_to_their_neighbours(seed):
    rng = np.random.default_rng(seed)
    rows, centers = np.split(rng.normal(size=(541, [2, 40][seed % 2])), [501])
    weights = rng.random(501) * 2
    pulls = rng.random(40) ** 3
    labels = rng.integers(40, size=501).astype(np.int32)
    neighbours = rng.integers(40, size=(40, 7)).astype(np.int32)
    around = Surroundings(neighbours, pulls, no_trials(rows.shape[1]))
    moves = move_rows([Block(rows, weights)], lambda _: labels, CenterSearch(centers), around)

    distances = squares(rows, centers)
    drawn = np.minimum(np.outer(weights, pulls), 0.5)
    costs = np.full((501, 40), np.inf)
    every = np.arange(501)
    allowed = every[:, None], neighbours[labels]
    costs[allowed] = (distances / (1 + drawn))[allowed]
    costs[every, labels] = (distances / (1 - drawn))[every, labels]
    assert_array_equal(moves.labels[0][1], costs.argmin(axis=1))
    assert_allclose(moves.errors, np.bincount(labels, weights * distances[every, labels]))
    assert_allclose(moves.totals.weights.value, np.bincount(costs.argmin(axis=1), weights, 40))


@pytest.mark.parametrize("seed", range(20))
def test_shares_add_up_and_respect_their_limits(seed):
    rng = np.random.default_rng(seed)
    most = rng.integers(50, size=30)
    total = rng.integers(30, most.sum() + 1)
    shares = apportion(rng.integers(3, size=30) * float(seed % 4), most, total)
    assert shares.sum() == total
    assert ((np.minimum(most, 1) <= shares) & (shares <= most)).all()


@pytest.mark.parametrize(
    ("n_rows", "options"),
    [
        (1001, {}),
        (2500, {}),
        (20_000, {}),
        (20_000, {"metric": "cosine"}),
        (20_000, {"standardize": True, "n_init": 2}),
        (300_000, {}),
    ],
    ids=str,
)
def test_labels_and_inertia_are_exact_and_the_sse_is_that_of_the_unsplit_search(
    n_rows, options, monkeypatch
):
    rows = topics(n_rows, 16 if n_rows < 10**5 else 3)
    model = dc.KMeans(K, random_state=0, **options).fit(rows)
    assert model.converged_
    assert model.cluster_sizes_.min() > 0
    assert_array_equal(model.labels_, model.predict(rows))
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))
    assert model.inertia_ == pytest.approx(-model.score(rows), rel=1e-9)
    if not options:
        assert_array_equal(
            model.labels_[:999], squares(rows[:999], model.cluster_centers_).argmin(1)
        )
    monkeypatch.setattr(restarts, "MANY", 10**9)
    unsplit = dc.KMeans(K, random_state=0, **options).fit(rows)
    assert model.inertia_ < 1.03 * unsplit.inertia_


@pytest.mark.parametrize("n_features", [2, 20])
def test_every_true_centre_is_found_whatever_its_size(n_features):
    rng = np.random.default_rng(1)
    grid = np.stack(np.divmod(np.arange(1200), 40), axis=1) * 14.0
    truth = grid if n_features == 2 else rng.normal(0, 6, (1200, n_features))
    groups = np.arange(1200).repeat(rng.integers(20, 120, 1200))
    rows = rng.permutation(truth[groups] + rng.normal(size=(len(groups), n_features)))
    centers = dc.KMeans(1200, random_state=0).fit(rows).cluster_centers_
    assert len(set(squares(centers, truth).argmin(axis=1))) == 1200


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (topics(), {"metric": "cosine"}),
        (lattice(), {}),
        (lattice(), {"max_size": 13}),
        (topics(270_000, 2), {}),
    ],
    ids=["cosine", "tied", "capped", "sampled"],
)
def test_one_seed_gives_one_answer(rows, options, connect, monkeypatch):
    monkeypatch.setattr(blocking, "_SMALLEST_CHUNK", 1)

    def fit(data):
        return dc.KMeans(K, random_state=3, **options).fit(data)

    expected = fit(rows)
    lazy = da.from_array(rows, (len(rows) // 23, -1))
    with dask.config.set(num_workers=5):
        assert_same_fit(fit(lazy), expected)
    with connect():
        assert_same_fit(fit(rows), expected)
    monkeypatch.setattr(dataset, "_ROWS_SHARE", 0)
    assert_same_fit(fit(lazy), expected)
    with connect():
        assert_same_fit(fit(da.map_blocks(np.copy, lazy.persist())), expected)


def test_weights_and_missing_rows_are_respected():
    rows = topics()
    weights = np.random.default_rng(0).integers(3, size=20_000).astype(float)
    rows[:5000:7, 0] = np.nan
    rows[weights == 0] += 1000
    model = dc.KMeans(K, nan="omit", random_state=0).fit(rows, sample_weight=weights)
    assert_array_equal(model.labels_, model.predict(rows))
    assert model.n_omitted_ == 715
    assert model.cluster_centers_.max() < 100
    assert model.inertia_ == pytest.approx(-model.score(rows, sample_weight=weights))


@pytest.mark.parametrize("n_distinct", [1, 20, 700])
def test_fewer_distinct_rows_than_clusters(n_distinct):
    rows = np.resize(topics(n_distinct), (5000, 16))
    with pytest.warns(UserWarning, match=f"Only {n_distinct} of the 1000 clusters.*no more"):
        model = dc.KMeans(K, random_state=0).fit(rows)
    assert model.inertia_ == 0
    assert_array_equal(model.labels_, model.predict(rows))


def test_a_few_far_rows_get_a_centre():
    rows = topics(400_000, 2)
    rows[-5:] += 1e4
    model = dc.KMeans(K, random_state=0).fit(rows)
    assert not set(model.labels_[-5:]) & set(model.labels_[:-5])


@pytest.mark.parametrize(
    ("step", "n_before"), [("solve-groups", 20), ("mend-seams", 5), ("list-candidates", 1)]
)
def test_a_stopped_fit_carries_on(step, n_before, tmp_path):
    rows = topics()
    seen = []

    def fit(watcher, **options):
        with watched_by(watcher):
            return dc.KMeans(K, max_size=30, random_state=0, **options).fit(rows)

    def stop(name, n_done, n_tasks):
        seen.append(name)
        if seen.count(step) > n_before:
            raise KeyboardInterrupt

    whole = []
    rest = []
    expected = fit(lambda name, n_done, _: whole.extend([name] * (n_done > 0)))
    with pytest.raises(KeyboardInterrupt):
        fit(stop, checkpoint=tmp_path)
    resumed = fit(lambda name, n_done, _: rest.extend([name] * (n_done > 0)), checkpoint=tmp_path)
    assert_same_fit(resumed, expected)
    earlier = "mend-seams" if step == "list-candidates" else step
    assert "measure-groups" not in rest
    assert rest.count(earlier) < whole.count(earlier)
    with pytest.raises(dc.InputError, match="max_size was 30 and is now None"):
        dc.KMeans(K, random_state=0, checkpoint=tmp_path).fit(rows)


def test_impossible_work_is_refused_before_any_pass():
    lazy, reads = counting_reads(topics(), 5000)
    with pytest.raises(dc.InputError, match=r"cannot hold 20,000 rows.*at least 20"):
        dc.KMeans(K, max_size=19).fit(lazy)
    with pytest.raises(dc.InputError, match="max_size goes only with"):
        dc.KMeans(K, max_size=99, metric="manhattan").fit(lazy)
    assert not reads
    with pytest.raises(dc.InputError, match=r"10,000,000 centres.*more memory"):
        dc.KMeans(10**7).fit(da.zeros((10**8, 4096), chunks=(10**6, -1)))


@pytest.mark.parametrize("seed", range(6))
def test_the_auction_nears_the_best_assignment(seed):
    rng = np.random.default_rng(seed)
    costs = squares(rng.normal(size=(300, 3)), rng.normal(size=(6, 3)))
    room = 50 + 3 * seed
    order = np.argsort(costs).astype(np.int32)
    labels = auction(order, np.sort(costs), np.full(6, room))
    seats = costs.repeat(room, axis=1)
    assert np.bincount(labels).max() <= room
    assert costs[np.arange(300), labels].sum() < 1.02 * seats[linear_sum_assignment(seats)].sum()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("k", "max_size"), [(2, 10_000), (8, 2600), (K, 30), (K, 20)])
def test_max_size_holds_for_the_fitted_labels(k, max_size, metric):
    rows = topics()
    model = dc.KMeans(k, max_size=max_size, metric=metric, random_state=0).fit(rows)
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_, minlength=k))
    assert model.cluster_sizes_.max() <= max_size
    own = model.transform(rows.astype(float))[np.arange(len(rows)), model.labels_]
    assert model.inertia_ == pytest.approx((own if metric == "cosine" else own**2).sum())
    assert model.inertia_ < 1.2 * dc.KMeans(k, metric=metric, random_state=0).fit(rows).inertia_


def test_max_size_parts_equal_rows_and_counts_only_those_kept():
    rows = topics(6000)
    rows[:3000] = 1
    rows[-1000:] = np.nan
    frame = dd.from_pandas(pd.DataFrame(rows).add_prefix("x"), 3)
    for data in (rows, frame):
        model = dc.KMeans(100, max_size=50, nan="omit", random_state=0).fit(data)
        assert_array_equal(np.bincount(np.asarray(model.labels_) + 1), [1000, *[50] * 100])


def test_commands_write_capped_labels_and_nearest_centres(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", rows := topics(3000))
    line = "kmeans rows.npy --k 10 --max-size 300 --out run.zarr --table fitted.csv"
    assert command(*line.split())["cluster_sizes"] == [300] * 10
    model = dc.load("run.zarr")
    assert_array_equal(pd.read_csv("fitted.csv").label, model.labels_)
    assert (model.predict(rows) != np.asarray(model.labels_)).any()

    line = "predict run.zarr rows.npy --nearest 3 --out near.zarr --table near.parquet"
    invoke(*line.split())
    labels, distances = model.nearest_centers(rows, 3)
    for written in (
        xr.open_zarr("near.zarr").rename(labels="label"),
        pd.read_parquet("near.parquet"),
    ):
        assert written.label_3.dtype == np.int32
        assert_array_equal(np.transpose([written.label, written.label_2, written.label_3]), labels)
        assert_array_equal(written.distance_2, distances[:, 1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_nearest_centers_sorts_what_transform_gives(metric):
    rows = overlapping(3000, 20, 9)
    model = dc.KMeans(40, metric=metric, standardize=True, nan="omit", max_iter=3).fit(rows)
    expected = model.transform(rows)
    rows[5, 0] = np.nan
    for data in (rows, da.from_array(rows, (700, -1))):
        labels, distances = dask.compute(*model.nearest_centers(data, 4))
        assert (labels[5] == -1).all()
        assert np.isnan(distances[5]).all()
        assert_array_equal(labels[6:], np.argsort(expected)[6:, :4])
        assert_allclose(distances[6:], np.sort(expected)[6:, :4])
    with pytest.raises(dc.InputError, match="is 41, but the limit is 40"):
        model.nearest_centers(rows, 41)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"metric": "cosine"}], ids=str)
def test_partial_fit_gives_the_means_of_all_rows_seen(options, blobs, tmp_path):
    rows = blobs[0] + 3
    weights = np.random.default_rng(0).random(600)
    model = dc.KMeans(3, random_state=0, **options)
    model.partial_fit(rows[:100], sample_weight=weights[:100]).save(tmp_path / "model.zarr")
    labels = model.predict(rows)
    model = dc.load(tmp_path / "model.zarr")
    for span in (slice(100, 101), slice(101, 400), slice(400, 600)):
        labels[span] = model.predict(rows[span])  # the clusters that they are added to
        model.partial_fit(rows[span], sample_weight=weights[span])
        assert_array_equal(model.labels_, model.predict(rows[span]))
    if is_cosine := "metric" in options:
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    means = np.array([np.average(rows, 0, weights * (labels == label)) for label in range(3)])
    means /= np.linalg.norm(means, axis=1, keepdims=True) if is_cosine else 1
    assert_allclose(model.cluster_centers_, means)
    assert_array_equal(model.cluster_sizes_, np.bincount(labels))


def test_select_k_and_the_scores_work_at_thousands_of_clusters(monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 6, (1500, 12)).repeat(20, axis=0) + rng.normal(size=(30_000, 12))
    choice = dc.select_k(rows, [20, 1000, 1500, 3000], n_init=1, random_state=0)
    assert choice.best_k == 1500
    names = "silhouette", "davies_bouldin", "calinski_harabasz"
    expected = {name: getattr(metrics, f"{name}_score")(rows, choice.labels) for name in names}
    for name in names:
        assert choice.scores[name][1500] == pytest.approx(expected[name], rel=0.02)
    for name in names[1:]:
        score = getattr(dc.metrics, f"{name}_score")
        assert score(rows, choice.labels) == pytest.approx(expected[name])
    monkeypatch.setattr(internal, "_ALL_JUDGED", 0)
    sampled = dc.metrics.silhouette_score(rows, choice.labels, sample_size=1000)
    assert sampled == pytest.approx(expected["silhouette"], abs=0.01)


def test_a_pass_over_a_path_is_a_few_tasks_a_worker(tmp_path, connect, monkeypatch):
    monkeypatch.setattr(blocking, "_SMALLEST_CHUNK", 1)
    monkeypatch.setattr("daskcluster.io.formats.block_plans.BLOCK_BYTES", 2**13)
    rows = topics(30_000)
    zarr.create_array(path := tmp_path / "rows.zarr", data=rows, chunks=(100, 16))
    expected = dc.KMeans(5, random_state=0).fit(rows)
    for share in (0.22, 0):
        monkeypatch.setattr(dataset, "_ROWS_SHARE", share)
        with connect() as client:
            most = 4 * sum(client.nthreads().values())
            client.get_task_stream()
            before = len(client.get_task_stream())
            n_tasks = []
            with watched_by(lambda _, n_done, total, seen=n_tasks: seen.append(total)):
                model = dc.KMeans(5, random_state=0).fit(path)
                model.write_labels(path, tmp_path / f"{share}.zarr")
            assert max(n_tasks) <= most
            assert 0 < len(client.get_task_stream()) - before < 250  # one pass has 300 blocks
            assert_same_fit(model, expected)
        assert_array_equal(xr.open_zarr(tmp_path / f"{share}.zarr").labels, expected.labels_)


def test_narrow_rows_are_held_as_they_are(monkeypatch):
    rows = topics(40_000).astype(np.float16)
    expected = dc.KMeans(5, metric="cosine", random_state=0).fit(rows)
    monkeypatch.setattr(dataset, "would_hold", lambda n_bytes, *_: n_bytes <= rows.nbytes)
    lazy, reads = counting_reads(rows, 10_000)
    model = dc.KMeans(5, metric="cosine", random_state=0).fit(lazy)
    assert len(reads) == 1
    assert_same_fit(model, expected)

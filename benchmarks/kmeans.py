"""K-means and select_k on one machine's threads."""

import statistics
from functools import partial

import faiss
import numpy as np
import sklearn.cluster
import sklearnex.cluster
from datasets import overlapping_groups
from harness import US, machine_limits, main, race, report, sse
from superkmeans_peer import by_superkmeans

import daskcluster as dc

ITERATIONS = 30
SHAPES = [(2_000_000, 3, 16), (1_000_000, 16, 64), (400_000, 64, 256), (100_000, 128, 1024)]
SHAPES += [(50_000, 768, 256), (600_000, 24, 50), (2_000_000, 5, 12)]


def by_estimator(estimator, rows, start, n_iter, weights, **settings):
    model = estimator(len(start), init=start, n_init=1, max_iter=n_iter, tol=0, **settings)
    return model.fit(rows, sample_weight=weights).cluster_centers_


def by_faiss(rows, start, n_iter, weights):
    model = faiss.Kmeans(*start.shape[::-1], niter=n_iter, max_points_per_centroid=len(rows))
    model.train(rows, weights, init_centroids=start.astype(np.float32))
    return model.centroids


def by_flat_superkmeans(rows, start, n_iter, _):
    """It takes no starting centres and no weights, and its pruning is approximate."""
    every_row = {"sampling_fraction": 1.0, "max_points_per_cluster": len(rows)}
    settings = {"hierarchical": False, "iters": n_iter, "early_termination": False}
    return by_superkmeans(rows, len(start), **every_row, **settings)


def race_lloyd(title, rows, n_clusters, n_iter=ITERATIONS, weighted=False):
    contenders = {
        US: partial(by_estimator, dc.KMeans),
        "scikit-learn": partial(by_estimator, sklearn.cluster.KMeans),
        "Elkan": partial(by_estimator, sklearn.cluster.KMeans, algorithm="elkan"),
        "intelex": partial(by_estimator, sklearnex.cluster.KMeans),
        "faiss": by_faiss,
        "SuperKMeans": by_flat_superkmeans,
    }
    if len(rows) * n_clusters > 10**9:
        del contenders["Elkan"]  # it keeps a bound for every row and centre
    weights = None
    if weighted:
        weights = np.random.default_rng(0).exponential(size=len(rows)).astype(np.float32)
        del contenders["SuperKMeans"]
    start = rows[:n_clusters].astype(np.result_type(rows, np.float32))
    fits = {name: partial(fit, rows, start, n_iter, weights) for name, fit in contenders.items()}
    seconds, centers = race(fits, repeats=3)
    excess = sse(rows, centers[US]) / sse(rows, centers["scikit-learn"]) - 1
    flops, bandwidth = machine_limits()
    rate = (
        dc.KMeans(n_clusters, init=start, max_iter=n_iter, tol=0).fit(rows, None, weights).n_iter_
        / seconds[US]
    )
    arithmetic, reading = 2 * rows.size * n_clusters * rate / flops, rows.nbytes * rate / bandwidth
    remark = (
        f"SSE {excess:+.4%}; as if {arithmetic:.0%} of BLAS's rate and {reading:.0%} of bandwidth"
    )
    return report(title, seconds, remark)


def lloyd():
    ratios = [
        race_lloyd(f"{n:,} x {d}, k={k}", overlapping_groups(n, d, k), k) for n, d, k in SHAPES
    ]
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}x")


def default_fit():
    rows = overlapping_groups(4_000_000, 32, 64)
    for seed in range(3):
        estimators = {US: dc.KMeans, "scikit-learn": sklearn.cluster.KMeans}
        fits = {
            name: partial(kind(64, random_state=seed).fit, rows)
            for name, kind in estimators.items()
        }
        seconds, models = race(fits, repeats=1)
        ours, theirs = (sse(rows, model.cluster_centers_) for model in models.values())
        remark = f"SSE {ours / theirs - 1:+.3%}; iterations {[m.n_iter_ for m in models.values()]}"
        report(f"Default fit, 4M x 32, k=64, seed {seed}", seconds, remark)


def select_k():
    rows, ks = overlapping_groups(300_000, 16, 12), range(2, 31)

    def loop():
        return {k: sklearn.cluster.KMeans(k, n_init=3, random_state=0).fit(rows) for k in ks}

    sweep = partial(dc.select_k, rows, ks, n_init=3, random_state=0)
    seconds, results = race({US: sweep, "scikit-learn": loop}, repeats=1)
    ours, theirs = results[US].models, results["scikit-learn"]
    excess = np.array(
        [
            sse(rows, ours[k].cluster_centers_) / sse(rows, theirs[k].cluster_centers_) - 1
            for k in ks
        ]
    )
    remark = f"SSE from {excess.min():+.3%} to {excess.max():+.3%}"
    report("select_k, 300k x 16, k=2..30, 3 restarts", seconds, remark)


if __name__ == "__main__":
    main(lloyd, default_fit, select_k)

"""k-means under Manhattan and Minkowski distances, beside the few peers that offer them."""

from functools import partial

import numpy as np
from datasets import overlapping_groups, picture_patches
from harness import US, main, race, report
from pyclustering.cluster.kmeans import kmeans
from pyclustering.cluster.kmedians import kmedians
from pyclustering.utils.metric import distance_metric, type_metric
from scipy.spatial.distance import cdist

import daskcluster as dc

ITERATIONS = 10
CASES = {
    "1,000 x 10, k=8": (partial(overlapping_groups, 1000, 10, 8), 8),
    "1M x 3, k=16": (partial(overlapping_groups, 1_000_000, 3, 16), 16),
    "300k x 32, k=8": (partial(overlapping_groups, 300_000, 32, 8), 8),
    "Patches, 100k x 48, k=100": (partial(picture_patches, 100_000, 4), 100),
}


def by_us(rows, start, p):
    model = dc.KMeans(len(start), metric="minkowski", p=p, init=start, max_iter=ITERATIONS, tol=0)
    return model.fit(rows).cluster_centers_


def distances(rows, centers, p):
    return cdist(rows, centers, "cityblock") if p == 1 else cdist(rows, centers, "minkowski", p=p)


def by_scipy(rows, centers, p):
    """The loop that people write. Unless p is 1, its means are not the centres of least cost."""
    middle = np.median if p == 1 else np.mean
    for _ in range(ITERATIONS):
        labels = distances(rows, centers, p).argmin(axis=1)
        centers = np.array([middle(rows[labels == i], axis=0) for i in range(len(centers))])
    return centers


def by_pyclustering(rows, start, p):
    """Its C++ core. It too takes means unless p is 1."""
    settings = {"tolerance": 0, "itermax": ITERATIONS}
    if p == 1:
        metric = distance_metric(type_metric.MANHATTAN)
        model = kmedians(rows.tolist(), start.tolist(), metric=metric, **settings)
        return np.array(model.process().get_medians())
    metric = distance_metric(type_metric.MINKOWSKI, degree=p)
    return np.array(kmeans(rows, start, metric=metric, **settings).process().get_centers())


def _race_cases(p):
    contenders = {US: by_us, "SciPy loop": by_scipy, "pyclustering": by_pyclustering}
    for title, (make, k) in CASES.items():
        rows = make()
        start = rows[:k].astype(np.float64)
        by_us(rows[:1000], start, p)  # compiles
        seconds, centers = race({n: partial(fit, rows, start, p) for n, fit in contenders.items()})
        ours, *theirs = ((distances(rows, c, p).min(axis=1) ** p).sum() for c in centers.values())
        report(f"p={p}, {title}", seconds, f"cost {ours / min(theirs) - 1:+.2%}")


def manhattan():
    _race_cases(1)


def minkowski():
    _race_cases(3)


if __name__ == "__main__":
    main(manhattan, minkowski)

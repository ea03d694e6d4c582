"""Lloyd iterations and `predict` on many kinds of input, and on shapes held out from tuning."""

import statistics
import timeit
from functools import partial

import faiss
import numpy as np
import sklearn.cluster
import sklearnex.cluster
from datasets import nested_topics, overlapping_groups, picture_patches, sentence_embeddings
from family_data import mixed, varied
from harness import US, Timed, main, race, report
from kmeans import SHAPES, race_lloyd
from public_data import load

import daskcluster as dc


def noise(n_rows, n_features):
    return np.random.default_rng(0).random((n_rows, n_features), dtype=np.float32)


# Each is (title, a function for the rows, k, and further arguments of `race_lloyd`).
KINDS = [
    ("float64", lambda: overlapping_groups(500_000, 32, 100, dtype=np.float64), 100, {}),
    ("float16", lambda: overlapping_groups(300_000, 96, 128).astype(np.float16), 128, {}),
    ("uint8 patches", lambda: picture_patches(400_000, 4).astype(np.uint8), 200, {}),
    ("patches", lambda: picture_patches(150_000), 512, {}),
    ("d=1", lambda: overlapping_groups(4_000_000, 1, 10), 10, {}),
    ("d=4096", lambda: overlapping_groups(20_000, 4096, 64), 64, {}),
    ("k=2", lambda: overlapping_groups(2_000_000, 24, 5), 2, {}),
    ("k=10,000", lambda: overlapping_groups(200_000, 32, 10_000), 10_000, {"n_iter": 10}),
    ("weights", lambda: overlapping_groups(1_000_000, 10, 40), 40, {"weighted": True}),
    ("uniform noise", lambda: noise(300_000, 50), 100, {}),
    ("MiniLM embeddings", lambda: sentence_embeddings(), 200, {}),
]


# Run these only to report, and replace any that has guided a change.
HELD_OUT = [
    ("places", lambda: varied(1_500_000, 2), 100, {}),
    ("table", lambda: mixed(800_000, 12), 25, {}),
    ("sensors", lambda: overlapping_groups(500_000, 40, 30, seed=1), 30, {}),
    ("grey patches", lambda: picture_patches(150_000, 10, seed=1)[:, ::3].copy(), 300, {}),
    ("topics", lambda: nested_topics(100_000, 200, seed=4), 500, {}),
    ("MNIST", lambda: load("mnist")[0].astype(np.float32), 50, {}),
]


def _race_all(cases):
    ratios = []
    for title, make, k, options in cases:
        rows = make()
        ratios.append(race_lloyd(f"{title}, {rows.shape}, k={k}", rows, k, **options))
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}x")


def kinds():
    _race_all(KINDS)


def held_out():
    _race_all(HELD_OUT)


def by_faiss(rows, centers):
    return faiss.knn(np.asarray(rows, np.float32), centers.astype(np.float32), 1)[1]


def _repeatedly(job, n_calls=1000):
    return Timed(timeit.timeit(job, number=n_calls) / n_calls, None)


def predict():
    cases = [("float32", partial(overlapping_groups, *shape), shape[2]) for shape in SHAPES]
    cases += [case[:3] for case in KINDS if case[0] != "weights"]
    for title, make, k in [*cases, ("small", partial(overlapping_groups, 1000, 10, 8), 8)]:
        rows = make()
        libraries = {US: dc, "scikit-learn": sklearn.cluster, "intelex": sklearnex.cluster}
        models = {
            name: library.KMeans(k, init=rows[:k], n_init=1, max_iter=1).fit(rows[: 4 * k])
            for name, library in libraries.items()
        }
        contenders = {name: partial(model.predict, rows) for name, model in models.items()}
        contenders["faiss"] = partial(by_faiss, rows, models[US].cluster_centers_)
        if len(rows) <= 1000:  # a single call is too brief to time
            contenders = {name: partial(_repeatedly, job) for name, job in contenders.items()}
        report(f"predict, {title}, {rows.shape}, k={k}", race(contenders)[0])


if __name__ == "__main__":
    main(kinds, held_out, predict)

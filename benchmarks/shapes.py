"""Lloyd iterations and `predict` on kinds of input that the kernel was not tuned on."""

import statistics
from functools import partial

import faiss
import numpy as np
import sklearn.cluster
import sklearnex.cluster
from datasets import overlapping_groups, picture_patches, sentence_embeddings
from harness import US, main, race, report
from kmeans import SHAPES, race_lloyd

import daskcluster as dc


def noise(n_rows, n_features):
    return np.random.default_rng(0).random((n_rows, n_features), dtype=np.float32)


# Each is (title, a function for the rows, k, and further arguments of `race_lloyd`).
UNTUNED = [
    ("float64", lambda: overlapping_groups(500_000, 32, 100, dtype=np.float64), 100, {}),
    ("float16", lambda: overlapping_groups(300_000, 96, 128).astype(np.float16), 128, {}),
    ("uint8 patches", lambda: picture_patches(400_000, 4).astype(np.uint8), 200, {}),
    ("d=1", lambda: overlapping_groups(4_000_000, 1, 10), 10, {}),
    ("d=4096", lambda: overlapping_groups(20_000, 4096, 64), 64, {}),
    ("k=2", lambda: overlapping_groups(2_000_000, 24, 5), 2, {}),
    ("k=10,000", lambda: overlapping_groups(200_000, 32, 10_000), 10_000, {"n_iter": 10}),
    ("weights", lambda: overlapping_groups(1_000_000, 10, 40), 40, {"weighted": True}),
    ("uniform noise", lambda: noise(300_000, 50), 100, {}),
    ("MiniLM embeddings", lambda: sentence_embeddings(), 200, {}),
]


def untuned():
    ratios = []
    for title, make, k, options in UNTUNED:
        rows = make()
        ratios.append(race_lloyd(f"{title}, {rows.shape}, k={k}", rows, k, **options))
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}x")


def by_faiss(rows, centers):
    return faiss.knn(np.asarray(rows, np.float32), centers.astype(np.float32), 1)[1]


def predict():
    cases = [("float32", partial(overlapping_groups, *shape), shape[2]) for shape in SHAPES]
    cases += [case[:3] for case in UNTUNED if case[0] != "weights"]
    for title, make, k in [*cases, ("small", partial(overlapping_groups, 1000, 10, 8), 8)]:
        rows = make()
        kinds = {US: dc, "scikit-learn": sklearn.cluster, "intelex": sklearnex.cluster}
        models = {
            name: library.KMeans(k, init=rows[:k], n_init=1, max_iter=1).fit(rows[: 4 * k])
            for name, library in kinds.items()
        }
        contenders = {name: partial(model.predict, rows) for name, model in models.items()}
        contenders["faiss"] = partial(by_faiss, rows, models[US].cluster_centers_)
        report(f"predict, {title}, {rows.shape}, k={k}", race(contenders, repeats=5)[0])


if __name__ == "__main__":
    main(untuned, predict)

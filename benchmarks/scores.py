"""Scores and colour compression against scikit-learn."""

from functools import partial

import numpy as np
import sklearn.cluster
from datasets import overlapping_groups
from harness import US, main, race, report
from PIL import Image
from sklearn import metrics
from sklearn.datasets import load_sample_image

import daskcluster as dc


def race_score(title, name, *arguments):
    ours, theirs = getattr(dc.metrics, name), getattr(metrics, name)
    ours(*(argument[:500] for argument in arguments))  # compiles
    seconds, values = race(
        {US: partial(ours, *arguments), "scikit-learn": partial(theirs, *arguments)}, 2
    )
    report(title, seconds, f"difference {values[US] - values['scikit-learn']:.0e}")


def silhouette():
    import tracemalloc

    rows = overlapping_groups(100_000, 32, 16)
    labels = dc.KMeans(16, random_state=0).fit_predict(rows)
    race_score("Silhouette, 50,000 x 32", "silhouette_score", rows[:50_000], labels[:50_000])
    for n_rows in (10_000, 100_000):
        tracemalloc.start()
        dc.metrics.silhouette_score(rows[:n_rows], labels[:n_rows])
        print(f"  peak for {n_rows:,} rows: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


def internal():
    rows = overlapping_groups(1_000_000, 32, 16)
    labels = dc.KMeans(16, random_state=0).fit_predict(rows)
    for name in ("calinski_harabasz_score", "davies_bouldin_score"):
        race_score(f"{name}, 1M x 32", name, rows, labels)
    for name in ("calinski_harabasz_score", "davies_bouldin_score", "silhouette_score"):
        race_score(f"{name}, 1,000 x 32", name, rows[:1000], labels[:1000])


def external():
    rng = np.random.default_rng(0)
    true = rng.integers(50, size=20_000_000)
    found = np.where(rng.random(len(true)) < 0.7, true, rng.integers(64, size=len(true)))
    for name in ("adjusted_rand", "rand", "normalized_mutual_info", "fowlkes_mallows"):
        for n in (1000, len(true)):
            race_score(f"{name}, {n:,} labels", f"{name}_score", true[:n], found[:n])


def quantize():
    """An enlarged photograph, with sensor-like noise so that it has a real one's many colours."""
    large = Image.fromarray(load_sample_image("china.jpg")).resize((4000, 3000))
    noise = np.random.default_rng(0).normal(0, 2, (3000, 4000, 3))
    picture = (np.asarray(large) + noise).round().clip(0, 255).astype(np.uint8)

    def by_scikit_learn():
        model = sklearn.cluster.KMeans(16, random_state=0).fit(picture.reshape(-1, 3).astype("f4"))
        return model.cluster_centers_.round().astype("u1")[model.labels_].reshape(picture.shape)

    seconds, results = race(
        {US: partial(dc.quantize, picture, 16), "scikit-learn": by_scikit_learn}
    )
    results[US] = np.asarray(results[US].convert("RGB"))
    errors = [f"{np.mean((result - picture.astype('f4')) ** 2):.2f}" for result in results.values()]
    report("12 megapixels to 16 colours", seconds, f"mean squared error {' against '.join(errors)}")


if __name__ == "__main__":
    main(silhouette, internal, external, quantize)

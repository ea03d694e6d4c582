"""Mean ARI of every method's defaults on the 34 shape sets. Reference noise is not judged."""

import numpy as np
from harness import main
from public_data import FOLDER, load
from sklearn.metrics import adjusted_rand_score

import daskcluster as dc

METHODS = {
    "k-means": dc.KMeans,
    "mixture": dc.GaussianMixture,
    "spectral": dc.SpectralClustering,
    "Genie": lambda k: dc.AgglomerativeClustering(k, linkage="genie"),
    "Ward": dc.AgglomerativeClustering,
    "single": lambda k: dc.AgglomerativeClustering(k, linkage="single"),
    "HDBSCAN": lambda _: dc.HDBSCAN(),
    "HDBSCAN, noise to nearest": lambda _: dc.HDBSCAN(noise="nearest"),
    "DBSCAN": lambda _: dc.DBSCAN(),
}


def shape_sets():
    """Yield the sets of at most 10,000 rows. Defaults were tuned on the first, third, and so on."""
    names = [f"{path.parent.name}/{path.stem}" for path in sorted(FOLDER.glob("s[hi]*/*.npz"))]
    for name in [*names, "iris"]:
        if "birch" not in name:
            yield name, *load(name)


def agreement(classes, labels):
    return adjusted_rand_score(classes[classes >= 0], labels[classes >= 0])


def scores_of(name):
    return [
        agreement(y, METHODS[name](int(y.max()) + 1).set_params(random_state=0).fit_predict(X))
        for _, X, y in shape_sets()
    ]


def accuracy():
    for name in METHODS:
        scores = scores_of(name)
        halves = f"tuned on {np.mean(scores[::2]):.3f}, held out {np.mean(scores[1::2]):.3f}"
        print(f"{name}: {np.mean(scores):.3f} on {len(scores)} sets ({halves})", flush=True)


if __name__ == "__main__":
    main(accuracy)

"""Draw every method's default on the same few shapes."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_moons

import daskcluster as dc

rng = np.random.default_rng(0)
blobs = make_blobs(600, centers=[[0, 0], [6, 0], [3, 5]], random_state=0)[0]
angles = np.repeat([0.2, 1.2, 2.3], 200)
lines = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(-1, 1, (600, 1))
shapes = {
    "round": (blobs, 3),
    "tilted": (blobs @ [[0.6, -0.6], [-0.45, 0.8]], 3),
    "unequal": (
        make_blobs(
            600, centers=[[0, 0], [4, 0], [9, 2]], cluster_std=[0.3, 0.7, 2], random_state=0
        )[0],
        3,
    ),
    "rings": (make_circles(600, noise=0.05, factor=0.5, random_state=0)[0], 2),
    "with noise": (
        np.r_[make_moons(540, noise=0.05, random_state=0)[0], rng.uniform(-1.5, 2.5, (60, 2))],
        2,
    ),
    "lines": (lines + rng.normal(0, 0.01, (600, 2)), 3),
}
methods = {
    "k-means": dc.KMeans,
    "mixture": dc.GaussianMixture,
    "Ward": dc.AgglomerativeClustering,
    "Genie": lambda k: dc.AgglomerativeClustering(k, linkage="genie"),
    "spectral": dc.SpectralClustering,
    "DBSCAN": lambda k: dc.DBSCAN(),
    "HDBSCAN": lambda k: dc.HDBSCAN(),
    "kernel k-means": dc.KernelKMeans,
    "max-margin": dc.MaxMarginClustering,
    "subspace": dc.SubspaceClustering,
}

figure, axes = plt.subplots(len(shapes), len(methods), figsize=(14, 8.6), layout="constrained")
for row, (shape, (rows, k)) in zip(axes, shapes.items(), strict=True):
    row[0].set_ylabel(shape, fontsize=12)
    for ax, make in zip(row, methods.values(), strict=True):
        labels = make(k).set_params(random_state=0).fit_predict(rows)
        colors = [f"C{label % 7}" if label >= 0 else "lightgrey" for label in labels]
        ax.scatter(*rows.T, c=colors, s=5, linewidths=0)
        ax.set(xticks=[], yticks=[])
for ax, name in zip(axes[0], methods, strict=True):
    ax.set_title(name)
figure.savefig("which-method.png", dpi=80)
print("Wrote which-method.png")

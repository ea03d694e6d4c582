"""Improve the graph's labels by refitting the clusters' subspaces."""

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.ties import first_least
from daskcluster.methods.mixture.em import converge
from daskcluster.methods.mixture.kernels import memberships
from daskcluster.methods.mixture.starts import Recipe, around
from daskcluster.methods.subspace.bases import fit_bases
from daskcluster.methods.subspace.views import View, looked_at

_STEPS = 15
_MOST_MOVED = 1 / 3  # a share of the rows. If more would move, the bases do not fit the clusters.


def _has_all(labels: np.ndarray, n_clusters: int) -> bool:
    return labels.min() >= 0 and bool(np.bincount(labels, minlength=n_clusters).all())


def _by_projection(points: np.ndarray, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    new = fit_bases(points, labels, n_clusters).label(points)
    return new if _has_all(new, n_clusters) and np.mean(new != labels) < _MOST_MOVED else labels


def _by_likelihood(view: View, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """Fit flat Gaussians from these labels and from the view's guess; ties go to the former."""
    points = np.ascontiguousarray(view.points)
    recipe = Recipe("full", view.noise, _STEPS, 1e-4, points.var(axis=0), 0 * points[0])
    starts = (points, labels), (points[looked_at(len(points), n_clusters)], view.guess)
    found = []
    for rows, own in starts:
        if _has_all(own, n_clusters):
            means = np.array([rows[own == cluster].mean(axis=0) for cluster in range(n_clusters)])
            start = around(Block(rows), own, means, recipe)
            mixture, level = converge(Block(points), *start, recipe.max_iter, recipe.tol)
            new = memberships(points, mixture.gaussians())[:, 0].astype(np.int32)
            if _has_all(new, n_clusters):
                found.append((new, -level))
    return found[first_least([cost for _, cost in found])][0] if found else labels


def refined(view: View, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    if view.is_affine:
        return _by_likelihood(view, labels, n_clusters)
    return _by_projection(view.points, labels, n_clusters)

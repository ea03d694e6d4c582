"""Rows and centres in a plane. Only a sample of the rows is read and drawn."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.patheffects import withStroke

from daskcluster.base.preprocessing import Preprocessing
from daskcluster.base.result import Result
from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.rows import dense
from daskcluster.engine.gather import glimpse
from daskcluster.errors import InputError
from daskcluster.plots.style import INK, cluster_colors, finish, new_axes, plain

_MOST_NUMBERED = 60
_GRID = 500
_MOST_VALUES = 2**25


class _Plane(NamedTuple):
    """Two features as they are, or the two principal components of more."""

    origin: np.ndarray
    onto: np.ndarray  # (n_features, 2)
    back: np.ndarray  # (2, n_features)
    names: tuple[str, str]

    @classmethod
    def through(cls, rows: np.ndarray, result: Result) -> _Plane:
        n_features = rows.shape[1]
        if n_features <= 2:
            names = result.features.names or ["feature 0", "feature 1"]
            axes = np.eye(n_features, 2)
            return cls(np.zeros(n_features), axes, axes.T, (plain(names[0]), plain(names[-1])))
        from sklearn.utils.extmath import randomized_svd

        origin = rows.mean(axis=0)
        scale = result.fitted.get("scale_", np.ones(n_features))
        scaled = (rows - origin) / scale
        _, values, axes = randomized_svd(np.vstack([scaled, 0 * origin]), 2, random_state=0)
        shares = values**2 / max((scaled**2).sum(), 1e-300)
        first, second = (
            f"principal component {i} ({share:.0%} of variance)"
            for i, share in enumerate(shares, 1)
        )
        return cls(origin, (axes / scale).T, axes * scale, (first, second))

    def project(self, points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(points - self.origin) @ self.onto


def _draw_rows(
    result: Result, X: Any, ax: Any, max_points: int, title: str, alpha: float
) -> tuple[Any, _Plane]:
    samples = result.open_again(X)
    rows = dense(glimpse(samples.data, min(max_points, _MOST_VALUES // result.n_features + 2)))
    rows = Preprocessing.of(result.fitted).filling().apply(rows).astype(np.float64)
    if result.method.distance.is_of_directions and result.n_features > 2:  # as long as the centres
        scaling = Preprocessing.of(result.fitted).only("standardize", "weigh")
        rows = scaling.undo(unit_rows(scaling.apply(rows)))
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) == 0:
        raise InputError("None of the sampled rows is complete, so there is nothing to draw.")
    plane = _Plane.through(rows, result)
    ax = new_axes(ax)
    points = plane.project(rows)
    names = plane.names
    if rows.shape[1] == 1:
        points[:, 1] = np.random.default_rng(0).uniform(-1, 1, len(rows))
        names = (names[0], "")
        ax.set_yticks([])
    colors = cluster_colors(len(result.sizes))[result.predict(result.open_new(rows))]
    size = np.clip(12_000 / len(rows), 2, 18)
    ax.scatter(*points.T, c=colors, s=size, alpha=alpha, linewidths=0, rasterized=True)
    if len(rows) < samples.shape[0]:
        title += f" ({len(rows):,} of {samples.shape[0]:,} rows)"
    return finish(ax, title, *names), plane


def _mark_centers(ax: Any, points: np.ndarray) -> None:
    ax.scatter(
        *points.T,
        marker="X",
        s=70 if len(points) <= _MOST_NUMBERED else 16,
        c=INK,
        edgecolors="white",
        linewidths=0.7,
        zorder=4,
    )
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for cluster, point in enumerate(points if len(points) <= _MOST_NUMBERED else []):
        ax.annotate(
            cluster, point, (5, 5), textcoords="offset points", weight="bold", path_effects=halo
        )


def clusters(model: Any, X: Any, ax: Any = None, *, max_points: int = 10_000) -> Any:
    """Draw rows coloured by cluster, with the centres; projected if there are many features."""
    result = Result.of(model)
    ax, plane = _draw_rows(result, X, ax, max_points, "Clusters", alpha=0.7)
    if result.centers is not None:
        _mark_centers(ax, plane.project(result.centers))
    return ax


def center_paths(model: Any, X: Any, ax: Any = None, *, max_points: int = 10_000) -> Any:
    """Draw how the centres moved over the iterations on all rows.

    A default fit makes few of those; fit with init="random" to see long paths.
    """
    result = Result.of(model)
    if "center_history_" not in result.fitted:
        raise InputError(
            "This model kept no history: only k-means with k x features <= 16,384 does."
        )
    title = f"Centres' paths over {result.fitted['n_iter_']} iteration(s)"
    ax, plane = _draw_rows(result, X, ax, max_points, title, alpha=0.35)
    paths = plane.project(result.fitted["center_history_"])
    for path, color in zip(paths.swapaxes(0, 1), cluster_colors(paths.shape[1]), strict=False):
        ax.plot(*path.T, color=color * (0.7, 0.7, 0.7, 1), linewidth=1.2, marker=".", markersize=6)
    starts = ax.scatter(*paths[0].T, s=45, c="white", edgecolors=INK, zorder=3)
    _mark_centers(ax, paths[-1])
    ax.legend([starts, ax.collections[-1]], ["start", "end"], loc="best")
    return ax


def boundaries(model: Any, X: Any, ax: Any = None, *, max_points: int = 10_000) -> Any:
    """Shade where each cluster wins. With many features, this is a slice through their mean."""
    result = Result.of(model)
    title = "Cluster boundaries" + (" in this plane" if result.n_features > 2 else "")
    ax, plane = _draw_rows(result, X, ax, max_points, title, alpha=0.9)
    if result.centers is not None:
        _mark_centers(ax, plane.project(result.centers))
    extent = (*ax.get_xlim(), *ax.get_ylim())
    side = min(_GRID, int(np.sqrt(_MOST_VALUES / result.n_features)))
    xs = np.linspace(extent[0], extent[1], side)
    ys = np.linspace(extent[2], extent[3], side)
    grid = np.stack(np.meshgrid(xs, ys), axis=-1)
    points = result.open_new(grid.reshape(-1, 2) @ plane.back + plane.origin)
    labels = result.predict(points).reshape(side, side)
    shades = cluster_colors(len(result.sizes))[labels]
    shades[..., 3] = 0.18
    shades[
        (np.diff(labels, axis=0, append=labels[-1:]) != 0)
        | (np.diff(labels, append=labels[:, -1:]) != 0)
    ] = 0, 0, 0, 0.7
    ax.imshow(shades, extent=extent, origin="lower", aspect="auto", zorder=0)
    return ax

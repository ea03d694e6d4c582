"""Plots that need no rows: the evidence for k, and the clusters' sizes."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from daskcluster.base.display import number
from daskcluster.base.result import Result
from daskcluster.methods.select_k import SIGNS
from daskcluster.plots.style import (
    ACCENT,
    INK,
    cluster_colors,
    finish,
    new_axes,
    whole_ticks,
)

_TITLES = {
    "view_field": "View field",
    "inertia": "Inertia",
    "calinski_harabasz": "Calinski-Harabasz",
    "davies_bouldin": "Davies-Bouldin",
    "silhouette": "Silhouette",
    "bic": "BIC",
    "aic": "AIC",
}
_READABLE = FuncFormatter(lambda value, _: number(value))


def scores_layout(choice: Any) -> tuple[tuple[float, float], tuple[int, int]]:
    """Return the figure's size, and its rows and columns of axes."""
    return ((9, 3.4), (1, 2)) if "bic" in choice.scores else ((11, 6), (2, 3))


def scores(choice: Any, axes: Any = None) -> Any:
    """Draw each criterion against k: five, and the ladder of views; or for mixtures, two."""
    size, (n_rows, n_columns) = scores_layout(choice)
    axes = np.ravel(new_axes(axes, n_columns, size, n_rows))
    for ax, (name, values) in zip(axes, choice.scores.items(), strict=False):
        ax.plot(
            values.index,
            values.replace(np.inf, np.nan),
            color=INK,
            marker="o",
            markersize=3,
            linewidth=1,
        )
        ax.axvline(choice.best_k, color=ACCENT, linewidth=1, label=f"chosen: k = {choice.best_k}")
        whole_ticks(ax.xaxis)
        ax.yaxis.set_major_formatter(_READABLE)
        better = f"{'higher' if SIGNS[name] > 0 else 'lower'} is better"
        finish(ax, f"{_TITLES[name]} ({'look for a bend' if name == 'inertia' else better})", "k")
    axes[0].legend(loc="best")
    if len(axes) > choice.scores.shape[1]:
        views(choice, axes[choice.scores.shape[1]])
    return axes


def views(choice: Any, ax: Any = None) -> Any:
    """Draw which k wins at each view distance. Long steps are the stable choices."""
    ax = new_axes(ax)
    ladder = choice.views
    edges = np.array([*ladder.view_from, choice.view_distance])
    if len(ladder) and (edges > 0).any():
        low = edges[edges > 0].min() / 1.5
        high = edges.max() * 1.5
        starts = ladder.view_from.clip(lower=low)
        ends = ladder.view_to.clip(upper=high)
        colors = [ACCENT if k == choice.best_k else INK for k in ladder.k]
        ax.hlines(ladder.k, starts, ends, colors, linewidth=3, capstyle="round")
        for i in np.argsort(-np.log(ends / starts).to_numpy())[:6]:
            middle = np.sqrt(starts[i] * ends[i]), ladder.k[i]
            ax.annotate(
                ladder.k[i],
                middle,
                (0, 4),
                textcoords="offset points",
                ha="center",
                color=colors[i],
            )
        ax.set(xscale="log", xlim=(low, high))
        ax.axvline(choice.view_distance, color=INK, linestyle=":", linewidth=1, label="view in use")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        ax.xaxis.set(major_formatter=_READABLE, minor_formatter=NullFormatter())
        ax.margins(y=0.12)
        ax.legend(loc="upper right")
    whole_ticks(ax.yaxis)
    return finish(ax, "Ladder of views", "view distance, from close up to far away", "winning k")


def cluster_sizes(model: Any, ax: Any = None) -> Any:
    """Draw how many of the fitted rows each cluster has."""
    ax = new_axes(ax)
    sizes = Result.of(model).sizes
    if len(sizes) <= 200:
        ax.bar(range(len(sizes)), sizes, color=cluster_colors(len(sizes))[:-1])
    else:
        ax.stairs(np.sort(sizes)[::-1], fill=True, color=INK)
    whole_ticks(ax.xaxis)
    ax.yaxis.set_major_formatter(_READABLE)
    return finish(
        ax, "Cluster sizes", "cluster" if len(sizes) <= 200 else "clusters, largest first", "rows"
    )

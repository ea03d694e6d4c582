"""The top of an agglomerative tree."""

from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from scipy.cluster import hierarchy

from daskcluster.base.result import Result
from daskcluster.compute.hierarchy import cut_labels, linkage_matrix
from daskcluster.compute.neighbours.spanning import Edges
from daskcluster.errors import InputError, check_count
from daskcluster.plots.style import ACCENT, INK, cluster_colors, finish, new_axes


def dendrogram(model: Any, ax: Any = None, *, n_branches: int = 30) -> Any:
    """Draw the last merges, coloured by cluster, with the number of rows under each branch."""
    check_count("n_branches", n_branches, least=2, most=500)
    result = Result.of(model)
    linkage = result.fitted.get("linkage_matrix_")
    if linkage is None or not len(linkage):
        raise InputError("Only AgglomerativeClustering, on two or more rows, makes a tree to draw.")
    n_branches = min(n_branches, len(linkage) + 1)
    branches = cut_labels(linkage, n_branches)
    sizes = np.bincount(branches, result.fitted["landmark_sizes_"]).astype(int)
    top = _top(linkage, branches, n_branches)
    clusters = [
        set(np.unique(result.fitted["landmark_labels_"][branches == b])) for b in range(n_branches)
    ]
    for left, right in top[:, :2].astype(int):
        clusters.append(clusters[left] | clusters[right])
    colors = cluster_colors(len(result.sizes))
    ax = new_axes(ax, size=(8, 4.6))
    hierarchy.dendrogram(
        top,
        ax=ax,
        labels=[f"{size:,}" for size in sizes],
        link_color_func=lambda n: (
            to_hex(colors[min(clusters[n])]) if len(clusters[n]) == 1 else INK
        ),
        leaf_rotation=90,
        leaf_font_size=8,
    )
    if 1 < (k := len(result.sizes)) <= len(linkage):
        height = linkage[[-k, 1 - k], 2].mean()
        ax.axhline(height, color=ACCENT, linestyle=":", linewidth=1, label=f"cut into {k:,}")
        ax.legend(loc="upper right")
    return finish(ax, "Dendrogram", "rows in each branch", "height of the merge")


def _top(linkage: np.ndarray, branches: np.ndarray, n_branches: int) -> np.ndarray:
    """Return the last merges as a linkage matrix whose leaves are the branches."""
    last = linkage[1 - n_branches :]
    ends = last[:, :2].astype(np.intp)
    while (is_merged := ends >= len(branches)).any():  # any leaf below stands for a node
        ends[is_merged] = linkage[ends[is_merged] - len(branches), 0]
    lefts, rights = branches[ends].T.copy()
    return linkage_matrix(Edges(lefts, rights, last[:, 2].copy()), np.arange(n_branches))

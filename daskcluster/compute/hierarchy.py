"""A hierarchy as SciPy's linkage matrix, in which row i makes node n_leaves + i.

Its four columns are the two nodes that are merged, the height, and the leaves below.
"""

import numpy as np

from daskcluster.compute.neighbours.sets import root_of, singletons
from daskcluster.compute.neighbours.spanning import Edges
from daskcluster.compute.simd.jit import compiled, frozen


@compiled
def _fill_linkage(edges: Edges, parents: np.ndarray, tops: np.ndarray, out: np.ndarray) -> None:
    """`tops` has the node and the size of each set, at its root."""
    for i in range(len(out)):
        left = np.uintp(root_of(parents, edges.lefts[i]))
        right = np.uintp(root_of(parents, edges.rights[i]))
        size = tops[left, 1] + tops[right, 1]
        out[i, 0] = min(tops[left, 0], tops[right, 0])
        out[i, 1] = max(tops[left, 0], tops[right, 0])
        out[i, 2] = edges.heights[i]
        out[i, 3] = size
        root = left if tops[left, 1] >= tops[right, 1] else right
        parents[left] = root
        parents[right] = root
        tops[root, 0] = len(parents) + i
        tops[root, 1] = size


def linkage_matrix(edges: Edges, leaves: np.ndarray) -> np.ndarray:
    """Merge in the edges' order. `leaves` has the node that each end of an edge stands for."""
    tops = np.ones((len(leaves), 2), np.int32)
    tops[:, 0] = leaves
    out = np.empty((len(leaves) - 1, 4))
    _fill_linkage(edges, singletons(len(leaves)), tops, out)
    return out


@compiled
def _hand_down(linkage: np.ndarray, n_merges: int, labels: np.ndarray) -> None:
    n_clusters = 1
    for i in range(len(linkage) - 1, -1, -1):
        label = labels[len(linkage) + 1 + i]
        labels[np.uintp(linkage[i, 0])] = label
        labels[np.uintp(linkage[i, 1])] = label if i < n_merges else n_clusters
        n_clusters += i >= n_merges


def cut_labels(linkage: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the leaves' clusters once the last merges are undone."""
    n_leaves = len(linkage) + 1
    labels = np.zeros(2 * n_leaves - 1, np.int32)
    _hand_down(frozen(linkage), n_leaves - n_clusters, labels)
    return labels[:n_leaves].copy()


def height_of_copies(heights: np.ndarray) -> float:
    """Return what should stand for 0 among rising heights, at which copies of a row merge.

    If the least gap recurs, the values are rounded, and copies are no closer than neighbours.
    """
    positive = heights[heights.searchsorted(0, "right") :]
    if not len(positive):
        return 1.0
    is_rounded = len(positive) >= 8 and positive[7] < positive[0] * 1.001
    return float(positive[0] if is_rounded else positive[0] / 2)

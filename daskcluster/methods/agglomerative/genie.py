"""Genie (Gagolewski, Bartoszuk and Cena 2016): single linkage that keeps sizes from parting."""

import numpy as np

from daskcluster.compute.neighbours.sets import root_of, singletons
from daskcluster.compute.neighbours.spanning import Edges
from daskcluster.compute.simd.jit import compiled, helper


@helper
def _tally(tallies: np.ndarray, size: int, change: int) -> None:
    """`tallies` is a Fenwick tree, by size, of the number of clusters and of their rows."""
    place = size
    while place < len(tallies):
        tallies[place, 0] += change
        tallies[place, 1] += change * size
        place += place & -place


@helper
def _gaps(tallies: np.ndarray, size: int, n_clusters: int, n_rows: int) -> int:
    """Return the sum of this size's differences from every cluster's."""
    n_smaller = 0
    rows_in_smaller = 0
    place = size
    while place > 0:
        n_smaller += tallies[place, 0]
        rows_in_smaller += tallies[place, 1]
        place -= place & -place
    return size * (2 * n_smaller - n_clusters) + n_rows - 2 * rows_in_smaller


@compiled
def _order_merges(
    edges: Edges,
    threshold: float,
    parents: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
    tallies: np.ndarray,
    unused: np.ndarray,
    order: np.ndarray,
) -> None:
    """`unused` is a forest in which an edge's root is the next edge that is still free."""
    n_rows = len(parents)
    counts[1] = n_rows
    _tally(tallies, sizes[0], n_rows)
    spread = 0  # the sum of all pairs' differences in size
    smallest = 1
    scanned = 0  # no free edge before it touches a smallest cluster
    for step in range(n_rows - 1):
        n_clusters = n_rows - step
        while counts[smallest] == 0:
            smallest += 1
            scanned = 0
        is_uneven = spread > threshold * (n_clusters - 1) * n_rows
        edge = root_of(unused, scanned if is_uneven else 0)
        left = root_of(parents, edges.lefts[edge])
        right = root_of(parents, edges.rights[edge])
        while is_uneven and min(sizes[left], sizes[right]) > smallest:
            edge = root_of(unused, edge + 1)
            left = root_of(parents, edges.lefts[edge])
            right = root_of(parents, edges.rights[edge])
        scanned = edge if is_uneven else scanned
        unused[edge] = edge + 1
        order[step] = edge
        one = sizes[left]
        other = sizes[right]
        spread += abs(one - other) - one - other
        for size, change in ((one + other, 1), (one, -1), (other, -1)):
            spread += change * _gaps(tallies, size, n_clusters, n_rows)
        for size, change in ((one + other, 1), (one, -1), (other, -1)):
            _tally(tallies, size, change)
            counts[size] += change
        root = left if one >= other else right
        parents[left] = root
        parents[right] = root
        sizes[root] = one + other


def genie_edges(edges: Edges, threshold: float) -> Edges:
    """Reorder a spanning tree's rising edges. A height is then the greatest so far."""
    n_rows = len(edges.heights) + 1
    order = np.empty(n_rows - 1, np.intp)
    sizes = np.ones(n_rows, np.int64)
    by_size = np.zeros(n_rows + 1, np.int64), np.zeros((n_rows + 1, 2), np.int64)
    _order_merges(edges, threshold, singletons(n_rows), sizes, *by_size, singletons(n_rows), order)
    merges = edges.take(order)
    return merges._replace(heights=np.maximum.accumulate(merges.heights))

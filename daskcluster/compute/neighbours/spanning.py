"""The minimum spanning tree, by Boruvka's rounds: every group takes its cheapest edge at once."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.neighbours.nearest import Queries, nearest, nth_squares
from daskcluster.compute.neighbours.partners import Pairing, find_partners, mark_node_groups
from daskcluster.compute.neighbours.sets import number_sets, singletons, unite
from daskcluster.compute.neighbours.tree import Tree, tree_bytes
from daskcluster.compute.simd.jit import compiled

_MOST_LISTED = 12


class Edges(NamedTuple):
    """Each joins the clusters of two rows, and is (n_rows - 1,)."""

    lefts: np.ndarray  # int32
    rights: np.ndarray
    heights: np.ndarray

    @classmethod
    def blank(cls, n_rows: int) -> Edges:
        lefts, rights = np.empty((2, n_rows - 1), np.int32)
        return cls(lefts, rights, np.empty(n_rows - 1))

    def take(self, order: np.ndarray) -> Edges:
        return Edges(*(field.take(order) for field in self))

    def rising(self) -> Edges:
        """Sort by height. Equal ones keep their order, on any CPU."""
        # Sorting the heights' leading bits, with a place in the rest, does nearly all of it sooner.
        mask = 2 ** len(self.heights).bit_length() - 1
        order = np.sort(self.heights.view(np.int64) & ~mask | np.arange(len(self.heights))) & mask
        return self.take(order.take(np.argsort(self.heights.take(order), kind="stable")))


def spanning_bytes(n_rows: float, n_features: int) -> float:
    """Return the memory for the rows, their tree, and a hierarchy on it."""
    return tree_bytes(n_rows, n_features) + n_rows * (16 * n_features + 168)


@compiled
def _open_round(
    pairing: Pairing,
    new_groups: np.ndarray,
    near: np.ndarray,
    bounds: np.ndarray,
    picks: np.ndarray,
) -> int:
    """Keep the partners that are still in other groups, and list the rows that could beat them.

    near : rows within each one's core distance. One that is no sparser needs no search.
    """
    groups, partners, costs = pairing.groups, pairing.partners, pairing.costs
    for row in range(len(groups)):
        groups[row] = new_groups[np.uintp(groups[row])]
    for row in range(len(groups)):
        group = np.uintp(groups[row])
        is_foreign = groups[np.uintp(row if partners[row] < 0 else partners[row])] != groups[row]
        partners[row] = partners[row] if is_foreign else -1
        for other in near[row, : 0 if is_foreign else near.shape[1]]:
            if groups[other] != groups[row] and pairing.masses[other] <= pairing.masses[row]:
                partners[row] = other
                is_foreign = True
                break
        bounds[group] = min(bounds[group], costs[row] if is_foreign else np.inf)
    n_picks = 0
    for row in range(len(groups)):
        picks[np.uintp(n_picks)] = row
        n_picks += costs[row] < bounds[np.uintp(groups[row])]
    return n_picks


@compiled
def _close_round(
    pairing: Pairing, least: np.ndarray, chosen: np.ndarray, parents: np.ndarray, edges: Edges
) -> None:
    """Join each group by its cheapest edge. Edges that would close a ring are all equally long."""
    groups, partners, costs = pairing.groups, pairing.partners, pairing.costs
    for row in range(len(groups)):
        group = np.uintp(groups[row])
        cost = costs[row] if partners[row] >= 0 else np.inf
        chosen[group] = row if cost < least[group] else chosen[group]
        least[group] = min(least[group], cost)
    n_edges = len(groups) - len(chosen)
    for own, row in enumerate(chosen):
        if unite(parents, own, groups[partners[row]]):
            edges.lefts[n_edges] = row
            edges.rights[n_edges] = partners[row]
            edges.heights[n_edges] = costs[row]
            n_edges += 1


def _core_squares(tree: Tree, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the squares to the n-th nearest rows; and the places of all n, if they are few."""
    queries = Queries.of(tree)
    if not 1 < n <= _MOST_LISTED:
        squares = nth_squares(tree, queries, n) if n > 1 else np.zeros(len(tree.rows))
        return squares, np.empty((len(tree.rows), 0), np.int32)
    squares, places = nearest(tree._replace(numbers=queries.picks), queries, n)
    return squares[:, 0].copy(), places


def spanning_edges(tree: Tree, min_samples: int = 1) -> Edges:
    """Return the tree of least mutual reachability, rising, between places in `tree`.

    A pair's reachability is at least each row's distance to its `min_samples`-th nearest row,
    counting itself.
    """
    n_rows = len(tree.rows)
    cores, near = _core_squares(tree, min(min_samples, n_rows))
    pairing = Pairing.of(tree, cores)
    edges = Edges.blank(n_rows)
    picks = singletons(n_rows)
    n_groups = n_rows
    parents = singletons(n_rows)
    while n_groups > 1:
        bounds = np.full(n_groups, np.inf)
        n_picks = _open_round(pairing, parents, near, bounds, picks)
        mark_node_groups(tree, pairing.groups, pairing.node_groups)
        bounds = bounds[: n_groups * (n_groups < n_rows)]  # single rows have none to share
        find_partners(tree, pairing, picks[:n_picks], bounds)
        parents = singletons(n_groups)
        _close_round(pairing, np.full(n_groups, np.inf), singletons(n_groups), parents, edges)
        n_groups = number_sets(parents)
    np.sqrt(edges.heights, out=edges.heights)
    return edges.rising()

"""Exact Ward linkage in linear memory, by merging clusters that are each other's nearest."""

import numpy as np

from daskcluster.compute.neighbours.partners import Pairing, find_partners, seek_partners
from daskcluster.compute.neighbours.probe import Probe
from daskcluster.compute.neighbours.sets import singletons
from daskcluster.compute.neighbours.spanning import Edges
from daskcluster.compute.neighbours.tree import Tree, fit_fork
from daskcluster.compute.simd.jit import compiled, helper

_STALLED = 1 / 64  # a round that merges a smaller share of the clusters gives way to a chain


@helper
def _merge(
    tree: Tree, pairing: Pairing, kept: int, lost: int, cost: float, edges: Edges, n_edges: int
) -> None:
    """A cluster that is gone has no mass, and lies at infinity."""
    masses = pairing.masses
    edges.lefts[n_edges] = tree.numbers[kept]
    edges.rights[n_edges] = tree.numbers[lost]
    edges.heights[n_edges] = np.sqrt(2 * cost)
    share = masses[lost] / (masses[kept] + masses[lost])
    for feature in range(tree.rows.shape[1]):
        tree.rows[kept, feature] += share * (tree.rows[lost, feature] - tree.rows[kept, feature])
        tree.rows[lost, feature] = np.inf
    masses[kept] += masses[lost]
    masses[lost] = 0


@compiled
def _merge_mutual(tree: Tree, pairing: Pairing, edges: Edges, n_edges: int) -> int:
    """Merging brings no cluster nearer to a third, so the others keep their partners."""
    partners = pairing.partners
    for row in range(len(partners)):
        other = partners[row]
        # With equal costs, each is a nearest of the other, whichever partner it has noted.
        if other >= 0 and partners[other] >= 0 and pairing.costs[row] <= pairing.costs[other]:
            _merge(tree, pairing, row, other, pairing.costs[row], edges, n_edges)
            partners[row] = -1
            partners[other] = -1
            n_edges += 1
    return n_edges


@helper
def _refit(tree: Tree, pairing: Pairing, row: int, path: np.ndarray) -> None:
    """Fit the boxes and least masses above a row to the clusters that are left."""
    path[0] = len(tree.spans) - 1
    depth = 0
    while tree.forks[path[depth], 0] >= 0:
        left, right, _ = tree.forks[path[depth]]
        depth += 1
        path[depth] = left if row < tree.spans[left, 1] else right
    leaf = path[depth]
    tree.boxes[leaf, 0] = np.inf
    tree.boxes[leaf, 1] = -np.inf
    least = np.inf
    for other in range(tree.spans[leaf, 0], tree.spans[leaf, 1]):
        if pairing.masses[other] > 0:
            least = min(least, pairing.masses[other])
            for feature, value in enumerate(tree.rows[other]):
                tree.boxes[leaf, 0, feature] = min(tree.boxes[leaf, 0, feature], value)
                tree.boxes[leaf, 1, feature] = max(tree.boxes[leaf, 1, feature], value)
    pairing.node_masses[leaf] = least
    for node in path[:depth][::-1]:
        fit_fork(tree.forks, tree.boxes, node)
        left, right, _ = tree.forks[node]
        pairing.node_masses[node] = min(pairing.node_masses[left], pairing.node_masses[right])


@compiled
def _merge_along_chain(
    tree: Tree, probe: Probe, pairing: Pairing, chain: np.ndarray, edges: Edges, n_edges: int
) -> int:
    """Follow nearest clusters until two are mutual, and so on until half are gone."""
    partners, costs = pairing.partners, pairing.costs
    goal = n_edges + len(partners) // 2
    depth = 0
    start = 0
    while n_edges < goal:
        if depth == 0:
            while pairing.masses[start] == 0:
                start += 1
            chain[0] = start
            depth = 1
        top = chain[depth - 1]
        costs[top] = 0
        seek_partners(tree, probe, pairing, chain[depth - 1 : depth], costs[:0])
        before = chain[max(depth - 2, 0)]
        # Only clusters in the chain have partners.
        if depth > 1 and (costs[before] <= costs[top] or partners[partners[top]] >= 0):
            _merge(tree, pairing, top, before, costs[before], edges, n_edges)
            _refit(tree, pairing, top, probe.stack)
            _refit(tree, pairing, before, probe.stack)
            partners[top] = -1
            partners[before] = -1
            n_edges += 1
            depth -= 2
        else:
            chain[depth] = partners[top]
            depth += 1
    return n_edges


def ward_edges(rows: np.ndarray, weights: np.ndarray) -> Edges:
    """Return the merges by rising height, which is SciPy's: the root of twice the added SSE."""
    edges = Edges.blank(len(rows))
    tree = Tree.of(rows - np.median(rows[:: len(rows) // 64 + 1], axis=0).astype(np.float64))
    is_copy = tree.repeats()
    n_edges = np.count_nonzero(is_copy)
    edges.lefts[:n_edges] = tree.numbers[:-1][is_copy[1:]]
    edges.rights[:n_edges] = tree.numbers[is_copy]
    edges.heights[:n_edges] = 0
    masses = np.add.reduceat(weights[tree.numbers], np.flatnonzero(~is_copy))
    centers, numbers = tree.rows[~is_copy], tree.numbers[~is_copy]
    partners = np.full(len(rows) + 1, -1, np.int32)  # by number, like the costs; -1 leads to -1
    costs = np.zeros(len(rows))
    places = partners.copy()
    is_stalled = False
    while len(centers) > 1:
        tree = Tree.of(centers)
        pairing = Pairing.of(tree, masses[tree.numbers], by_ward=True)
        tree = tree._replace(numbers=numbers[tree.numbers])
        n_before = n_edges
        if is_stalled:
            tree = tree._replace(terms=tree.terms[:0])  # which would go stale
            chain = singletons(len(centers))
            n_edges = _merge_along_chain(tree, Probe.of(tree), pairing, chain, edges, n_edges)
            pairing.partners[:] = -1
        else:
            places[tree.numbers] = pairing.groups
            pairing.partners[:] = places[partners[tree.numbers]]
            pairing.costs[:] = np.where(pairing.partners < 0, 0, costs[tree.numbers])
            find_partners(tree, pairing, pairing.groups[pairing.partners < 0], costs[:0])
            n_edges = _merge_mutual(tree, pairing, edges, n_edges)
        is_stalled = not is_stalled and n_edges - n_before < _STALLED * len(centers)
        known = pairing.partners
        partners[tree.numbers] = np.where((known < 0) | (known[known] < 0), -1, tree.numbers[known])
        costs[tree.numbers] = pairing.costs
        is_left = pairing.masses > 0
        centers, numbers, masses = (a[is_left] for a in (tree.rows, tree.numbers, pairing.masses))
    return edges.rising()

"""Each row's cheapest partner in another group, which spanning trees and Ward's method seek."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.neighbours.probe import (
    SEARCH_WORK,
    Probe,
    aim,
    box_squares,
    descend,
    row_squares,
    rows_in_reach,
)
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, helper
from daskcluster.compute.simd.loads import load, store
from daskcluster.compute.simd.masks import below, equals, exceeds, lowest_bit, where
from daskcluster.compute.simd.vectors import Vector, broadcast, greater, lesser
from daskcluster.compute.slices import in_slices

_MIXED = -1
_MOST_PIECES = 32


class Pairing(NamedTuple):
    """What is known of a tree's rows, in its order.

    A pair costs the greatest of its square and its two masses. By Ward's rule, it costs its square
    over the sum of the masses' inverses.
    """

    by_ward: bool
    masses: np.ndarray  # (n_rows,) float64
    groups: np.ndarray  # (n_rows,) int32
    partners: np.ndarray  # (n_rows,) int32, or -1 if none is known
    costs: np.ndarray  # (n_rows,) float64: the partner's, or else a lower bound on it
    node_masses: np.ndarray  # (n_nodes,) the least in each
    node_groups: np.ndarray  # (n_nodes,) the only one in each, or -1

    @classmethod
    def of(cls, tree: Tree, masses: np.ndarray, by_ward: bool = False) -> Pairing:
        """Put each row in a group of its own."""
        n_rows = len(masses)
        node_masses = np.empty(len(tree.spans))
        _least_masses(tree, masses, node_masses)
        return cls(
            by_ward,
            masses,
            np.arange(n_rows, dtype=np.int32),
            np.full(n_rows, -1, np.int32),
            np.zeros(n_rows) if by_ward else masses.copy(),
            node_masses,
            np.full(len(tree.spans), _MIXED, np.int32),
        )


@compiled
def _least_masses(tree: Tree, masses: np.ndarray, out: np.ndarray) -> None:
    for node in range(len(out)):
        least = np.inf
        if tree.forks[node, 0] >= 0:
            least = min(out[tree.forks[node, 0]], out[tree.forks[node, 1]])
        else:
            for row in range(tree.spans[node, 0], tree.spans[node, 1]):
                least = min(least, masses[np.uintp(row)])
        out[node] = least


@compiled
def mark_node_groups(tree: Tree, groups: np.ndarray, out: np.ndarray) -> None:
    for node in range(len(out)):
        group = groups[tree.spans[node, 0]]
        if tree.forks[node, 0] >= 0:
            is_pure = out[tree.forks[node, 0]] == out[tree.forks[node, 1]] != _MIXED
        else:
            row = tree.spans[node, 0] if out[node] == _MIXED else tree.spans[node, 1]
            while row < tree.spans[node, 1] and groups[np.uintp(row)] == group:
                row += 1
            is_pure = row == tree.spans[node, 1]
        out[node] = group if is_pure else _MIXED


@helper
def _costs(by_ward: bool, probe: Probe, squares: Vector, mass: float, group: int) -> Vector:
    """The probe notes its lanes' groups, and their masses; by Ward's rule, inverted."""
    if by_ward:
        costs = squares / (load(probe.notes, 1, 0) + broadcast(1 / mass))
    else:
        costs = greater(squares, greater(load(probe.notes, 1, 0), broadcast(mass)))
    return where(equals(load(probe.notes, 0, 0), broadcast(group)), broadcast(np.inf), costs)


@compiled
def seek_partners(
    tree: Tree, probe: Probe, pairing: Pairing, picks: np.ndarray, bounds: np.ndarray
) -> None:
    """Find the picked rows' partners, if they cost less than the `bounds` of their groups.

    bounds : (n_groups,), which fall to what is found; or empty, for none
    """
    by_ward = pairing.by_ward
    notes = probe.notes
    for first in range(0, len(picks), LANES):
        tile = picks[first : first + LANES]
        depth = aim(tree, probe, tree.rows, tile)
        for lane in range(LANES):
            row = np.uintp(tile[min(lane, len(tile) - 1)])
            notes[0, lane] = pairing.groups[row]
            notes[1, lane] = 1 / pairing.masses[row] if by_ward else pairing.masses[row]
            bound = bounds[np.uintp(pairing.groups[row])] if len(bounds) else np.inf
            notes[2, lane] = bound if pairing.costs[row] < bound else 0.0
        radii = load(notes, 2, 0)
        found = broadcast(-1.0)
        while depth:
            depth -= 1
            node = np.uintp(probe.stack[np.uintp(depth)])
            mass = pairing.node_masses[node]
            squares = box_squares(tree, probe, node)
            least = _costs(by_ward, probe, squares, mass, pairing.node_groups[node])
            if not below(least, radii):
                continue
            if tree.forks[node, 0] >= 0:
                depth = descend(tree, probe, node, depth)
                continue
            reaches = where(exceeds(radii, least), radii, broadcast(0.0))
            if by_ward:
                reaches = reaches * (load(notes, 1, 0) + broadcast(1 / mass))
            rows = rows_in_reach(tree, probe, node, reaches)
            while rows:
                row = np.uintp(tree.spans[node, 0] + lowest_bit(rows))
                rows &= rows - 1
                squares = row_squares(tree, probe, row)
                costs = _costs(by_ward, probe, squares, pairing.masses[row], pairing.groups[row])
                found = where(exceeds(radii, costs), broadcast(row), found)
                radii = lesser(costs, radii)
        store(notes, 2, 0, radii)
        store(notes, 3, 0, found)
        for lane, row in enumerate(tile):
            pairing.partners[row] = notes[3, lane]
            pairing.costs[row] = max(notes[2, lane], pairing.costs[row])
            if len(bounds) and notes[3, lane] >= 0:
                group = np.uintp(pairing.groups[row])
                bounds[group] = min(bounds[group], notes[2, lane])


def find_partners(tree: Tree, pairing: Pairing, picks: np.ndarray, bounds: np.ndarray) -> None:
    """Like `seek_partners`, on the helping threads. Ties do not depend on how many those are."""
    pieces = np.array_split(picks, min(len(picks) * tree.rows.shape[1] // 2048 + 1, _MOST_PIECES))

    def seek(some: slice) -> None:
        probe = Probe.of(tree)
        for piece in pieces[some]:
            seek_partners(tree, probe, pairing, piece, bounds.copy())

    in_slices(seek, len(pieces), SEARCH_WORK * len(picks) * tree.rows.shape[1], n_each=8)

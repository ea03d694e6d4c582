"""The connected sets of rows that lie within a distance of each other."""

from threading import Lock

import numpy as np

from daskcluster.compute.neighbours.probe import (
    SEARCH_WORK,
    Probe,
    aim,
    box_squares,
    descend,
    just_above,
    row_squares,
    rows_in_reach,
)
from daskcluster.compute.neighbours.sets import (
    number_sets,
    root_of,
    singletons,
    unite_pairs,
)
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, helper
from daskcluster.compute.simd.loads import load, store
from daskcluster.compute.simd.masks import below, equals, lowest_bit, not_above, where
from daskcluster.compute.simd.vectors import broadcast
from daskcluster.compute.slices import in_slices


@helper
def _is_one_set(tree: Tree, parents: np.ndarray, whole: np.ndarray, node: int) -> bool:
    """Tell whether a fork's rows are known to be one set, which they then stay."""
    left = np.uintp(tree.forks[node, 0])
    right = np.uintp(tree.forks[node, 1])
    if not whole[node] and tree.forks[node, 0] >= 0 and whole[left] and whole[right]:
        last = tree.spans[node, 1] - 1
        whole[node] = root_of(parents, tree.spans[node, 0]) == root_of(parents, last)
    return whole[node]


@compiled
def _link_backwards(
    tree: Tree,
    probe: Probe,
    picks: np.ndarray,
    square: float,
    parents: np.ndarray,
    whole: np.ndarray,
) -> None:
    """Join each picked row with the near rows before it. The probe notes the lanes' roots."""
    notes = probe.notes
    radius = broadcast(just_above(square))
    for first in range(0, len(picks), LANES):
        tile = picks[first : first + LANES]
        depth = aim(tree, probe, tree.rows, tile)
        for lane in range(LANES):
            notes[0, lane] = root_of(parents, tile[min(lane, len(tile) - 1)])
        roots = load(notes, 0, 0)
        while depth:
            depth -= 1
            node = np.uintp(probe.stack[np.uintp(depth)])
            start = tree.spans[node, 0]
            if start > tile[-1]:
                continue
            squares = box_squares(tree, probe, node)
            if not below(squares, radius):
                continue
            radii = radius
            if _is_one_set(tree, parents, whole, node):
                is_joined = equals(roots, broadcast(root_of(parents, start)))
                radii = where(is_joined, broadcast(0.0), radius)
                if not below(squares, radii):
                    continue
            if tree.forks[node, 0] >= 0:
                depth = descend(tree, probe, node, depth)
                continue
            rows = rows_in_reach(tree, probe, node, radii)
            while rows:
                row = start + lowest_bit(rows)
                rows &= rows - 1
                squares = row_squares(tree, probe, row)
                if not not_above(squares, broadcast(square)):
                    continue
                root = root_of(parents, row)
                while True:
                    squares = where(equals(roots, broadcast(root)), broadcast(np.inf), squares)
                    near = not_above(squares, broadcast(square))
                    if not near:
                        break
                    store(notes, 0, 0, roots)
                    other = np.intp(notes[0, np.uintp(lowest_bit(near))])
                    parents[np.uintp(max(root, other))] = min(root, other)
                    is_lost = equals(roots, broadcast(max(root, other)))
                    root = min(root, other)
                    roots = where(is_lost, broadcast(root), roots)
            if not whole[node]:
                row = start + 1
                root = root_of(parents, start)
                while row < tree.spans[node, 1] and root_of(parents, row) == root:
                    row += 1
                whole[node] = row == tree.spans[node, 1]


def linked_sets(tree: Tree, square: float) -> tuple[np.ndarray, int]:
    """Return the set of each of the tree's rows, in its order, and the number of sets."""
    n_rows = len(tree.rows)
    members = singletons(n_rows)
    joined = singletons(n_rows)
    lock = Lock()

    def link(span: slice) -> None:
        parents = singletons(min(span.stop + 64, n_rows))  # its last leaf may reach further
        whole = np.zeros(len(tree.spans), bool)
        _link_backwards(tree, Probe.of(tree), members[span], square, parents, whole)
        with lock:
            unite_pairs(joined, members[: len(parents)], parents)

    in_slices(link, n_rows, SEARCH_WORK * tree.rows.size, n_each=2)
    return joined, number_sets(joined)

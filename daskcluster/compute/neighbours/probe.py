"""Walk a tree with 16 rows at once, one in each lane.

Each lane has a squared radius, and seeks rows strictly within it; it is 0 for a lane that is done.
Squares are summed feature by feature in float64, without fusing. So a pair gets the same value in
any tree and on any CPU, and a box is never farther than a row in it.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.neighbours.screening import fill_factors, screen_four
from daskcluster.compute.neighbours.splitting import MOST_LEVELS
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import helper
from daskcluster.compute.simd.loads import aligned_zeros, load, store
from daskcluster.compute.simd.masks import below, exceeds, where
from daskcluster.compute.simd.vectors import (
    Vector,
    broadcast,
    fma,
    greater,
    lanes,
    lesser,
)

SEARCH_WORK = 64  # what searching costs, in values touched for each value of a query


class Probe(NamedTuple):
    """One thread's scratch memory."""

    panel: np.ndarray  # (n_features, 16) float64
    factors: np.ndarray  # (n_terms + 1, 16) float32 for screening; the last row is for limits
    notes: np.ndarray  # (4, 16) float64, through which a kernel reads and writes single lanes
    stack: np.ndarray  # the nodes that are still to be visited

    @classmethod
    def of(cls, tree: Tree) -> Probe:
        n_features = tree.rows.shape[1]
        return cls(
            aligned_zeros((n_features, LANES), np.float64),
            aligned_zeros((tree.terms.shape[1] + 1, LANES), np.float32),
            aligned_zeros((4, LANES), np.float64),
            np.empty(MOST_LEVELS + 1, np.int32),
        )


@helper
def just_above(square: float) -> float:
    """Return a radius that takes in rows at exactly this square."""
    return square * (1 + 2.0**-52) + 2.0**-1022


@helper
def descend(tree: Tree, probe: Probe, node: int, depth: int) -> int:
    """Stack a node's children, the nearer on top; return the new depth."""
    left = tree.forks[np.uintp(node), 0]
    right = tree.forks[np.uintp(node), 1]
    feature = np.uintp(tree.forks[np.uintp(node), 2])
    is_left = probe.panel[feature, LANES // 2] <= tree.boxes[np.uintp(left), 1, feature]
    probe.stack[np.uintp(depth)] = right if is_left else left
    probe.stack[np.uintp(depth + 1)] = left if is_left else right
    return depth + 2


@helper
def aim(tree: Tree, probe: Probe, queries: np.ndarray, picks: np.ndarray) -> int:
    """Load up to 16 rows, and stack their leaf and all that surrounds it; return the depth."""
    n_features = queries.shape[1]
    for lane in range(LANES):
        row = np.uintp(picks[min(lane, len(picks) - 1)])
        for feature in range(n_features):
            probe.panel[feature, lane] = queries[row, feature]
    if len(tree.terms):
        fill_factors(probe.panel, tree.origin, tree.scale, probe.factors)
    probe.stack[0] = len(tree.spans) - 1
    depth = 1
    while tree.forks[probe.stack[depth - 1], 0] >= 0:
        depth = descend(tree, probe, probe.stack[depth - 1], depth - 1)
    return depth


@helper
def box_squares(tree: Tree, probe: Probe, node: int) -> Vector:
    """Return lower bounds on the squares to a node's rows."""
    squares = broadcast(0.0)
    if len(probe.panel) >= 32 and 0 < tree.spans[node, 1] - tree.spans[node, 0] < 100:
        return squares  # in so many features a small box costs more than it rules out
    for feature in range(len(probe.panel)):
        values = load(probe.panel, feature, 0)
        low = broadcast(tree.boxes[np.uintp(node), 0, feature])
        high = broadcast(tree.boxes[np.uintp(node), 1, feature])
        gaps = values - lesser(greater(values, low), high)
        squares = squares + gaps * gaps
    return squares


@helper
def row_squares(tree: Tree, probe: Probe, row: int) -> Vector:
    squares = broadcast(0.0)
    for feature in range(len(probe.panel)):
        gaps = load(probe.panel, feature, 0) - broadcast(tree.rows[np.uintp(row), feature])
        squares = squares + gaps * gaps
    return squares


@helper
def next_leaf(tree: Tree, probe: Probe, depth: int, radii: Vector) -> tuple[int, int]:
    """Return the next leaf that some lane reaches, or -1; and the new depth."""
    while depth:
        depth -= 1
        node = probe.stack[np.uintp(depth)]
        if below(box_squares(tree, probe, node), radii):
            if tree.forks[np.uintp(node), 0] < 0:
                return node, depth
            depth = descend(tree, probe, node, depth)
    return -1, 0


@helper
def rows_in_reach(tree: Tree, probe: Probe, leaf: int, radii: Vector) -> int:
    """Return a bit for each row of a leaf that may be within some lane's radius."""
    start = tree.spans[np.uintp(leaf), 0]
    stop = tree.spans[np.uintp(leaf), 1]
    every_row = (1 << (stop - start)) - 1
    if not len(tree.terms):
        return every_row
    limits = fma(radii, broadcast(tree.scale**2 * (1 + 2.0**-22)), broadcast(1e-30))
    last = len(probe.factors) - 1
    store(probe.factors, last, 0, where(exceeds(radii, broadcast(0.0)), limits, broadcast(-np.inf)))
    bits = 0
    for first in range(start, stop, 4):
        near = screen_four(tree.terms, first, stop - 1, probe.factors, lanes(probe.factors, last))
        bits |= near << (first - start)
    return bits & every_row

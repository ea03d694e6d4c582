"""The nearest rows of a tree, and the weight that lies within a radius."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from daskcluster.compute.neighbours.probe import (
    SEARCH_WORK,
    Probe,
    aim,
    just_above,
    next_leaf,
    row_squares,
    rows_in_reach,
)
from daskcluster.compute.neighbours.splitting import split_rows
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, helper
from daskcluster.compute.simd.loads import load, store
from daskcluster.compute.simd.masks import below, exceeds, lowest_bit, where
from daskcluster.compute.simd.vectors import broadcast
from daskcluster.compute.slices import in_slices

_FIRST_LEAVES = 24
_BATCH = 64 * LANES  # slices are whole batches, so tiles and their ties do not follow the threads


class Queries(NamedTuple):
    """The picked rows are looked up. Those that are near in `picks` should be near in space."""

    rows: np.ndarray  # (n_rows, n_features) float64
    picks: np.ndarray  # (n_queries,) int32
    numbers: np.ndarray  # (n_queries,) where each stood in the input

    @classmethod
    def of(cls, tree: Tree, marked: np.ndarray | None = None) -> Queries:
        queries = cls(tree.rows, np.arange(len(tree.rows), dtype=np.int32), tree.numbers)
        return queries if marked is None else queries.only(marked)

    @classmethod
    def among(cls, rows: np.ndarray) -> Queries:
        """Put a copy of any finite rows in a good order."""
        rows = np.array(rows, np.float64, order="C")
        numbers = split_rows(rows, 2 * LANES)[0]
        return cls(rows, np.arange(len(rows), dtype=np.int32), numbers)

    def only(self, marked: np.ndarray) -> Queries:
        return Queries(self.rows, self.picks.compress(marked), self.numbers.compress(marked))

    def in_input_order(self, values: np.ndarray) -> np.ndarray:
        ordered = np.empty_like(values)
        ordered[self.numbers] = values
        return ordered

    def in_batches(self, function: Callable[[np.ndarray, slice], None]) -> None:
        """Call `function(picks, their slice)` on the helping threads."""

        def run(batches: slice) -> None:
            span = slice(batches.start * _BATCH, batches.stop * _BATCH)
            function(self.picks[span], span)

        work = SEARCH_WORK * len(self.picks) * self.rows.shape[1]
        in_slices(run, -(-len(self.picks) // _BATCH), work, n_each=8)


@helper
def _replace_farthest(squares: np.ndarray, found: np.ndarray, square: float, number: int) -> None:
    """Put a neighbour in the place of the farthest, which is the top of a heap."""
    place = np.uintp(0)
    while 2 * np.intp(place) + 1 < len(squares):
        child = np.uintp(2 * np.intp(place) + 1)
        sibling = min(child + np.uintp(1), np.uintp(len(squares) - 1))
        child += np.uintp(squares[sibling] > squares[child])
        if squares[child] <= square:
            break
        squares[place] = squares[child]
        found[place] = found[child]
        place = child
    squares[place] = square
    found[place] = number


@compiled
def _find_nearest(
    tree: Tree,
    probe: Probe,
    queries: np.ndarray,
    picks: np.ndarray,
    squares: np.ndarray,
    found: np.ndarray,
) -> None:
    settles_ties = squares.shape[1] == 1
    notes = probe.notes
    for first in range(0, len(picks), LANES):
        depth = aim(tree, probe, queries, picks[first : first + LANES])
        for i in range(LANES):
            notes[0, i] = just_above(squares[first, 0]) if first + i < len(picks) else 0.0
        while True:
            leaf, depth = next_leaf(tree, probe, depth, load(notes, 0, 0))
            if leaf < 0:
                break
            rows = rows_in_reach(tree, probe, leaf, load(notes, 0, 0))
            while rows:
                row = tree.spans[leaf, 0] + lowest_bit(rows)
                rows &= rows - 1
                measured = row_squares(tree, probe, row)
                nearer = below(measured, load(notes, 0, 0))
                store(notes, 1, 0, measured)
                while nearer:
                    lane = np.uintp(lowest_bit(nearer))
                    nearer &= nearer - 1
                    query = np.uintp(first) + lane
                    number = tree.numbers[np.uintp(row)]
                    if (notes[1, lane], number) < (squares[query, 0], found[query, 0]):
                        _replace_farthest(squares[query], found[query], notes[1, lane], number)
                    farthest = squares[query, 0]
                    notes[0, lane] = just_above(farthest) if settles_ties else farthest


NONE = np.iinfo(np.int32).max  # the number of a neighbour that was not found


def nearest(
    tree: Tree, queries: Queries, n: int = 1, most_square: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Return the squares and the numbers of each query's `n` nearest rows, the farthest first.

    The others are in no order. For n = 1, ties go to the lowest number, and rows beyond
    `most_square` are not sought. If there may be many copies, take a tree `without_repeats`.
    """
    squares = np.full((len(queries.picks), n), most_square)
    found = np.full(squares.shape, NONE, np.int32)

    def fill(picks: np.ndarray, span: slice) -> None:
        _find_nearest(tree, Probe.of(tree), queries.rows, picks, squares[span], found[span])

    queries.in_batches(fill)
    return squares, found


def nth_squares(tree: Tree, queries: Queries, n: int) -> np.ndarray:
    """Return the square of each query's distance to its n-th nearest row, in little memory."""
    out = np.empty(len(queries.picks))

    def fill(picks: np.ndarray, span: slice) -> None:
        step = max(2**18 // n // LANES, 1) * LANES
        for first in range(0, len(picks), step):
            some = queries._replace(picks=picks[first : first + step])
            out[span][first : first + step] = nearest(tree, some, n)[0][:, 0]

    queries.in_batches(fill)
    return out


@compiled
def _add_within(
    tree: Tree,
    probe: Probe,
    weights: np.ndarray,
    queries: np.ndarray,
    picks: np.ndarray,
    square: float,
    enough: float,
    most_leaves: int,
    totals: np.ndarray,
) -> None:
    """A query that is unfinished after `most_leaves` gets -1."""
    nothing = broadcast(0.0)
    for first in range(0, len(picks), LANES):
        n_lanes = min(LANES, len(picks) - first)
        depth = aim(tree, probe, queries, picks[first : first + LANES])
        radii = broadcast(just_above(square))
        sums = nothing
        for _ in range(most_leaves):
            leaf, depth = next_leaf(tree, probe, depth, radii)
            if leaf < 0:
                radii = nothing
                break
            rows = rows_in_reach(tree, probe, leaf, radii)
            while rows:
                row = tree.spans[leaf, 0] + lowest_bit(rows)
                rows &= rows - 1
                weight = broadcast(weights[np.uintp(row)] if len(weights) else 1.0)
                is_far = exceeds(row_squares(tree, probe, row), broadcast(square))
                sums = sums + where(is_far, nothing, weight)
            radii = where(exceeds(broadcast(enough), sums), radii, nothing)
            if not below(nothing, radii):
                break
        store(probe.notes, 0, 0, where(exceeds(radii, nothing), broadcast(-1.0), sums))
        for lane in range(n_lanes):
            totals[first + lane] = probe.notes[0, lane]


def weight_within(
    tree: Tree, weights: np.ndarray | None, queries: Queries, square: float, enough: float
) -> np.ndarray:
    """Return the weight within a squared distance of each query; or any, once it is `enough`.

    weights : in the input's order, or None for ones
    """
    ordered = np.empty(0) if weights is None else weights[tree.numbers]
    totals = np.empty(len(queries.picks))

    def fill(picks: np.ndarray, span: slice) -> None:
        add = partial(_add_within, tree, Probe.of(tree), ordered, queries.rows)
        add(picks, square, enough, _FIRST_LEAVES, totals[span])
        # A tile lasts as long as its slowest lane, so slow rows get tiles of their own.
        slow = np.flatnonzero(totals[span] < 0)
        add(picks[slow], square, enough, len(tree.spans), rest := np.empty(len(slow)))
        totals[span][slow] = rest

    queries.in_batches(fill)
    return totals


def local_dimension(squares: np.ndarray) -> float:
    """Estimate it from distinct rows' rising squares to their nearest, their own 0 first.

    See Levina and Bickel (2004).
    """
    ratios = squares[:, -1:] / squares[:, 1:-1].clip(1e-300)
    return 2 / max(float(np.log(ratios.clip(1, 1e12)).mean()), 1e-6) if ratios.size else 1.0

"""The tree's searches against all pairs, on rows that strain its bounds and its screen."""

import dask
import numpy as np
import pytest
from helpers import AWKWARD, overlapping
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from daskcluster.compute.neighbours.linking import linked_sets
from daskcluster.compute.neighbours.nearest import NONE, Queries, nearest, weight_within
from daskcluster.compute.neighbours.spanning import spanning_edges
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.engine.scheduler import idle_threads_helping

KINDS = AWKWARD | {
    "plain": lambda rows, rng: rows,
    "lattice": lambda rows, rng: rows.round(),
    "copies": lambda rows, rng: rows[rng.integers(9, size=len(rows))],
    "one-hot": lambda rows, rng: (rows == rows.max(axis=1, keepdims=True)) * 1.0,
}


def all_squares(rows, others):
    return sum((rows[:, i, None] - others[:, i]) ** 2 for i in range(rows.shape[1]))


@pytest.mark.parametrize("n_features", [1, 3, 9, 131])
@pytest.mark.parametrize("kind", KINDS)
def test_searches_equal_all_pairs(kind, n_features):
    rng = np.random.default_rng(0)
    rows = KINDS[kind](overlapping(333, n_features, 4), rng)
    squares = all_squares(rows, rows)
    tree = Tree.of(rows)
    queries = Queries.of(tree)

    found, numbers = map(queries.in_input_order, nearest(tree, queries, 7))
    assert_array_equal(np.sort(found), np.sort(squares)[:, :7])
    assert_array_equal(found, np.take_along_axis(squares, numbers, axis=1))

    radius = (
        np.sort(squares)[:, 3].min() if kind == "copies" else np.sort(squares[:, :40], None)[200]
    )
    weights = rng.integers(3, size=len(rows)) * 1.0
    totals = weight_within(tree, weights, queries, radius, np.inf)
    assert_array_equal(queries.in_input_order(totals), (squares <= radius) @ weights)

    sets = queries.in_input_order(linked_sets(tree, radius)[0])
    expected = connected_components(squares <= radius)[1]
    assert_array_equal(sets[:, None] == sets, expected[:, None] == expected)

    new = Queries.among(rows[200:])
    old = Tree.of(rows[:200]).without_repeats()
    firsts = new.in_input_order(nearest(old, new, 1, radius)[1][:, 0])
    between = squares[200:, :200]
    assert_array_equal(
        firsts, np.where(between.min(axis=1) <= radius, between.argmin(axis=1), NONE)
    )

    for n in (1, 5):
        cores = np.sort(squares)[:, n - 1]
        reaches = squareform(np.maximum(squares, np.maximum.outer(cores, cores)), checks=False)
        assert_allclose(spanning_edges(tree, n).heights ** 2, linkage(reaches)[:, 2], rtol=1e-14)


def test_tied_edges_do_not_follow_the_threads():
    rows = np.random.default_rng(0).integers(150, size=(40_000, 2)) * 1.0
    trees = []
    for n_threads in (1, 3):
        with dask.config.set(num_workers=n_threads), idle_threads_helping():
            tree = Tree.of(rows)
            trees.append([tree.numbers, *spanning_edges(tree), linked_sets(tree, 1.0)[0]])
    for one, other in zip(*trees, strict=True):
        assert_array_equal(one, other)

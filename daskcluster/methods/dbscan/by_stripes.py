"""Exact DBSCAN where halos would cover everything: each stripe of rows meets every block."""

from functools import partial

import numpy as np

from daskcluster.base.fitting import renumber
from daskcluster.compute.block import Block, in_row_order
from daskcluster.compute.neighbours.linking import linked_sets
from daskcluster.compute.neighbours.nearest import NONE, Queries, nearest, weight_within
from daskcluster.compute.neighbours.sets import number_sets, singletons, unite_pairs
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.ties import largest_first
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.journal import once
from daskcluster.methods.dbscan.by_boxes import Found
from daskcluster.methods.dbscan.solver import Density

STATE_BYTES = 40  # for each row of the input, in one process
_Links = tuple[np.ndarray, np.ndarray, np.ndarray]  # parents; squares and numbers of nearest cores


def _rows_between(block: Block, start: int, stop: int) -> list[tuple]:
    numbers = block.row_numbers(np.arange(len(block.rows)))
    is_inside = (start <= numbers) & (numbers < stop)
    return [(block.start, numbers[is_inside].astype(np.int32), block.rows[is_inside])]


def _stripe(dataset: Dataset, start: int, stop: int) -> Queries:
    parts = dataset.reduce("gather-rows", _rows_between, start, stop, combine=list.__add__)
    numbers, rows = in_row_order(parts)
    queries = Queries.among(rows)
    return queries._replace(numbers=numbers[queries.numbers])


def _count(block: Block, stripe: Queries, density: Density) -> np.ndarray:
    totals = weight_within(Tree.of(block.rows), block.weights, stripe, *density)
    weightless = block.row_numbers(np.flatnonzero(block.full_weights() == 0))
    return np.where(np.isin(stripe.numbers, weightless), -np.inf, totals)


def _link(block: Block, stripe: Queries, is_core: np.ndarray, square: float) -> _Links:
    numbers = block.row_numbers(np.arange(len(block.rows))).astype(np.int32)
    cores = block.rows[is_core[numbers]]
    numbers = numbers[is_core[numbers]]
    is_dense = is_core[stripe.numbers]
    tree = Tree.of(cores)
    squares, found = nearest(
        tree._replace(numbers=numbers[tree.numbers]), stripe.only(~is_dense), 1, square
    )
    parents = singletons(len(is_core))
    if is_dense.any() and block.start <= stripe.numbers.max():  # later blocks meet it in their turn
        tree = Tree.of(np.vstack([cores, stripe.rows[is_dense]]))
        members = np.append(numbers, stripe.numbers[is_dense])[tree.numbers]
        sets, n_sets = linked_sets(tree, square)
        leaders = np.empty(n_sets, np.int32)
        leaders[sets] = members
        unite_pairs(parents, members, leaders[sets])
    return parents, squares[:, 0], found[:, 0]


def _merge(left: _Links, right: _Links) -> _Links:
    parents = left[0].copy()
    unite_pairs(parents, singletons(len(parents)), right[0].copy())
    is_nearer = (right[1] < left[1]) | ((right[1] == left[1]) & (right[2] < left[2]))
    return parents, np.minimum(left[1], right[1]), np.where(is_nearer, right[2], left[2])


def solve_stripes(dataset: Dataset, n_rows: int, length: int, density: Density) -> Found:
    """Take four passes for each stripe of this length."""
    is_core = np.zeros(n_rows, bool)
    anchors = singletons(n_rows)  # a row's nearest core row, if it has one
    parents = singletons(n_rows)

    def find_cores(start: int) -> np.ndarray:
        stripe = _stripe(dataset, start, start + length)
        totals = dataset.reduce("count-neighbours", _count, stripe, density)
        return stripe.numbers[totals >= density.enough]

    def link(start: int) -> tuple[np.ndarray, ...]:
        stripe = _stripe(dataset, start, start + length)
        own, _, found = dataset.reduce(
            "link-cores",
            _link,
            *(stripe, is_core, density.square),
            combine=_merge,
            result_bytes=4 * n_rows,
        )
        joined = np.flatnonzero(own != singletons(n_rows)).astype(np.int32)
        borders = stripe.numbers[~is_core[stripe.numbers]][found != NONE]
        return joined, own[joined], borders, found[found != NONE]

    for start in range(0, n_rows, length):
        is_core[once(f"cores-{start}", partial(find_cores, start))] = True
    for start in range(0, n_rows, length):
        joined, others, borders, found = once(f"links-{start}", partial(link, start))
        unite_pairs(parents, joined.copy(), others.copy())
        anchors[borders] = found
    number_sets(parents)
    core_labels = np.full(n_rows, -1, np.int32)
    core_labels[is_core] = np.unique(parents[is_core], return_inverse=True)[1]
    sizes = np.bincount(core_labels[anchors] + 1, minlength=1)[1:]
    order = largest_first(sizes)
    core_labels = renumber(core_labels, order)
    return Found(core_labels[anchors], core_labels, sizes[order], int(is_core.sum()))

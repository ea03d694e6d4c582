"""Choose eps from the data: where a number of sizeable clusters lasts longest."""

from functools import partial

import numpy as np

from daskcluster.base.preparing import Prepared
from daskcluster.compute.block import Block
from daskcluster.compute.draws import Purpose, Shortlist, draw_rows, stream
from daskcluster.compute.hierarchy import height_of_copies
from daskcluster.compute.neighbours.nearest import Queries, local_dimension, nearest
from daskcluster.compute.neighbours.sets import number_sets, singletons, unite_pairs
from daskcluster.compute.neighbours.spanning import Edges, spanning_edges
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.engine.journal import once

_STEPS = 100
_BULK = 0.97  # a share of the edges. One cluster lasts for ever, so it counts only that far.


def _draw_with_weights(block: Block, limit: int, key: int) -> Shortlist:
    drawn = draw_rows(block, None if block.weights is None else block.weights > 0, limit, key)
    weights = block.restore(block.full_weights(), 0.0)[drawn.numbers - block.start]
    return drawn._replace(rows=np.column_stack([drawn.rows, weights]))


def draw_survey(prepared: Prepared) -> Block:
    """Return a uniform sample with its weights, as large as a quick search allows."""
    n_features = prepared.n_features
    limit = 2**16 if n_features <= 4 else 2**14 if n_features <= 32 else 2**12
    key = stream(prepared.seed, Purpose.SAMPLE)
    draw = partial(_draw_with_weights, limit=limit, key=key)
    gather = partial(prepared.dataset.reduce, "draw-sample", draw, combine=Shortlist.merge)
    drawn = once("survey", gather)
    table = drawn.rows[np.argsort(drawn.numbers)]
    return Block(np.ascontiguousarray(table[:, :-1]), table[:, -1])


def _plateau(edges: Edges, least_size: float) -> float:
    """Score each count of clusters by how long it lasts, and by how many rows it covers."""
    positive = edges.heights[edges.heights > 0]
    is_repetitive = len(positive) < len(edges.heights) / 2
    lowest = height_of_copies(edges.heights) if is_repetitive else np.quantile(positive, 0.02)
    # Neither near-copies nor a far stray may stretch the steps.
    highest = min(positive[-1], 100 * np.quantile(positive, _BULK, method="lower"))
    steps = np.geomspace(max(lowest, np.median(positive) / 100), highest, _STEPS)
    parents = singletons(len(edges.heights) + 1)
    counts = np.zeros(_STEPS, int)
    coverage = np.zeros(_STEPS)
    stops = edges.heights.searchsorted(steps * (1 + 1e-10), "right")
    for step, span in enumerate(map(slice, [0, *stops[:-1]], stops, strict=True)):
        unite_pairs(parents, edges.lefts[span], edges.rights[span])
        number_sets(sets := parents.copy())
        sizes = np.bincount(sets)
        counts[step] = np.count_nonzero(sizes >= least_size)
        coverage[step] = sizes[sizes >= least_size].sum() / len(sets)
    is_counted = (counts > 1) | (steps <= np.quantile(positive, _BULK))
    # Even rows break into pieces just before they all join, but no count of those lasts.
    is_counted &= np.diff(counts, prepend=-1) == 0
    scores = np.bincount(counts, is_counted * counts**1.5 * coverage**4)
    best = scores.argmax() if scores.any() else counts[-1]
    return float(steps[np.where(counts == best, coverage, -1).argmax()])


def _shrinking(tree: Tree, share: float) -> float:
    """Return how much nearer neighbours are among all rows than among this share of them."""
    squares = np.sort(nearest(tree, Queries.of(tree), 6)[0], axis=1)
    is_single = (squares[:, 1] > 0) & (squares[:, -1] < np.inf)
    if share >= 1 or not is_single.any():
        return 1.0
    # Values that repeat get no nearer.
    return share ** (is_single.mean() / max(local_dimension(squares[is_single]), 1.0))


def choose_length(survey: Block, total_weight: float, min_samples: int) -> float:
    """Return eps as the length of a straight line."""
    weights = survey.full_weights()
    size = min(max(weights.sum(), len(weights)), max(len(weights), 2**14))
    copies = np.diff(np.round(np.cumsum(weights) * (size / weights.sum())), prepend=0)
    tree = Tree.of(np.repeat(survey.rows, copies.astype(np.intp), axis=0))
    n_rows = len(tree.rows)
    edges = spanning_edges(tree, min_samples)
    if not edges.heights.any():
        return 0.0
    length = _plateau(edges, max(n_rows**0.5, min(min_samples, n_rows)))
    # A little more, so that rounding cannot drop a pair at just this length.
    return length * _shrinking(tree, n_rows / total_weight) * (1 + 1e-9)

"""A k-d tree whose nodes are runs of reordered rows."""

import math
from typing import NamedTuple

import numpy as np

from daskcluster.compute.neighbours.screening import fill_terms, n_terms
from daskcluster.compute.neighbours.splitting import MOST_LEVELS, split_rows
from daskcluster.compute.simd.jit import compiled, helper
from daskcluster.compute.slices import in_slices

SCREENED_FEATURES = 6  # from so many, a first look in float32 pays
_ROW_BYTES = 48  # beside the features: numbers, nodes, and lists while building


class Tree(NamedTuple):
    """Leaves are the first nodes, in the rows' order; children come before their parents."""

    rows: np.ndarray  # (n_rows, n_features) float64
    numbers: np.ndarray  # (n_rows,) int32: where each stood in the input
    spans: np.ndarray  # (n_nodes, 2) int32: a node's first row, and the one after its last
    forks: np.ndarray  # (n_nodes, 3) int32: its two children and the feature cut; -1 for a leaf
    boxes: np.ndarray  # (n_nodes, 2, n_features): its least and greatest values
    terms: np.ndarray  # for screening (rows - origin) * scale; empty with few features
    origin: np.ndarray
    scale: float

    @classmethod
    def of(cls, rows: np.ndarray) -> Tree:
        """Index a copy of finite rows."""
        rows = np.array(rows, np.float64, order="C")
        n_features = rows.shape[1]
        # With many features a box rules out little, so leaves are larger.
        leaf_rows = 24 if n_features < SCREENED_FEATURES else 32 if n_features < 16 else 63
        numbers, edges, levels, features = split_rows(rows, leaf_rows)
        spans = np.empty((2 * len(edges) - 3, 2), np.int32)
        forks = np.full((len(spans), 3), -1, np.int32)
        _join_leaves(edges, levels, features, spans, forks, np.empty((2, MOST_LEVELS), np.intp))
        return cls._fitted(rows, numbers, spans, forks)

    @classmethod
    def _fitted(
        cls, rows: np.ndarray, numbers: np.ndarray, spans: np.ndarray, forks: np.ndarray
    ) -> Tree:
        boxes = np.empty((len(spans), 2, rows.shape[1]))
        n_leaves = (len(spans) + 1) // 2
        in_slices(lambda at: _fit_leaves(rows, spans[at], boxes[at]), n_leaves, rows.size)
        _fit_forks(forks, boxes)
        origin = np.zeros(rows.shape[1])
        scale = 1.0
        n_screened = len(rows) * (len(origin) >= SCREENED_FEATURES)
        terms = np.empty((n_screened, n_terms(len(origin))), np.float32)
        if n_screened:
            some = rows[:: len(rows) // 64 + 1]
            origin = np.median(some, axis=0)
            spread = np.median(np.abs(some - origin).max(axis=1))
            scale = 2.0 ** -min(max(math.frexp(spread)[1], -500), 500)
            in_slices(
                lambda at: fill_terms(rows[at], origin, scale, terms[at]), len(rows), rows.size
            )
        return cls(rows, numbers, spans, forks, boxes, terms, origin, scale)

    def keeping(self, kept: np.ndarray) -> Tree:
        """Return the tree of the marked rows, sooner than it could be built."""
        picks = np.flatnonzero(kept)
        if len(picks) == len(kept):
            return self
        places = np.zeros(len(kept) + 1, np.int32)
        np.cumsum(kept, out=places[1:])
        rows = self.rows.take(picks, axis=0)
        return self._fitted(rows, self.numbers.take(picks), places.take(self.spans), self.forks)

    def repeats(self) -> np.ndarray:
        """Mark the rows that equal the one before. All but a few copies of a row lie together."""
        marks = np.zeros(len(self.rows), bool)
        _mark_repeats(self.rows, marks)
        return marks

    def without_repeats(self) -> Tree:
        """Keep one row of each run of copies, under their lowest number."""
        is_first = ~self.repeats()
        if is_first.all():
            return self
        numbers = np.minimum.reduceat(self.numbers, np.flatnonzero(is_first))
        return self.keeping(is_first)._replace(numbers=numbers)


def tree_bytes(n_rows: float, n_features: int) -> float:
    return n_rows * (_ROW_BYTES + 14 * n_features)


@compiled
def _join_leaves(
    edges: np.ndarray,
    levels: np.ndarray,
    features: np.ndarray,
    spans: np.ndarray,
    forks: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Undo the deepest cuts first. The stack has nodes that wait for their right siblings."""
    n_nodes = len(edges) - 1
    depth = 0
    waiting = stack[0]
    last_leaves = stack[1]
    for leaf in range(len(edges) - 1):
        spans[leaf, 0] = edges[leaf]
        spans[leaf, 1] = edges[leaf + 1]
        node = leaf
        while depth and levels[last_leaves[depth - 1] + 1] > levels[leaf + 1]:
            depth -= 1
            forks[n_nodes, 0] = waiting[depth]
            forks[n_nodes, 1] = node
            forks[n_nodes, 2] = features[last_leaves[depth] + 1]
            spans[n_nodes, 0] = spans[waiting[depth], 0]
            spans[n_nodes, 1] = edges[leaf + 1]
            node = n_nodes
            n_nodes += 1
        waiting[depth] = node
        last_leaves[depth] = leaf
        depth += 1


@compiled
def _fit_leaves(rows: np.ndarray, spans: np.ndarray, boxes: np.ndarray) -> None:
    for leaf in range(len(spans)):
        for feature in range(rows.shape[1]):
            low = np.inf
            high = -np.inf
            for row in range(spans[leaf, 0], spans[leaf, 1]):
                low = min(low, rows[np.uintp(row), feature])
                high = max(high, rows[np.uintp(row), feature])
            boxes[leaf, 0, feature] = low
            boxes[leaf, 1, feature] = high


@helper
def fit_fork(forks: np.ndarray, boxes: np.ndarray, node: int) -> None:
    left = boxes[forks[node, 0]]
    right = boxes[forks[node, 1]]
    for feature in range(boxes.shape[2]):
        boxes[node, 0, feature] = min(left[0, feature], right[0, feature])
        boxes[node, 1, feature] = max(left[1, feature], right[1, feature])


@compiled
def _fit_forks(forks: np.ndarray, boxes: np.ndarray) -> None:
    for node in range((len(forks) + 1) // 2, len(forks)):
        fit_fork(forks, boxes, node)


@compiled
def _mark_repeats(rows: np.ndarray, marks: np.ndarray) -> None:
    for row in range(1, len(rows)):
        feature = 0
        while feature < rows.shape[1] and rows[row, feature] == rows[row - 1, feature]:
            feature += 1
        marks[row] = feature == rows.shape[1]

"""Rows of small groups that lie far from the rest, which a uniform sample would miss."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.draws import Shortlist, draw_rows
from daskcluster.compute.neighbours.nearest import Queries, nearest, nth_squares
from daskcluster.compute.neighbours.tree import Tree

_REFERENCE_ROWS = 256
_RANK = 5  # of the neighbour that measures distance, so that a stray reference row hides nothing
_FAR = 2.0**2  # a ratio of squares
_ROWS_EACH = 32
_CANDIDATES = 4096


def _spacings(tree: Tree, rank: int) -> np.ndarray:
    queries = Queries.of(tree)
    return queries.in_input_order(nth_squares(tree, queries, rank))


class Surroundings(NamedTuple):
    """Where most rows lie: a few of them, each with the square of its spacing."""

    tree: Tree
    spacings: np.ndarray

    @classmethod
    def of(cls, pilot: np.ndarray) -> Surroundings:
        tree = Tree.of(pilot[:_REFERENCE_ROWS])
        return cls(tree, _spacings(tree, _RANK + 1))

    def _measure(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's square to a near reference row, and that row's number."""
        queries = Queries.among(rows)
        squares, anchors = nearest(self.tree, queries, min(_RANK, len(self.spacings)))
        return queries.in_input_order(squares[:, 0]), queries.in_input_order(anchors[:, 0])

    def draw_far(self, block: Block, key: int) -> Shortlist:
        squares, anchors = self._measure(block.rows)
        return draw_rows(block, squares > _FAR * self.spacings[anchors], _CANDIDATES, key)

    def grouped(self, far: Shortlist, limit: int) -> Shortlist:
        """Keep the far rows that have company, and of those a few from each direction."""
        squares, anchors = self._measure(far.rows)
        picks = np.flatnonzero(_FAR * _spacings(Tree.of(far.rows), _RANK) < squares)
        picks = picks[np.argsort(anchors[picks], kind="stable")]
        turns = np.arange(len(picks)) - anchors[picks].searchsorted(anchors[picks])
        picks = picks[np.argsort(turns, kind="stable")][: min(limit, (turns < _ROWS_EACH).sum())]
        return Shortlist(limit, *(field[picks] for field in far[1:]))

"""Rows of small groups that lie far from the rest, which a uniform sample would miss."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.draws import Shortlist, draw_rows
from daskcluster.compute.neighbours.linking import linked_sets
from daskcluster.compute.neighbours.nearest import Queries, nth_squares, weight_within
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.rows import strips

_REFERENCE_ROWS = 256
_COMPANY = 5  # rows that make a group; fewer reference rows hide nothing
_CANDIDATES = 4096
_ROWS_EACH = 32
_STRIP_VALUES = 2**18
_REMOTEST = 1e6  # times the reach


class Surroundings(NamedTuple):
    """Where most rows lie. A row is far if few of these are within the square `reach` of it."""

    tree: Tree
    reach: float

    @classmethod
    def of(cls, pilot: np.ndarray) -> Surroundings:
        tree = Tree.of(pilot[:_REFERENCE_ROWS])
        spacings = nth_squares(tree, Queries.of(tree), min(_COMPANY + 1, len(tree.rows)))
        return cls(tree, 4 * float(np.quantile(spacings, 0.9)))

    def _remoteness(self, rows: np.ndarray) -> np.ndarray:
        queries = Queries.among(rows)
        squares = queries.in_input_order(nth_squares(self.tree, queries, _COMPANY))
        if not self.reach:
            return _REMOTEST * (squares > 0)
        return squares.clip(max=_REMOTEST * self.reach) / self.reach

    def draw_far(self, block: Block, key: int) -> Shortlist:
        chances = np.zeros(len(block.rows))
        for span in strips(block.rows, _STRIP_VALUES):
            rows = np.array(block.rows[span], np.float64)
            places = np.arange(len(rows), dtype=np.int32)  # so small a tree needs no good order
            queries = Queries(rows, places, places)
            is_far = weight_within(self.tree, None, queries, self.reach, float(_COMPANY)) < _COMPANY
            if is_far.any():
                chances[span][is_far] = self._remoteness(rows[is_far]) ** 2
        return draw_rows(block, chances, _CANDIDATES, key)

    def grouped(self, far: Shortlist, limit: int) -> Shortlist:
        """Keep a few rows of each linked set that is well clear, unlike the tail of a cluster."""
        tree = Tree.of(far.rows)
        sets, n_sets = linked_sets(tree, self.reach)
        sets = Queries.of(tree).in_input_order(sets)
        clearances = np.full(n_sets, np.inf)
        np.minimum.at(clearances, sets, self._remoteness(far.rows))
        is_group = (np.bincount(sets, minlength=n_sets) >= _COMPANY) & (clearances > 1.25)
        picks = np.flatnonzero(is_group[sets])
        picks = picks[np.argsort(sets[picks], kind="stable")]
        turns = np.arange(len(picks)) - sets[picks].searchsorted(sets[picks])
        picks = picks[np.argsort(turns, kind="stable")][: min(limit, (turns < _ROWS_EACH).sum())]
        return Shortlist(limit, *(field[picks] for field in far[1:]))

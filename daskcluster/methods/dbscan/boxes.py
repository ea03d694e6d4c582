"""Cut space into boxes, each with a halo of the rows around it."""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.stored_types import stored_as

_MOST_COPIES = 3.0  # of a row, on average
_LEAST_SAMPLED = 8  # rows in a box, for its size to be known


class Piece(NamedTuple):
    rows: np.ndarray
    start: int
    places: np.ndarray  # the rows' numbers, counted from `start`
    weights: np.ndarray | None


def _sides(values: np.ndarray, cut: Any, halo: float) -> tuple[np.ndarray, np.ndarray]:
    gaps = np.subtract(values, cut, dtype=np.float64)
    return gaps <= halo, gaps >= -halo


def _best_cut(rows: np.ndarray, halo: float) -> tuple[int, float]:
    """Return the median whose fuller side, with its halo, is least."""
    medians = np.median(rows, axis=0)
    loads = np.maximum(*(side.sum(axis=0) for side in _sides(rows, medians, halo)))
    return int(loads.argmin()), float(medians[loads.argmin()])


@stored_as("Boxes")
class Boxes(NamedTuple):
    """A full binary tree of cuts. Node i has children 2i + 1 and 2i + 2; the leaves are boxes."""

    features: np.ndarray
    cuts: np.ndarray  # a box owns the rows above its lower cuts and up to its upper ones
    halo: float

    @classmethod
    def around(cls, sample: np.ndarray, eps: float, wanted: float, most: float) -> Boxes | None:
        """Halve boxes until each has about a `wanted` share of the rows; fail if over `most`."""
        # Within eps of a box, rows have all their neighbours, and so are known to be core or not.
        halo = 2 * eps * (1 + 1e-9)
        nodes: list[tuple[int, float]] = []
        parts = [sample]
        while max(map(len, parts)) > wanted * len(sample):
            if min(map(len, parts)) == 0 or len(parts) * _LEAST_SAMPLED > len(sample):
                break
            cuts = [_best_cut(part, halo) for part in parts]
            halves = [
                part[side]
                for part, (feature, cut) in zip(parts, cuts, strict=True)
                for side in _sides(part[:, feature], cut, halo)
            ]
            if sum(map(len, halves)) > _MOST_COPIES * len(sample):
                break
            nodes += cuts
            parts = halves
        if not nodes or max(map(len, parts)) > most * len(sample):
            return None
        features, values = map(np.array, zip(*nodes, strict=True))
        return cls(features, values, halo)

    @property
    def keys(self) -> range:
        return range(len(self.cuts), 2 * len(self.cuts) + 1)

    def cut(self, block: Block) -> dict[int, Piece]:
        places = block.row_numbers(np.arange(len(block.rows))) - block.start
        members = {0: np.arange(len(block.rows), dtype=np.int32)}
        for node, (feature, cut) in enumerate(zip(self.features, self.cuts, strict=True)):
            picks = members.pop(node)
            sides = _sides(block.rows[picks, feature], cut, self.halo)
            members[2 * node + 1], members[2 * node + 2] = map(picks.compress, sides)
        return {
            key: Piece(
                block.rows.take(picks, axis=0),
                block.start,
                places.take(picks).astype(np.int32),
                None if block.weights is None else block.weights.take(picks),
            )
            for key, picks in members.items()
            if len(picks)
        }

    def place(self, key: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows that a box owns, and those within eps of its faces on either side."""
        excess = np.full(len(rows), -np.inf)
        is_own = np.ones(len(rows), bool)
        while key:
            key, is_upper = divmod(key - 1, 2)
            gaps = rows[:, self.features[key]] - np.float64(self.cuts[key])
            is_own &= gaps > 0 if is_upper else gaps <= 0
            np.maximum(excess, -gaps if is_upper else gaps, out=excess)
        return is_own, np.abs(excess) <= self.halo / 2

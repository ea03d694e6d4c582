"""Keep the few rows of each cluster that rank lowest."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.simd.jit import compiled, frozen


class Leaders(NamedTuple):
    """Both fields are (k, n): ranks rising, with inf and -1 where a cluster has too few rows."""

    ranks: np.ndarray
    numbers: np.ndarray

    def merge(self, other: Leaders) -> Leaders:
        ranks = np.hstack([self.ranks, other.ranks])
        numbers = np.hstack([self.numbers, other.numbers])
        order = np.lexsort((numbers, ranks))[:, : self.ranks.shape[1]]
        return Leaders(*(np.take_along_axis(field, order, axis=1) for field in (ranks, numbers)))


@compiled
def _insert(labels: np.ndarray, ranks: np.ndarray, start: int, leaders: Leaders) -> None:
    for row, label in enumerate(labels):
        place = leaders.ranks.shape[1] - 1
        if label >= 0 and ranks[row] < leaders.ranks[label, place]:
            while place > 0 and ranks[row] < leaders.ranks[label, place - 1]:
                leaders.ranks[label, place] = leaders.ranks[label, place - 1]
                leaders.numbers[label, place] = leaders.numbers[label, place - 1]
                place -= 1
            leaders.ranks[label, place] = ranks[row]
            leaders.numbers[label, place] = start + row


def find_leaders(
    labels: np.ndarray, ranks: np.ndarray, start: int, shape: tuple[int, int]
) -> Leaders:
    """`start` is the first row's number. Ties go to the earlier row."""
    leaders = Leaders(np.full(shape, np.inf), np.full(shape, -1))
    _insert(frozen(labels.astype(np.int32)), frozen(ranks), start, leaders)
    return leaders

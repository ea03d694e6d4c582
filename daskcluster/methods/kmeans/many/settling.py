"""Give every row its exactly nearest centre, in the one pass whose cost grows with k."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from daskcluster.base.preparing import Prepared
from daskcluster.compute.block import Block, add, in_row_order
from daskcluster.compute.cpu.search import CenterSearch
from daskcluster.compute.cpu.shifts import rounding_squares
from daskcluster.compute.distances import Scatter, assigned_squares
from daskcluster.compute.draws import Shortlist
from daskcluster.compute.shadows import ShadowSearch, quickest_search
from daskcluster.engine.progress import logger
from daskcluster.methods.kmeans.lloyd import Partition, centers_of, distinct_rows
from daskcluster.methods.kmeans.many.splitting import Draft, labels_of

_FAR_ROWS = 256  # noted in a pass, as new starts for empty clusters
Labeller = Callable[[Block, np.ndarray], tuple[np.ndarray, np.ndarray]]  # new labels and squares


class _Findings(NamedTuple):
    scatter: Scatter
    farthest: Shortlist
    labels: list[tuple[int, np.ndarray]]

    def merge(self, other: _Findings) -> _Findings:
        scatter = add(self.scatter, other.scatter)
        return _Findings(scatter, self.farthest.merge(other.farthest), self.labels + other.labels)


def _among_all(
    search: CenterSearch | ShadowSearch, block: Block, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    labels, squares = search.nearest(block.rows, 1, hints=labels[:, None])
    return labels[:, 0], squares[:, 0]


def _among_new(
    centers: np.ndarray, new: np.ndarray, block: Block, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Only centres that had no rows have moved, so only they can take any."""
    squares = assigned_squares(block.rows, labels, centers)
    places, rivals = (field[:, 0] for field in CenterSearch(centers[new]).nearest(block.rows))
    taken = (rivals < squares) | ((rivals == squares) & (new[places] < labels))
    return np.where(taken, new[places], labels), np.minimum(squares, rivals)


def _inspect(
    block: Block, label: Labeller, numbers: np.ndarray, labels: np.ndarray, floors: np.ndarray
) -> _Findings:
    labels, squares = label(block, labels_of(block, numbers, labels))
    squares[squares <= floors[labels]] = 0
    weights = block.full_weights()
    scatter = Scatter.of_costs(squares, weights, labels, len(floors), p=2.0)
    farthest = Shortlist.of(block, np.where(weights * squares > 0, -squares, np.inf), _FAR_ROWS)
    return _Findings(scatter, farthest, [(block.start, labels)])


def settle(prepared: Prepared, draft: Draft) -> tuple[Partition, np.ndarray]:
    """Return the clusters of a draft of all rows, and those rows' labels."""
    logger.info("labelling every row")
    frame = prepared.frame
    centers = centers_of(draft.means, frame)
    labels = draft.labels
    label = partial(_among_all, quickest_search(centers, frame, prepared.pilot))
    while True:
        floors = rounding_squares(centers, frame)
        found = prepared.dataset.reduce(
            "label-rows", _inspect, label, draft.numbers, labels, floors, combine=_Findings.merge
        )
        (labels,) = in_row_order(found.labels)
        empty = np.flatnonzero(found.scatter.weights == 0).astype(np.int32)
        starts = distinct_rows(found.farthest.rows)[: len(empty)]
        if len(starts) == 0:
            scatter = found.scatter
            return Partition(centers, draft.means, scatter, scatter, draft.means, 2.0), labels
        empty = empty[: len(starts)]
        centers[empty] = draft.means[empty] = starts
        # A centre that had only rows of no weight leaves those to look among all again.
        label = (
            partial(_among_all, quickest_search(centers, frame, prepared.pilot))
            if found.scatter.sizes[empty].any()
            else partial(_among_new, centers, empty)
        )

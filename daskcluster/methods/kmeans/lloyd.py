"""Lloyd's iteration for any number of runs at once, all sharing each pass over the rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block, Rows, in_row_order
from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.cpu.shifts import rounding_squares, squared_shifts
from daskcluster.compute.cpu.totals import Totals
from daskcluster.compute.distances import Scatter
from daskcluster.compute.draws import Shortlist, merge_each
from daskcluster.compute.rows import sort_keys
from daskcluster.compute.stored_types import stored_as
from daskcluster.methods.kmeans.minimisers import Starts, minimise

DESCENT = 0  # the key of the run that `descend` makes
TRACED_VALUES = 2**14  # larger centres keep no history


@stored_as("Stop")
class Stop(NamedTuple):
    """A run has converged once a step is within either tolerance."""

    max_iter: int
    shift: float = 0.0  # the sum of the centres' squared shifts
    gain: float = 0.0  # their costs weighted by cluster; for p = 2, what the step takes off the SSE


@stored_as("Partition")
class Partition(NamedTuple):
    """The clusters that some centres make of the rows."""

    centers: np.ndarray
    means: np.ndarray
    scatter: Scatter  # Euclidean, around the centres
    own_scatter: Scatter  # in the metric, around the centres unless other points were asked for
    middles: np.ndarray  # those other points; or else the means if p is 2, and the centres if not
    p: float

    @property
    def inertia(self) -> float:
        return float(np.sort(self.own_scatter.costs).sum())  # however the clusters are numbered


@dataclass(eq=False)
class Run:
    """One start, and where iteration has taken it. `key` names it in the blocks' caches."""

    centers: np.ndarray
    stop: Stop
    key: Hashable = 0
    n_iter: int = 0
    converged: bool = False
    history: list[np.ndarray] = field(default_factory=list)  # the centres before each step
    rounds: list[Partition] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return self.converged or self.n_iter >= self.stop.max_iter

    def step_to(self, centers: np.ndarray, weights: np.ndarray, frame: ReferenceFrame) -> None:
        shifts = squared_shifts(self.centers, centers, frame)
        p = frame.metric.p
        costs = (
            shifts if p == 2 else (np.abs(centers - self.centers) ** p).sum(axis=1) * (shifts > 0)
        )
        small = shifts.sum() <= self.stop.shift or costs @ weights <= self.stop.gain
        if centers.size <= TRACED_VALUES:
            self.history.append(self.centers)
        self.centers = centers
        self.n_iter += 1
        self.converged = bool(small and not shifts[weights == 0].any())  # a reseeded one goes on


class Restart(NamedTuple):
    run: Run
    partition: Partition  # under the run's final centres
    labels: np.ndarray | None = None  # of every row of the input, if the run has them


def _starts(runs: Sequence[Run]) -> Starts:
    return [(run.key, run.centers) for run in runs]


def _total_clusters(block: Block, frame: ReferenceFrame, starts: Starts) -> list[Totals]:
    totals = []
    for key, centers in starts:
        with block.assigned(centers, frame, key) as assigner:
            totals.append(assigner.totals())
    return totals


def _measure_clusters(
    block: Block, frame: ReferenceFrame, starts: Starts, around: Sequence[np.ndarray | None]
) -> list[tuple[Totals, Scatter, Scatter]]:
    measures = []
    p = frame.metric.p
    for (key, centers), points in zip(starts, around, strict=True):
        with block.assigned(centers, frame, key) as assigner:
            own = spread = assigner.scatter(centers)
            if p != 2 or points is not None:
                own = assigner.scatter(centers if points is None else points, p)
            measures.append((assigner.totals(), spread, own))
    return measures


def _find_farthest(
    block: Block, frame: ReferenceFrame, starts: Starts, limit: int
) -> list[Shortlist]:
    shortlists = []
    for key, centers in starts:
        labels, squares = block.nearest_and_squares(centers, frame, key)
        apart = (squares > rounding_squares(centers, frame)[labels]) & (block.full_weights() > 0)
        shortlists.append(Shortlist.of(block, np.where(apart, -squares, np.inf), limit))
    return shortlists


def distinct_rows(rows: np.ndarray) -> np.ndarray:
    """Keep the first of each kind, in their order."""
    return rows[np.sort(np.unique(sort_keys(rows), return_index=True)[1])]


def _reseed(
    rows: Rows, frame: ReferenceFrame, short: Sequence[tuple[Run, np.ndarray, np.ndarray]]
) -> None:
    """Put each empty cluster's new centre on one of the rows farthest from their own."""
    limit = 64 + 4 * max(len(empty) for _, _, empty in short)  # some will be duplicates
    starts = _starts([run for run, _, _ in short])
    found = rows.reduce("reseed", _find_farthest, frame, starts, limit, combine=merge_each)
    for (_, centers, empty), farthest in zip(short, found, strict=True):
        distinct = distinct_rows(farthest.rows[: 64 + 4 * len(empty)])[: len(empty)]
        centers[empty[: len(distinct)]] = distinct


def centers_of(means: np.ndarray, frame: ReferenceFrame) -> np.ndarray:
    if not frame.metric.cosine:
        return means
    centers = unit_rows(means)
    centers[np.isnan(centers[:, 0])] = np.eye(1, centers.shape[1])  # its rows cancel out
    return centers


def _best_centers(
    rows: Rows, frame: ReferenceFrame, runs: Sequence[Run]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the centres of least cost for each run's clusters, and the clusters' weights."""
    if frame.metric.p != 2:
        return minimise(rows, frame, _starts(runs))
    best = []
    size = sum(run.centers.nbytes for run in runs)
    totals = rows.reduce("lloyd-step", _total_clusters, frame, _starts(runs), result_bytes=size)
    for run, total in zip(runs, totals, strict=True):
        centers = total.means(frame.origin, run.centers)
        if frame.metric.cosine:  # rows that cancel out suit any direction
            centers = np.where(centers.any(axis=1, keepdims=True), unit_rows(centers), run.centers)
        best.append((centers, total.weights.value))
    return best


def step(rows: Rows, frame: ReferenceFrame, runs: Sequence[Run], keep_rounds: bool = False) -> None:
    """Move every run's centres to where they serve their clusters best."""
    best = _best_centers(rows, frame, runs)
    if keep_rounds:
        partitions = measure(rows, frame, runs, [centers.copy() for centers, _ in best])
        for run, partition in zip(runs, partitions, strict=True):
            run.rounds.append(partition)
    short = [
        (run, centers, np.flatnonzero(weights == 0))
        for run, (centers, weights) in zip(runs, best, strict=True)
        if np.count_nonzero(weights) < len(weights)
    ]
    if short:
        _reseed(rows, frame, short)
    for run, (centers, weights) in zip(runs, best, strict=True):
        run.step_to(centers, weights, frame)


def measure(
    rows: Rows, frame: ReferenceFrame, runs: Sequence[Run], around: Sequence[np.ndarray | None] = ()
) -> list[Partition]:
    """Assign the rows to each run's centres and measure the clusters, in one pass."""
    around = around or [None] * len(runs)
    p = frame.metric.p
    size = sum(run.centers.nbytes for run in runs)
    measures = rows.reduce(
        "measure-clusters", _measure_clusters, frame, _starts(runs), around, result_bytes=size
    )
    partitions = []
    for run, points, (totals, spread, own) in zip(runs, around, measures, strict=True):
        one_point = spread.costs <= spread.weights * rounding_squares(run.centers, frame)
        for measured in (spread, own):
            measured.costs[one_point] = measured.distances[one_point] = 0
        spread.weights[:] = totals.weights.value  # those that no split of the rows can change
        means = totals.means(frame.origin, run.centers)
        middles = points if points is not None else means if p == 2 else run.centers
        partitions.append(Partition(run.centers, means, spread, own, middles, p))
    return partitions


def _nearest_of_block(
    block: Block, frame: ReferenceFrame, centers: np.ndarray, key: Hashable
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    return [(block.start, *block.nearest_and_squares(centers, frame, key))]


def nearest_of_all(
    rows: Rows, frame: ReferenceFrame, centers: np.ndarray, key: Hashable = None
) -> list[np.ndarray]:
    """Return the labels and squared distances of rows that are few enough to list."""
    centers = centers.astype(np.float64, copy=False)
    parts = rows.reduce("find-errors", _nearest_of_block, frame, centers, key, combine=list.__add__)
    return in_row_order(parts)


def _total_cost(block: Block, frame: ReferenceFrame, centers: np.ndarray, is_first: bool) -> float:
    if is_first:
        block.forget_runs()
    with block.assigned(centers, frame, DESCENT) as assigner:
        return assigner.scatter(centers, frame.metric.p).costs.sum()


def _step_until(n_iter: int, rows: Rows, frame: ReferenceFrame, run: Run) -> None:
    if isinstance(rows, Block):
        with rows.assigned(run.centers, frame, run.key) as assigner:
            if steps := assigner.take_steps(n_iter - run.n_iter, run.stop.gain):
                run.centers = steps.centers
                run.converged = steps.converged
                run.n_iter += steps.n_taken
    while run.n_iter < n_iter and not run.converged:
        step(rows, frame, [run])


def descend(
    rows: Rows, frame: ReferenceFrame, centers: np.ndarray, max_iter: int, tol: float
) -> tuple[Partition, bool]:
    """Iterate on rows that no other run uses, until a step takes at most `tol` of the cost off.

    Returns the final partition, and whether it converged within `max_iter` steps.
    """
    run = Run(centers, Stop(max_iter), DESCENT)
    while not run.finished:
        cost = rows.reduce("total-cost", _total_cost, frame, run.centers, run.n_iter == 0)
        run.stop = Stop(max_iter, gain=frame.metric.step_tolerance(tol) * cost)
        # Early steps can take off most of the cost, so it is measured again at longer intervals.
        _step_until(min(2 + 5 * run.n_iter, max_iter), rows, frame, run)
    return measure(rows, frame, [run])[0], run.converged

"""Lloyd's iteration for any number of runs at once, all sharing each pass over the rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from daskcluster.blocks.block import Block, Rows
from daskcluster.blocks.distances import Scatter, assigned_squares, scatter
from daskcluster.blocks.draws import Shortlist, merge_each
from daskcluster.blocks.packing import Frame
from daskcluster.blocks.totals import Totals


class Stop(NamedTuple):
    """A run has converged once a step is within either tolerance."""

    max_iter: int
    shift: float = 0.0  # the sum of the centres' squared shifts
    gain: float = 0.0  # the same weighted by cluster, which is what the step takes off the SSE


class Partition(NamedTuple):
    """The clusters that some centres make of the rows."""

    centers: np.ndarray
    means: np.ndarray
    scatter: Scatter  # around the centres, unless it was asked for around the means

    @property
    def inertia(self) -> float:
        return float(self.scatter.squares.sum())


def _rounding(centers: np.ndarray, frame: Frame) -> np.ndarray:
    """Return the squared distance by which the mean of many equal rows can miss them."""
    return (1e-10 * np.abs(centers - frame.origin) + 1e-15 * np.abs(centers)).max(axis=1) ** 2


@dataclass(eq=False)
class Run:
    """One start, and where iteration has taken it. `key` names it in the blocks' caches."""

    centers: np.ndarray
    stop: Stop
    key: Hashable = 0
    n_iter: int = 0
    converged: bool = False
    rounds: list[Partition] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return self.converged or self.n_iter >= self.stop.max_iter

    def step_to(self, centers: np.ndarray, weights: np.ndarray, frame: Frame) -> None:
        steps = centers - self.centers
        shifts = np.einsum("ij,ij->i", steps, steps)
        shifts[shifts <= _rounding(centers, frame)] = 0
        small = shifts.sum() <= self.stop.shift or shifts @ weights <= self.stop.gain
        reseeded = shifts[weights == 0].any()
        self.centers, self.n_iter = centers, self.n_iter + 1
        self.converged = bool(small and not reseeded)


_Starts = Sequence[tuple[Hashable, np.ndarray]]


def _starts(runs: Sequence[Run]) -> _Starts:
    return [(run.key, run.centers) for run in runs]


def _total_clusters(block: Block, frame: Frame, starts: _Starts) -> list[Totals]:
    totals = []
    for key, centers in starts:
        with block.assigned(centers, frame, key) as assigner:
            totals.append(assigner.totals())
    return totals


def _measure_clusters(
    block: Block, frame: Frame, starts: _Starts, around: Sequence[np.ndarray]
) -> list[tuple[Totals, Scatter]]:
    measures = []
    for (key, centers), points in zip(starts, around, strict=True):
        with block.assigned(centers, frame, key) as assigner:
            labels, totals = assigner.labels(), assigner.totals()
        measures.append((totals, scatter(block.rows, block.weights, labels, points)))
    return measures


def _find_farthest(block: Block, frame: Frame, starts: _Starts, limit: int) -> list[Shortlist]:
    shortlists = []
    for key, centers in starts:
        labels = block.nearest(centers, frame, key)
        squares = assigned_squares(block.rows, labels, centers)
        apart = (squares > _rounding(centers, frame)[labels]) & (block.full_weights() > 0)
        shortlists.append(Shortlist.of(block, np.where(apart, -squares, np.inf), limit))
    return shortlists


def _reseed(rows: Rows, frame: Frame, short: Sequence[tuple[Run, np.ndarray, np.ndarray]]) -> None:
    """Put each empty cluster's new centre on one of the rows farthest from their own."""
    limit = 64 + 4 * max(len(empty) for _, _, empty in short)  # some will be duplicates
    starts = _starts([run for run, _, _ in short])
    found = rows.reduce("reseed", _find_farthest, frame, starts, limit, combine=merge_each)
    for (_, means, empty), farthest in zip(short, found, strict=True):
        candidates = farthest.rows[: 64 + 4 * len(empty)]
        distinct = np.sort(np.unique(candidates, axis=0, return_index=True)[1])[: len(empty)]
        means[empty[: len(distinct)]] = candidates[distinct]


def step(rows: Rows, frame: Frame, runs: Sequence[Run], keep_rounds: bool = False) -> None:
    """Move every run's centres to their clusters' means, in one pass."""
    totals = rows.reduce("lloyd-step", _total_clusters, frame, _starts(runs))
    means = [total.means(frame, run.centers) for run, total in zip(runs, totals, strict=True)]
    if keep_rounds:
        for run, partition in zip(runs, measure(rows, frame, runs, means), strict=True):
            run.rounds.append(partition)
    short = [
        (run, centers, np.flatnonzero(total.weights == 0))
        for run, centers, total in zip(runs, means, totals, strict=True)
        if not total.weights.all()
    ]
    if short:
        _reseed(rows, frame, short)
    for run, centers, total in zip(runs, means, totals, strict=True):
        run.step_to(centers, total.weights, frame)


def measure(
    rows: Rows, frame: Frame, runs: Sequence[Run], around: Sequence[np.ndarray] | None = None
) -> list[Partition]:
    """Assign the rows to each run's centres and measure the clusters, in one pass."""
    around = around or [run.centers for run in runs]
    measures = rows.reduce("measure-clusters", _measure_clusters, frame, _starts(runs), around)
    partitions = []
    for run, (totals, spread) in zip(runs, measures, strict=True):
        one_point = spread.squares <= spread.weights * _rounding(run.centers, frame)
        spread.squares[one_point] = spread.distances[one_point] = 0
        partitions.append(Partition(run.centers, totals.means(frame, run.centers), spread))
    return partitions


def descend(
    block: Block, frame: Frame, centers: np.ndarray, max_iter: int, tol: float
) -> tuple[Partition, bool]:
    """Iterate on one block until a step takes at most `tol` of the SSE off it.

    Returns the final partition, and whether it converged within `max_iter` steps.
    """
    block.forget_runs()
    run = Run(centers, Stop(max_iter))
    while not run.finished:
        (partition,) = measure(block, frame, [run])
        run.stop = Stop(max_iter, gain=tol * partition.inertia)
        # Early steps can take off most of the SSE, so it is measured again at longer intervals.
        for _ in range(2 + 4 * run.n_iter):
            if not run.finished:
                step(block, frame, [run])
    return measure(block, frame, [run])[0], run.converged

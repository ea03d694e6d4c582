"""The centres that minimise sum |x - c| ** p for given clusters, in a few shared passes.

The problem splits by feature. Medians (p = 1) are found exactly by narrowing histograms, and
other minimisers by Newton's method inside a shrinking bracket.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from daskcluster.compute.block import Block, Rows
from daskcluster.compute.cpu.medians import (
    GREATEST,
    LEAST,
    WEIGHT,
    bin_values,
    merge_bins,
    narrow_brackets,
)
from daskcluster.compute.cpu.minkowski import cost_slopes
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.simd.jit import frozen
from daskcluster.compute.sums import ExactSum

Starts = Sequence[tuple[Hashable, np.ndarray]]
_MOST_BINS = 2**21  # for one run
_MOST_PASSES = 200
_FIRST_REACH = 1 / 32  # in the frame's units


def _bin_block(
    block: Block, frame: ReferenceFrame, starts: Starts, requests: Any
) -> list[np.ndarray]:
    return [
        bin_values(block.rows, block.weights, block.nearest(centers, frame, key), *request)
        for (key, centers), request in zip(starts, requests, strict=True)
    ]


def _merge_all(left: list[np.ndarray], right: list[np.ndarray]) -> list[np.ndarray]:
    return [merge_bins(*pair) for pair in zip(left, right, strict=True)]


def _slope_block(
    block: Block, frame: ReferenceFrame, starts: Starts, guesses: Any
) -> list[ExactSum]:
    kind = frame.metric.p, frame.has_ties
    return [
        cost_slopes(block.rows, block.weights, block.nearest(centers, frame, key), guess, *kind)
        for (key, centers), guess in zip(starts, guesses, strict=True)
    ]


class _MedianSearch:
    """The first bracket is a guess around the start, since a median seldom moves far."""

    def __init__(self, start: np.ndarray, frame: ReferenceFrame) -> None:
        self.centers = start.copy()
        self.brackets = start[..., None] + np.array([-1, 1]) * _FIRST_REACH / frame.scale
        self.passed = np.zeros(start.shape)
        self.n_bins = min(max(_MOST_BINS // start.size, 4), 32)
        self.weights = np.empty(0)

    @property
    def is_open(self) -> bool:
        return bool((self.brackets[..., 0] < np.inf).any())

    def request(self) -> tuple[np.ndarray, int, bool]:
        return self.brackets.copy(), self.n_bins, len(self.weights) == 0

    def narrow(self, bins: np.ndarray) -> None:
        if len(self.weights) == 0:
            self.weights = bins[:, 0, :, WEIGHT].sum(axis=1)
        narrow_brackets(frozen(bins), self.weights / 2, self.passed, self.brackets, self.centers)


class _RootSearch:
    def __init__(self, start: np.ndarray, whole: np.ndarray, p: float) -> None:
        """`whole` has one bin of all values for each (cluster, feature)."""
        self.p = p
        self.weights = whole[:, 0, WEIGHT]
        filled = whole[..., WEIGHT] > 0
        self.low = np.where(filled, whole[..., LEAST], start)
        self.high = np.where(filled, whole[..., GREATEST], start)
        self.centers = start.clip(self.low, self.high)
        self.open = self.low < self.high
        self.close_enough = 1e-13 * (self.high - self.low) + 1e-15 * np.abs(self.centers)
        self.last_slope = np.full(start.shape, np.inf)

    @property
    def is_open(self) -> bool:
        return bool(self.open.any())

    def request(self) -> np.ndarray:
        return self.centers

    def narrow(self, slopes: ExactSum) -> None:
        slope, size, curvature = slopes.value
        centers = self.centers
        self.low = np.where(slope < 0, centers, self.low)
        self.high = np.where(slope > 0, centers, self.high)
        self.open &= (np.abs(slope) > 1e-10 * size) & (self.high - self.low > self.close_enough)
        with np.errstate(divide="ignore", invalid="ignore"):
            newton = centers - slope / (curvature * (self.p - 1))
        trusted = (self.low < newton) & (newton < self.high) & (np.abs(slope) < self.last_slope / 2)
        self.centers = np.where(
            self.open, np.where(trusted, newton, (self.low + self.high) / 2), centers
        )
        self.last_slope = np.where(trusted, np.abs(slope), np.inf)


def _started(rows: Rows, frame: ReferenceFrame, starts: Starts) -> list[Any]:
    """Return a search for each start, after a pass that sees all values."""
    ask = partial(rows.reduce, "lloyd-step", _bin_block, frame, starts, combine=_merge_all)
    if frame.metric.p == 1:
        searches = [_MedianSearch(centers, frame) for _, centers in starts]
        for search, bins in zip(searches, ask([each.request() for each in searches]), strict=True):
            search.narrow(bins)
        return searches
    # Every value lies below a bracket at infinity.
    found = ask([(np.full((*centers.shape, 2), np.inf), 0, True) for _, centers in starts])
    return [
        _RootSearch(centers, bins[:, :, 0], frame.metric.p)
        for (_, centers), bins in zip(starts, found, strict=True)
    ]


def minimise(
    rows: Rows, frame: ReferenceFrame, starts: Starts
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each start's best centres for its clusters, and those clusters' weights."""
    searches = _started(rows, frame, starts)
    for _ in range(_MOST_PASSES):
        live = [i for i, search in enumerate(searches) if search.is_open]
        if not live:
            break
        arguments = frame, [starts[i] for i in live], [searches[i].request() for i in live]
        answers: list[Any]
        if frame.metric.p == 1:
            answers = rows.reduce("find-medians", _bin_block, *arguments, combine=_merge_all)
        else:
            answers = rows.reduce("find-minimisers", _slope_block, *arguments)
        for i, answer in zip(live, answers, strict=True):
            searches[i].narrow(answer)
    return [(search.centers, search.weights) for search in searches]

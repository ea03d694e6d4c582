"""The centres that minimise sum |x - c| ** p for given clusters, in a few shared passes.

The problem splits by feature. Medians (p = 1) are found exactly by narrowing histograms, and
other minimisers by Newton's method inside a shrinking bracket.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from daskcluster.compute.block import Block, Rows
from daskcluster.compute.cpu.minkowski import bin_values, cost_slopes, merge_bins
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.sums import ExactSum

Starts = Sequence[tuple[Hashable, np.ndarray]]
_MOST_BINS = 2**21  # for one run
_MOST_PASSES = 200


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
    p = frame.metric.p
    return [
        cost_slopes(block.rows, block.weights, block.nearest(centers, frame, key), guess, p)
        for (key, centers), guess in zip(starts, guesses, strict=True)
    ]


class _MedianSearch:
    def __init__(self, weights: np.ndarray, brackets: np.ndarray, start: np.ndarray) -> None:
        self.brackets = brackets
        self.centers = start.copy()
        self.wanted = np.broadcast_to(weights / 2, start.shape).copy()  # weight below the median
        self.rounding = 1e-12 * self.wanted
        self.open = weights > 0 * start
        self.n_bins = int(np.clip(_MOST_BINS // start.size, 4, 32))

    def request(self) -> tuple[np.ndarray, int]:
        return np.where(self.open[..., None], self.brackets, np.inf), self.n_bins

    def narrow(self, bins: np.ndarray) -> None:
        weights = bins[..., 0]
        cumulative = bins[..., 0].cumsum(axis=-1)

        def first_bin(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            reached = (cumulative >= np.minimum(weight, cumulative[..., -1])[..., None]) & (
                weights > 0
            )
            index = (*np.indices(weight.shape), reached.argmax(axis=-1))
            return bins[index], cumulative[index] - weights[index]

        (lower, before), (upper, _) = (
            first_bin(self.wanted + sign * self.rounding) for sign in (-1, 1)
        )
        # Half the weight ends exactly between two bins, or one value is left.
        found = self.open & (lower[..., 2] <= upper[..., 1])
        self.centers[found] = (lower[found, 2] + upper[found, 1]) / 2
        self.open &= ~found
        self.brackets = lower[..., 1:]
        self.wanted = self.wanted - before


class _RootSearch:
    def __init__(self, weights: np.ndarray, brackets: np.ndarray, start: np.ndarray) -> None:
        filled = weights > 0 * start
        self.low, self.high = (np.where(filled, brackets[..., end], start) for end in range(2))
        self.centers = start.clip(self.low, self.high)
        self.open = self.low < self.high
        self.close_enough = 1e-13 * (self.high - self.low) + 1e-15 * np.abs(self.centers)
        self.last_slope = np.full(start.shape, np.inf)

    def request(self) -> np.ndarray:
        return self.centers

    def narrow(self, slopes: np.ndarray) -> None:
        (slope, size, curvature) = slopes
        centers = self.centers
        self.low = np.where(slope < 0, centers, self.low)
        self.high = np.where(slope > 0, centers, self.high)
        self.open &= (np.abs(slope) > 1e-10 * size) & (self.high - self.low > self.close_enough)
        with np.errstate(divide="ignore", invalid="ignore"):
            newton = centers - slope / curvature
        trusted = (self.low < newton) & (newton < self.high) & (np.abs(slope) < self.last_slope / 2)
        self.centers = np.where(
            self.open, np.where(trusted, newton, (self.low + self.high) / 2), centers
        )
        self.last_slope = np.where(trusted, np.abs(slope), np.inf)


def minimise(
    rows: Rows, frame: ReferenceFrame, starts: Starts
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each start's best centres for its clusters, and those clusters' weights."""
    everything = [(np.tile([-np.inf, np.inf], (*centers.shape, 1)), 1) for _, centers in starts]
    extents = rows.reduce("lloyd-step", _bin_block, frame, starts, everything, combine=_merge_all)
    kind = _MedianSearch if frame.metric.p == 1 else _RootSearch
    searches = [
        kind(extent[:, :1, 0, 0], extent[:, :, 0, 1:], centers)
        for extent, (_, centers) in zip(extents, starts, strict=True)
    ]
    for _ in range(_MOST_PASSES):
        live = [i for i, search in enumerate(searches) if search.open.any()]
        if not live:
            break
        arguments = frame, [starts[i] for i in live], [searches[i].request() for i in live]
        if kind is _MedianSearch:
            answers = rows.reduce("find-medians", _bin_block, *arguments, combine=_merge_all)
        else:
            sums = rows.reduce("find-minimisers", _slope_block, *arguments)
            answers = [answer.value for answer in sums]
            for _, _, curvature in answers:
                curvature *= frame.metric.p - 1
        for i, answer in zip(live, answers, strict=True):
            searches[i].narrow(answer)
    return [(s.centers, extent[:, 0, 0, 0]) for s, extent in zip(searches, extents, strict=True)]

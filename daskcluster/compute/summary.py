"""What the first pass learns about the data: counts, moments, ranges and bad values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.cpu import sparse_kernels
from daskcluster.compute.cpu.totals import weights_or_empty
from daskcluster.compute.rows import dense, is_sparse, rows_with
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen
from daskcluster.compute.simd.loads import aligned_zeros, load, load_ragged, padded, store
from daskcluster.compute.simd.vectors import broadcast, greater, lesser

LARGEST_VALUE = 1e140  # weighted sums of squares overflow float64 not far beyond


class Flaws(NamedTuple):
    """How many rows have one kind of flaw, and the first of them."""

    count: int = 0  # type: ignore[assignment]
    first: int = np.iinfo(np.int64).max
    feature: int = 0  # the first in that row

    @classmethod
    def where(cls, block: Block, flawed: np.ndarray) -> Flaws:
        picks = np.flatnonzero(flawed)
        return cls(len(picks), int(block.row_numbers(picks[:1])[0])) if len(picks) else cls()

    @classmethod
    def among_values(cls, block: Block, is_flawed: Callable[[np.ndarray], np.ndarray]) -> Flaws:
        flawed = rows_with(is_flawed, block.rows)
        first_row = dense(block.rows[flawed.argmax(keepdims=True)])
        return cls.where(block, flawed)._replace(feature=int(is_flawed(first_row).argmax()))

    def merge(self, other: Flaws) -> Flaws:
        earlier = self if self.first < other.first else other
        return earlier._replace(count=self.count + other.count)


class Summary(NamedTuple):
    """Moments and ranges are weighted, per feature, and leave out rows of zero weight."""

    n_rows: int
    weight: float
    mean: np.ndarray
    squares: np.ndarray  # the sum of squared deviations from the mean
    low: np.ndarray
    high: np.ndarray
    missing: Flaws
    huge: Flaws  # infinite, or beyond LARGEST_VALUE
    bad_weights: Flaws

    @property
    def variance(self) -> np.ndarray:
        return self.squares / self.weight

    @property
    def std(self) -> np.ndarray:
        return np.where(self.high > self.low, np.sqrt(self.variance), 0)

    def merge(self, other: Summary) -> Summary:
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        return Summary(
            self.n_rows + other.n_rows,
            weight,
            self.mean + gap * share,
            self.squares + other.squares + gap**2 * share * self.weight,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.missing.merge(other.missing),
            self.huge.merge(other.huge),
            self.bad_weights.merge(other.bad_weights),
        )


_PIVOT, _SUM, _SQUARES, _LOW, _HIGH = range(5)


@compiled
def _accumulate(rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(rows), 16):
        for column in range(0, rows.shape[1], LANES):
            pivot = load(out, _PIVOT, column)
            sums = load(out, _SUM, column)
            squares = load(out, _SQUARES, column)
            low = load(out, _LOW, column)
            high = load(out, _HIGH, column)
            for row in range(start, min(start + 16, len(rows))):
                values = load_ragged(rows, row, column)
                weight = weights[row] if len(weights) else 1.0
                weighted = (values - pivot) * broadcast(weight)  # NaN survives a zero weight
                sums = sums + weighted
                squares = squares + weighted * (values - pivot)
                if weight > 0:
                    low = lesser(low, values)
                    high = greater(high, values)
            store(out, _SUM, column, sums)
            store(out, _SQUARES, column, squares)
            store(out, _LOW, column, low)
            store(out, _HIGH, column, high)


def _moments(rows: np.ndarray, weights: np.ndarray | None, pivot: np.ndarray) -> np.ndarray:
    """Return the sums and squares around the pivot, and the lows and highs."""
    n_rows, n_features = rows.shape
    if weights is None and n_features < LANES and n_rows >= 4096:  # side by side, rows fill lanes
        n_whole = n_rows - n_rows % LANES
        wide = _moments(rows[:n_whole].reshape(-1, LANES * n_features), None, np.tile(pivot, LANES))
        rest = _moments(rows[n_whole:], None, pivot)
        parts = np.hstack([wide, rest]).reshape(4, -1, n_features)
        return np.array([*parts[:2].sum(axis=1), parts[2].min(axis=0), parts[3].max(axis=0)])
    out = aligned_zeros((5, padded(n_features)), np.float64)
    out[_PIVOT, :n_features] = pivot
    out[_LOW] = np.inf
    out[_HIGH] = -np.inf
    _accumulate(frozen(rows), weights_or_empty(weights), out)
    return out[_SUM:, :n_features]


def summarize(block: Block) -> Summary:
    """Summarise a block. If it has flaws, only they and `n_rows` mean anything."""
    rows = block.rows
    weights = block.weights
    n_rows, n_features = rows.shape
    zeros = np.zeros(n_features)
    extreme = np.full(n_features, np.inf)
    blank = Summary(n_rows, 0.0, zeros, zeros, extreme, -extreme, Flaws(), Flaws(), Flaws())
    if n_rows == 0:
        return blank
    if weights is not None:
        bad_weights = Flaws.where(block, ~((weights >= 0) & (weights < np.inf)))
        if bad_weights.count:
            return blank._replace(bad_weights=bad_weights)

    if is_sparse(rows):
        pivot = zeros
        sums, squares, low, high = sparse_kernels.moments(rows, block.full_weights())
    else:
        pivot = rows[0 if weights is None else weights.argmax()]  # spares the squares cancellation
        with np.errstate(invalid="ignore", over="ignore"):
            sums, squares, low, high = _moments(rows, weights, pivot)
    if not np.isfinite(squares).all() or max(-low.min(), high.max()) > LARGEST_VALUE:
        missing = Flaws.among_values(block, np.isnan)
        huge = Flaws.among_values(block, lambda values: abs(values) > np.float64(LARGEST_VALUE))
        if missing.count or huge.count:
            return blank._replace(missing=missing, huge=huge)
    weight = float(n_rows if weights is None else weights.sum())
    if weight == 0:
        return blank
    squares = np.maximum(squares - sums * (sums / weight), 0)
    return blank._replace(
        weight=weight, mean=pivot + sums / weight, squares=squares, low=low, high=high
    )

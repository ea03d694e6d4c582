"""Starting centres: random rows, greedy k-means++, and k-means||."""

from collections.abc import Sequence

import numpy as np

from daskcluster.blocks.block import Block, Rows
from daskcluster.blocks.distances import assigned_squares
from daskcluster.blocks.draws import Purpose, Shortlist, draw_rows, merge_each, stream
from daskcluster.blocks.emit import LANES
from daskcluster.blocks.jit import kernel
from daskcluster.blocks.packing import Frame
from daskcluster.blocks.rows import load, pad_columns, store
from daskcluster.blocks.vectors import broadcast, lesser, total

OVERSAMPLING_ROUNDS = 5


def random_rows(block: Block, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Draw rows by weight, without replacement while there are enough."""
    order = np.argsort(rng.exponential(size=len(block.rows)) / block.full_weights())
    return block.rows[np.resize(order, n_clusters)].astype(np.float64)


@kernel
def _grow_greedily(
    columns: np.ndarray,
    weights: np.ndarray,
    draws: np.ndarray,
    squares: np.ndarray,
    cumulative: np.ndarray,
    trials: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Fill `chosen` with row numbers. Rows lie along the lanes, so few features waste none.

    columns : (n_features, n_rows), and weights : (1, n_rows), both padded with zeros
    draws : (k, n_trials) uniform numbers
    squares : (n_trials + 1, n_rows), the squared distance to the nearest centre for each trial
    """
    n_trials, n_rows, best = len(trials), len(cumulative), len(trials)
    for center in range(len(chosen)):
        potential = 0.0
        for row in range(n_rows):
            square = squares[n_trials, row] = squares[best, row]
            potential += weights[0, row] * (square if center else 1.0)
            cumulative[row] = potential
        for trial in range(n_trials):
            low, high = 0, n_rows - 1
            while low < high:
                middle = (low + high) // 2
                if cumulative[middle] < draws[center, trial if center else 0] * potential:
                    low = middle + 1
                else:
                    high = middle
            trials[trial] = low

        for row in range(0, n_rows, LANES):
            for trial in range(n_trials):
                sums = broadcast(0.0)
                for feature in range(len(columns)):
                    gap = load(columns, feature, row) - broadcast(columns[feature, trials[trial]])
                    sums = sums + gap * gap
                store(squares, trial, row, lesser(sums, load(squares, n_trials, row)))
        least = np.inf
        for trial in range(n_trials):
            sums = broadcast(0.0)
            for row in range(0, n_rows, LANES):
                sums = sums + load(squares, trial, row) * load(weights, 0, row)
            if total(sums) < least * (1 - 1e-9):  # a tie must not hang on rounding
                best, least = trial, total(sums)
        chosen[center] = trials[best]


def kmeans_plus_plus(block: Block, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a few candidates for each centre by squared distance, and keep the best."""
    n_trials = 2 + int(np.log(n_clusters))
    columns, weights = pad_columns(block.rows.T), pad_columns(block.full_weights()[None])
    squares = np.full((n_trials + 1, columns.shape[1]), np.inf)
    cumulative, chosen = np.empty(len(block.rows)), np.zeros(n_clusters, np.intp)
    draws, trials = rng.random((n_clusters, n_trials)), np.empty(n_trials, np.intp)
    _grow_greedily(columns, weights, draws, squares, cumulative, trials, chosen)
    return block.rows[chosen].astype(np.float64)


def _draw_far_rows(
    block: Block, frame: Frame, requests: Sequence[tuple[np.ndarray, int, int]]
) -> list[Shortlist]:
    drawn = []
    for candidates, limit, key in requests:
        squares = assigned_squares(block.rows, block.nearest(candidates, frame), candidates)
        drawn.append(draw_rows(block, squares * block.full_weights(), limit, key))
    return drawn


def _weigh_candidates(block: Block, frame: Frame, pools: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.bincount(block.nearest(pool, frame), block.weights, len(pool)) for pool in pools]


def oversample(
    rows: Rows, frame: Frame, firsts: np.ndarray, seed: int, keys: Sequence[tuple[int, int]]
) -> list[Block]:
    """Return the weighted candidates of k-means|| (Bahmani et al. 2012) for each (k, restart).

    Each round draws exactly 2k rows by squared distance rather than 2k on average, which needs
    no pass beforehand to total the distances. `firsts` holds each run's first candidate.
    """
    pools = [first[None].astype(np.float64) for first in firsts]
    for round_ in range(OVERSAMPLING_ROUNDS):
        requests = [
            (pool, 2 * key[0], stream(seed, Purpose.OVERSAMPLING, *key, round_))
            for pool, key in zip(pools, keys, strict=True)
        ]
        drawn = rows.reduce("oversample", _draw_far_rows, frame, requests, combine=merge_each)
        pools = [np.concatenate([pool, new.rows]) for pool, new in zip(pools, drawn, strict=True)]
    weights = rows.reduce("weigh-candidates", _weigh_candidates, frame, pools)
    return [Block(pool, w.astype(np.float64)) for pool, w in zip(pools, weights, strict=True)]

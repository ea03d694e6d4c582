"""Greedy k-means++: for each centre, draw a few rows by squared distance and keep the best."""

import numpy as np

from daskcluster.compute.cpu.panels import four_squares
from daskcluster.compute.cpu.sparse_kernels import products
from daskcluster.compute.distances import squared_lengths
from daskcluster.compute.rows import dense, is_sparse
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, helper
from daskcluster.compute.simd.loads import as_panels, load, pad_columns, store
from daskcluster.compute.simd.vectors import broadcast, lesser, total
from daskcluster.compute.ties import first_least


@helper
def _first_reaching(cumulative: np.ndarray, target: float) -> int:
    low = 0
    high = len(cumulative) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cumulative[middle] < target else (low, middle)
    return low


@helper
def _best_trial(
    panels: np.ndarray, weights: np.ndarray, trials: np.ndarray, squares: np.ndarray
) -> int:
    """Set each trial's row of `squares` from the last row; return the trial of least SSE."""
    for panel in range(len(panels)):
        before = load(squares, len(trials), panel * LANES)
        for first in range(0, len(trials), 4):
            for offset, costs in enumerate(four_squares(panels[panel], trials, first)):
                if first + offset < len(trials):
                    store(squares, first + offset, panel * LANES, lesser(costs, before))
    best = 0
    least = np.inf
    for trial in range(len(trials)):
        sums = broadcast(0.0)
        for row in range(0, squares.shape[1], LANES):
            sums = sums + load(squares, trial, row) * load(weights, 0, row)
        if total(sums) < least * (1 - 1e-9):  # a tie must not hang on rounding
            best = trial
            least = total(sums)
    return best


@compiled
def _grow(
    panels: np.ndarray,
    weights: np.ndarray,
    draws: np.ndarray,
    squares: np.ndarray,
    cumulative: np.ndarray,
    trials: np.ndarray,
    picks: np.ndarray,
    chosen: np.ndarray,
) -> None:
    n_trials = best = len(trials)
    for center in range(len(chosen)):
        potential = 0.0
        for row in range(len(cumulative)):
            square = squares[n_trials, row] = squares[best, row]
            potential += weights[0, row] * (square if center else 1.0)
            cumulative[row] = potential
        for trial in range(n_trials):
            draw = draws[center, trial if center else 0]
            row = picks[trial] = _first_reaching(cumulative, draw * potential)
            for feature in range(trials.shape[1]):
                trials[trial, feature] = panels[row // LANES, feature, row % LANES]
        best = _best_trial(panels, weights, trials, squares)
        chosen[center] = picks[best]


def _choose_among_sparse(rows: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    lengths = squared_lengths(rows)
    squares = np.full(len(rows), np.inf)
    chosen = np.empty(len(draws), np.intp)
    for center, trials in enumerate(draws):
        cumulative = (weights * squares if center else weights).cumsum()
        picks = cumulative.searchsorted(trials[: None if center else 1] * cumulative[-1])
        costs = lengths[:, None] + lengths[picks] - 2 * products(rows, dense(rows[picks]))
        costs = costs.clip(0, squares[:, None])
        best = first_least(weights @ costs)
        chosen[center] = picks[best]
        squares = costs[:, best]
    return chosen


def choose_greedily(rows: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Return the numbers of k rows, given (k, n_trials) uniform `draws`."""
    if is_sparse(rows):
        return _choose_among_sparse(rows, weights, draws)
    n_clusters, n_trials = draws.shape
    wide = pad_columns(weights[None])
    squares = np.full((n_trials + 1, wide.shape[1]), np.inf)  # to each row's nearest centre
    trials = np.empty((n_trials, rows.shape[1]))
    picks = np.empty(n_trials, np.intp)
    chosen = np.zeros(n_clusters, np.intp)
    _grow(as_panels(rows), wide, draws, squares, np.empty(len(rows)), trials, picks, chosen)
    return chosen

"""Give rows to clusters of limited room at nearly the least cost, by Bertsekas's auction.

A row bids for its best cluster what that is worth to it over its second best. A full cluster turns
out its lowest bidder, who bids again, and its price is the lowest bid that it holds.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.simd.jit import compiled, frozen, helper

_LEAST_RAISE = 5e-3  # of the mean cost. It grows for a row that is often turned out.
_GIVING_UP = 16  # mean costs beyond its last candidate's, at which a row leaves the auction


class _Seats(NamedTuple):
    """Each cluster's rows, as a heap with the lowest bid first."""

    bounds: np.ndarray  # (k + 1,) where each cluster's seats begin
    n_taken: np.ndarray
    prices: np.ndarray
    bids: np.ndarray
    rows: np.ndarray


@helper
def _seat(seats: _Seats, cluster: int, row: int, bid: float) -> int:
    """Return the row that this one turns out, or -1."""
    bids = seats.bids[seats.bounds[cluster] : seats.bounds[cluster + 1]]
    rows = seats.rows[seats.bounds[cluster] :]
    place = seats.n_taken[cluster]
    turned_out = -1
    if place < len(bids):
        seats.n_taken[cluster] += 1
        while place > 0 and bids[(place - 1) // 2] > bid:
            bids[place] = bids[(place - 1) // 2]
            rows[place] = rows[(place - 1) // 2]
            place = (place - 1) // 2
    else:
        turned_out = rows[0]
        place = 0
        while 2 * place + 1 < len(bids):
            child = 2 * place + 1
            child += child + 1 < len(bids) and bids[child + 1] < bids[child]
            if bids[child] >= bid:
                break
            bids[place] = bids[child]
            rows[place] = rows[child]
            place = child
    bids[place] = bid
    rows[place] = row
    if seats.n_taken[cluster] == len(bids):
        seats.prices[cluster] = bids[0]
    return turned_out


@compiled
def _run_auction(
    candidates: np.ndarray,
    costs: np.ndarray,
    unit: float,
    seats: _Seats,
    raises: np.ndarray,
    labels: np.ndarray,
) -> None:
    for newcomer in range(len(labels)):
        row = newcomer
        while row >= 0:
            labels[row] = -1
            best = second = 2 * np.float64(costs[row, -1]) + _GIVING_UP * unit
            for place, cluster in enumerate(candidates[row]):
                cost = costs[row, place] + seats.prices[cluster]
                second = min(second, max(cost, best))
                if cost < best:
                    best = cost
                    labels[row] = cluster
            if labels[row] < 0:
                break
            bid = seats.prices[labels[row]] + second - best + raises[row] * unit
            raises[row] *= 2.0
            row = _seat(seats, labels[row], row, bid)


def auction(candidates: np.ndarray, costs: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Return each row's cluster, or -1 where its candidates are too much in demand.

    candidates, costs : (n_rows, n), the cheapest first
    room : (k,) the most rows for each cluster; at least 1 for any candidate
    """
    n_seats = np.minimum(room, np.bincount(candidates.ravel(), minlength=len(room)))
    bounds = np.append(0, n_seats.cumsum())
    seats = _Seats(
        bounds,
        np.zeros(len(room), np.intp),
        np.zeros(len(room)),
        np.empty(bounds[-1]),
        np.empty(bounds[-1], np.intp),
    )
    unit = float(np.float32(costs[:, 0].mean(dtype=np.float64))) or 1.0
    labels = np.empty(len(costs), np.int32)
    _run_auction(
        frozen(candidates), frozen(costs), unit, seats, np.full(len(costs), _LEAST_RAISE), labels
    )
    return labels

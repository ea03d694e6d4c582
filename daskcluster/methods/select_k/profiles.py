"""How the rows lie along the line between two centres."""

import numpy as np

from daskcluster.compute.distances import all_distances
from daskcluster.compute.simd.jit import compiled, frozen

# Places on the line run from 0 at one centre to 1 at the other.
_FIRST = -0.5
_WIDTH = 1 / 40
PLACES = _FIRST + _WIDTH * (np.arange(80) + 0.5)
_RIVALS = 10  # the other means nearest a pair's middle; the rest neither give it rows nor take any
_TABLE_VALUES = 2**21


@compiled
def _add_profiles(
    squares: np.ndarray,
    bounds: np.ndarray,
    between: np.ndarray,
    around: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Rows are sorted by cluster, between `bounds`. A row of `around` is a pair and its rivals."""
    for pair, clusters in enumerate(around):
        a = clusters[0]
        b = clusters[1]
        gap = between[a, b]
        for cluster in clusters:
            for row in range(bounds[cluster], bounds[cluster + 1]):
                past_middle = (squares[row, a] - squares[row, b]) / (2 * gap)
                place = (past_middle + 0.5 - _FIRST) / _WIDTH
                counts = 0 <= place < out.shape[2]
                for rival in clusters[2:]:
                    slid = past_middle * (gap + between[a, rival] - between[b, rival])
                    counts &= squares[row, rival] + slid >= squares[row, a]
                for kind in range(len(out) * counts):
                    out[kind, pair, int(place)] += weights[row, kind]


def profiles(
    rows: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    sizes: np.ndarray,
    between: np.ndarray,
    pairs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's nearest mean, and the weights' totals at the `PLACES` on each pair's line.

    A row counts if, slid along the line to the middle, it has no nearer mean than the pair. Such
    rows fill a prism, along which one cloud shows no dip; the two clusters alone have a waist.

    weights : (n_rows, n_kinds); the totals are (n_kinds, n_pairs, n_places)
    sizes : (k,) the rows that each mean was taken of
    between : (k, k) squared distances between the means
    """
    from_middle = between[pairs].sum(axis=1)
    np.put_along_axis(from_middle, pairs, -1, axis=1)
    around = np.argsort(from_middle, axis=1, kind="stable")[:, : 2 + _RIVALS].astype(np.uint32)
    # A row draws its own mean towards it, which in many features would fake a gap.
    without_own_pull = (sizes / np.maximum(sizes - 1, 1)) ** 2
    labels = np.empty(len(rows), np.min_scalar_type(len(means)))  # narrow types sort faster
    totals = np.zeros((weights.shape[1], len(pairs), len(PLACES)))
    step = _TABLE_VALUES // len(means) + 1
    for start in range(0, len(rows), step):
        span = slice(start, start + step)
        squares = np.square(all_distances(rows[span], means))
        labels[span] = own = squares.argmin(axis=1)
        squares[np.arange(len(own)), own] *= without_own_pull[own]
        order = np.argsort(labels[span], kind="stable")
        bounds = own[order].searchsorted(np.arange(len(means) + 1))
        inputs = squares.take(order, axis=0), bounds, between, around, weights[span][order]
        _add_profiles(*map(frozen, inputs), totals)
    return labels, totals

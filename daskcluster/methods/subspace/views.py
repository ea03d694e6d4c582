"""Coordinates for rows that lie very near a few dimensions, as tracked motion does.

There the largest directions are shared, and what tells the subspaces apart lies in weak ones just
above the noise. So the rows are whitened up to the rank at which a graph of their angles is
cleanest (after Ji, Salzmann and Li 2015). A constant coordinate makes affine subspaces linear.
"""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.stored_types import stored_as
from daskcluster.methods.spectral.graph_cut import cut, embed

_MOST_RANK = 48
_LOOKED_AT = 200  # rows
_NEGLIGIBLE = 0.01  # a share of the variance, like the next
_SLIGHT = 0.03
_CLIFF = 5.0  # a fall between two spreads, after which a larger rest is still noise
_MOST_TRIED = 10  # ranks
_UNEVEN_LENGTHS = 0.9  # the standard deviation of their logarithms, like the next
_EVEN_LENGTHS = 0.1


@stored_as("SubspaceView")
class View(NamedTuple):
    rows: np.ndarray  # of unit length, to be coded
    is_affine: bool
    points: np.ndarray  # the rows' leading principal components
    noise: float  # the variance along the next one
    guess: np.ndarray  # labels of `points[looked_at]` from their angles alone, if affine


def looked_at(n_rows: int, n_clusters: int) -> np.ndarray:
    size = min(max(_LOOKED_AT, 32 * n_clusters), n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def _most_rank(n_clusters: int) -> int:
    return min(4 * n_clusters, _MOST_RANK)


def lie_flat(units: np.ndarray, n_clusters: int) -> bool:
    """Tell whether a typical row lies within four dimensions for each cluster."""
    rank = _most_rank(n_clusters)
    if not 1 < n_clusters <= rank or len(units) <= 2 * rank:
        return False
    some = units[looked_at(len(units), 1)].astype(np.float64)
    some -= some.mean(axis=0)
    squares, vectors = np.linalg.eigh(some @ some.T)
    rests = vectors[:, :-rank] ** 2 @ squares[:-rank]
    return bool(np.median(rests) < _SLIGHT * squares.mean())


def lifted(rows: np.ndarray) -> np.ndarray:
    """Return unit rows in which affine subspaces are linear."""
    centred = rows - rows.mean(axis=0)
    height = np.sqrt((centred**2).sum(axis=1).mean()) or 1.0
    return unit_rows(np.column_stack([centred, np.full(len(rows), height)]))


def _white(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, range]:
    """Return components of unit variance, all spreads, and the ranks that keep what matters."""
    left, values, _ = np.linalg.svd(rows, full_matrices=False)
    last = min(int((values > 1e-6 * values[0]).sum()), most)
    rest = np.cumsum(values[::-1] ** 2)[::-1]
    is_noise = rest < _NEGLIGIBLE * rest[0]
    is_noise[1:] |= (rest[1:] < 2 * _SLIGHT * rest[0]) & (_CLIFF * values[1:] < values[:-1])
    first = min(int(np.append(is_noise, True).argmax()), last)
    return left[:, :last] * len(rows) ** 0.5, values / len(rows) ** 0.5, range(first, last + 1)


def _directions(white: np.ndarray, rank: int, is_affine: bool) -> np.ndarray:
    units = unit_rows(np.column_stack([white[:, :rank], np.ones((len(white), int(is_affine)))]))
    units[np.isnan(units[:, 0])] = np.eye(units.shape[1])[0]  # a row that is wholly noise
    return units


def _angle_graph(units: np.ndarray) -> np.ndarray:
    """Link rows by the eighth power of their cosine."""
    graph = np.square(np.square(np.square(units @ units.T)))
    np.fill_diagonal(graph, 0)
    return graph


def _leakiness(units: np.ndarray, n_clusters: int) -> float:
    """Return the cost of cutting the angle graph into k, over the gap to one more piece."""
    graph = _angle_graph(units)
    scales = graph.sum(axis=1).clip(1e-100) ** -0.5
    costs = 1 - np.linalg.eigvalsh(graph * scales * scales[:, None])[::-1]
    gap = costs[n_clusters] - costs[n_clusters - 1]
    return float((costs[:n_clusters].sum() + 1e-9) / max(gap, 1e-12))


def _kinds_to_try(rows: np.ndarray, lengths: np.ndarray) -> list[bool]:
    """Return False if the subspaces may be linear, and True if they may be affine."""
    unevenness = np.log(lengths).std()
    if unevenness > _UNEVEN_LENGTHS:  # they run through the origin
        return [False]
    if np.linalg.norm(rows.mean(axis=0)) > lengths.mean() / 2:  # they lie to one side of it
        return [True]
    return [False] if unevenness < _EVEN_LENGTHS else [False, True]  # on a sphere, or not


def _rank_above_noise(spreads: np.ndarray, ranks: range) -> int:
    """Return the last of these ranks after which the spreads fall or end."""
    falls = [r for r in ranks if r < len(spreads) and spreads[r - 1] > 2 * spreads[r]]
    has_floor = bool(falls) and falls[-1] < len(spreads) - 1  # of two or more level spreads
    return len(spreads) if len(spreads) in ranks and not has_floor else max(falls, default=ranks[0])


def choose_view(rows: np.ndarray, n_clusters: int, affine: Any, seed: int) -> View:
    most = _most_rank(n_clusters)
    some = looked_at(len(rows), n_clusters)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    kinds = _kinds_to_try(rows, lengths) if affine == "auto" else [bool(affine)]
    # No long row may decide the axes, and no short one, which is mostly noise.
    evened = rows / np.maximum(lengths, np.median(lengths))
    whites = {
        is_affine: _white(rows - rows.mean(axis=0) if is_affine else evened, most)
        for is_affine in kinds
    }
    tried = []
    for is_affine, (_, spreads, ranks) in whites.items():
        if is_affine:
            ranks = range(min(max(ranks[0], n_clusters), ranks[-1]), ranks.stop)
        elif len(kinds) > 1:  # it must account for all above the noise, or it could win by chance
            rank = _rank_above_noise(spreads, ranks)
            ranks = range(rank, rank + 1)
        tried += [(is_affine, rank) for rank in ranks[:: -(-len(ranks) // _MOST_TRIED)]]

    def badness(is_affine: bool, rank: int) -> float:
        return _leakiness(_directions(whites[is_affine][0][some], rank, is_affine), n_clusters)

    is_affine, rank = min(tried, key=lambda view: badness(*view))
    white, spreads, _ = whites[is_affine]
    units = _directions(white, rank, is_affine)
    guess = np.empty(0, np.int32)
    if is_affine:
        rng = generator(seed, Purpose.RESTART)
        embedding = embed(_angle_graph(units[some]), n_clusters, rng)
        guess = cut(embedding.vectors, n_clusters, rng).labels
    n_kept = white.shape[1]
    noise = max(np.append(spreads, 0)[n_kept], 1e-5 * spreads[0]) ** 2
    return View(units, is_affine, white * spreads[:n_kept], float(noise), guess)

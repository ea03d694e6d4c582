"""Average and complete linkage, by a chain of nearest clusters (Murtagh 1983).

A cluster's distances are brought up to date only when it is looked at, by replaying the merges
since. So no column is written, and single rows need no stored distances at all.
"""

import numpy as np

from daskcluster.compute.cpu.panels import fill_squares
from daskcluster.compute.metric import Metric
from daskcluster.compute.neighbours.spanning import Edges
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen
from daskcluster.compute.simd.loads import as_panels


def pairwise_bytes(n_rows: float, n_features: int) -> float:
    return n_rows * (4.0 * n_rows + 32 * n_features)


@compiled
def _replay(distances: np.ndarray, edges: Edges, shares: np.ndarray, start: int, stop: int) -> None:
    """shares : each merge's weight on the cluster that is lost; empty for complete linkage"""
    bits = distances.view(np.int64)
    for i in range(start, stop):
        kept = np.uintp(edges.lefts[i])
        lost = np.uintp(edges.rights[i])
        if len(shares):
            distances[kept] = distances[kept] * (1 - shares[i]) + distances[lost] * shares[i]
        else:  # as integers, which have no NaN, they are compared without a branch
            bits[kept] = max(bits[kept], bits[lost])
        distances[lost] = np.inf


def pairwise_edges(rows: np.ndarray, weights: np.ndarray, metric: Metric, averages: bool) -> Edges:
    n_rows = len(rows)
    panels = as_panels(rows)
    masses = weights.copy()
    edges = Edges.blank(n_rows)
    shares = np.empty(n_rows * averages)
    known: dict[int, tuple[np.ndarray, int]] = {}  # distances, and the merges that they follow
    is_single = np.ones(n_rows, bool)

    def distances_of(cluster: int, n_merges: int) -> np.ndarray:
        if cluster not in known:
            squares = np.empty((len(panels), LANES))
            fill_squares(frozen(rows[cluster]), panels, squares)
            own = squares.reshape(-1)[:n_rows]
            own = metric.distance(own) if averages else own  # the greatest needs no roots
            own[cluster] = np.inf
            known[cluster] = own, 0
        distances, n_followed = known[cluster]
        _replay(distances, edges, shares, n_followed, n_merges)
        known[cluster] = distances, n_merges
        return distances

    chain: list[int] = []
    start = 0
    for i in range(n_rows - 1):
        while masses[start] == 0:
            start += 1
        chain = chain or [start]
        while True:
            distances = distances_of(chain[-1], i)
            nearest = int(distances.argmin())
            # The two sides of a pair are rounded differently, which must not lead in a ring.
            if len(chain) > 1 and distances[chain[-2]] <= distances[nearest] * (1 + 1e-13):
                break
            chain.append(nearest)
            if len(chain) > 64 and is_single[chain[-64]]:
                known.pop(chain[-64], None)
        kept, lost = chain.pop(), chain.pop()
        others = distances_of(lost, i)
        edges.lefts[i], edges.rights[i], edges.heights[i] = kept, lost, distances[lost]
        if averages:
            shares[i] = masses[lost] / (masses[kept] + masses[lost])
            distances *= 1 - shares[i]
            distances += np.multiply(others, shares[i], out=others)
        else:
            np.maximum(distances, others, out=distances)
        masses[kept] += masses[lost]
        masses[lost] = 0
        is_single[kept] = False
        del known[lost]
    if not averages:
        edges.heights[:] = metric.distance(edges.heights)
    return edges.rising()

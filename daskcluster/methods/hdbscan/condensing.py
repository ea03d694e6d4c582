"""From a single-linkage hierarchy to its lasting clusters (Campello, Moulavi and Sander 2013).

A level is one over a height. Merges of equal height count as one, so ties cannot show.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.simd.jit import compiled


class Condensed(NamedTuple):
    """Cluster 0 is all rows, and parents come before their children."""

    parents: np.ndarray  # for each cluster, like the next three
    births: np.ndarray  # the level at which it splits off
    deaths: np.ndarray  # the level at which it splits or runs out
    stabilities: np.ndarray
    homes: np.ndarray  # for each node, the last cluster that it is in
    exits: np.ndarray  # and the level at which it leaves that, or 0 while it is large


@compiled
def _count_large_parts(linkage: np.ndarray, least_size: int, out: np.ndarray) -> None:
    n_leaves = len(linkage) + 1
    for i in range(len(linkage)):
        for side in range(2):
            below = np.intp(linkage[i, side]) - n_leaves
            if below >= 0 and linkage[below, 3] >= least_size:
                out[i] += out[below] if linkage[below, 2] == linkage[i, 2] else 1


@compiled
def _condense(linkage: np.ndarray, least_size: int, n_parts: np.ndarray, out: Condensed) -> int:
    n_leaves = len(linkage) + 1
    n_clusters = 1
    for i in range(len(linkage) - 1, -1, -1):
        home = out.homes[n_leaves + i]
        level = 1 / linkage[i, 2]
        for side in range(2):
            child = np.intp(linkage[i, side])
            below = child - n_leaves
            size = linkage[below, 3] if below >= 0 else 1.0
            out.homes[child] = home
            out.exits[child] = out.exits[n_leaves + i]
            if out.exits[child] > 0:
                continue
            if size >= least_size and linkage[below, 2] == linkage[i, 2]:
                n_parts[below] = n_parts[i]
            elif size < least_size or n_parts[i] > 1:
                out.stabilities[home] += size * (level - out.births[home])
                out.deaths[home] = max(out.deaths[home], level)
                if size < least_size:
                    out.exits[child] = level
                else:
                    out.parents[n_clusters] = home
                    out.births[n_clusters] = level
                    out.homes[child] = n_clusters
                    n_clusters += 1
    return n_clusters


def condense(linkage: np.ndarray, least_size: int) -> Condensed:
    """Take positive heights and a `least_size` over 1. Keep `homes` and `exits` for leaves only."""
    n_leaves = len(linkage) + 1
    n_parts = np.zeros(len(linkage), np.int32)
    _count_large_parts(linkage, least_size, n_parts)
    most = 2 * n_leaves // least_size + 1
    births, deaths, stabilities = np.zeros((3, most))
    nodes = np.zeros(2 * n_leaves - 1, np.int32), np.zeros(2 * n_leaves - 1)
    out = Condensed(np.zeros(most, np.int32), births, deaths, stabilities, *nodes)
    n_clusters = _condense(linkage, least_size, n_parts, out)
    return Condensed(*(f[:n_clusters] for f in out[:4]), *(f[:n_leaves] for f in out[4:]))


def select(tree: Condensed, by_mass: bool, allows_one: bool) -> np.ndarray:
    """Return for each cluster the chosen one that holds it, or -1.

    by_mass : choose the clusters of greatest summed stability, rather than the last ones
    """
    parents = tree.parents.tolist()
    below = [0.0] * len(parents)
    has_children = np.bincount(parents[1:], minlength=len(parents)) > 0
    is_chosen = [False] * len(parents)
    for cluster, own in reversed(list(enumerate(tree.stabilities.tolist()))):
        is_chosen[cluster] = not has_children[cluster] or (by_mass and own >= below[cluster])
        below[parents[cluster]] += max(own, below[cluster])
    chosen = [0 if allows_one and is_chosen[0] else -1]
    for cluster in range(1, len(parents)):
        above = chosen[parents[cluster]]
        chosen.append(cluster if above < 0 and is_chosen[cluster] else above)
    return np.array(chosen, np.int32)

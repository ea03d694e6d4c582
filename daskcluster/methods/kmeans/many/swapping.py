"""Move centres from where they gain least to where they would gain most, across all groups.

The costliest clusters are on trial: each round also takes a step of 2-means inside them. A trial
that saves more than the cheapest merger of two neighbours costs is carried out, with that merger.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.cpu.local_moves import Trials
from daskcluster.compute.distances import assigned_squares
from daskcluster.compute.ties import rounded
from daskcluster.methods.kmeans.many.splitting import Draft

_ON_TRIAL = 0.25  # of the clusters
_PARTNERS = 6  # the nearest clusters, with which one may merge
_BOLDNESS = 1.25  # later rounds make mergers cheaper and splits better than they look


class Swaps(NamedTuple):
    """Cluster `freed` merges into `kept`, and takes the far half of a trial's cluster instead."""

    kept: np.ndarray
    freed: np.ndarray
    trials: np.ndarray


class Crowding(NamedTuple):
    max_size: float
    price: float  # of each row beyond it

    def cost(self, sizes: np.ndarray) -> np.ndarray:
        return np.maximum(sizes - self.max_size, 0) * self.price

    def of_union(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return what clusters of these sizes cost more together than apart."""
        return self.cost(left + right) - self.cost(left) - self.cost(right)


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, right)


def _ward_weights(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Times the squared distance of two means, this is what their union adds to the SSE."""
    return left * (right / np.maximum(left + right, 1e-300))


def no_trials(n_features: int) -> Trials:
    return Trials(np.zeros(0, np.intp), np.zeros((0, n_features)), np.zeros(0))


def next_trials(
    means: np.ndarray, errors: np.ndarray, going_on: Trials, rng: np.random.Generator
) -> Trials:
    """Try the costliest clusters. A new trial starts with a random plane through the mean."""
    clusters = np.sort(
        np.argsort(-rounded(errors), kind="stable")[: int(len(means) * _ON_TRIAL) + 1]
    )
    normals = rng.random((len(clusters), means.shape[1])) - 0.5
    levels = _dots(normals, means[clusters])
    _, here, there = np.intersect1d(clusters, going_on.clusters, return_indices=True)
    normals[here] = going_on.normals[there]
    levels[here] = going_on.levels[there]
    return Trials(clusters, normals, levels)


def _choose_swaps(
    means: np.ndarray,
    weights: np.ndarray,
    neighbours: np.ndarray,
    tried: np.ndarray,
    gains: np.ndarray,
    crowding: Crowding,
    sizes: np.ndarray,
) -> Swaps:
    """Pair the cheapest mergers with the best trials, using no cluster twice."""
    near = neighbours[:, :_PARTNERS]
    costs = np.column_stack([assigned_squares(means, column, means) for column in near.T])
    costs *= _ward_weights(weights[:, None], weights[near])
    costs = rounded(costs + crowding.of_union(sizes[:, None], sizes[near]))
    costs[near == np.arange(len(means))[:, None]] = np.inf
    partners = near[np.arange(len(means)), costs.argmin(axis=1)].tolist()
    costs = costs.min(axis=1)
    best_trials = iter(np.argsort(-rounded(gains), kind="stable").tolist())
    hopes = gains * np.where(sizes[tried] > 2, _BOLDNESS, 1)  # two rows can part no better
    used: set[int] = set()
    swaps = []
    for cluster in np.argsort(costs, kind="stable").tolist():
        pair = [partners[cluster], cluster]
        if weights[cluster] == 0:  # it has nothing to give a partner
            pair = [cluster, cluster]
        if not used.isdisjoint(pair):
            continue
        used.update(pair)
        trial = next((trial for trial in best_trials if tried[trial] not in used), None)
        if trial is None or hopes[trial] <= costs[cluster]:
            break
        used.add(tried[trial])
        swaps.append((*pair, trial))
    return Swaps(*np.array(swaps, np.intp).reshape(-1, 3).T)


def _merge(means: np.ndarray, weights: np.ndarray, into: np.ndarray, others: np.ndarray) -> None:
    shares = weights[others] / np.maximum(weights[into] + weights[others], 1e-300)
    means[into] += (means[others] - means[into]) * shares[:, None]
    weights[into] += weights[others]


def swap(
    halved: Draft, trials: Trials, neighbours: np.ndarray, crowding: Crowding
) -> tuple[Draft, Trials, Swaps]:
    """Join the halves again, or keep them apart. Returns also the trials that go on."""
    means, weights, numbers, labels = halved
    n_clusters = len(neighbours)
    tried = trials.clusters
    halves = np.arange(n_clusters, len(means))
    near_means = means[tried]
    near_weights = weights[tried]
    normals = means[halves] - near_means
    levels = _dots(normals, near_means + normals / 2)
    gains = _dots(normals, normals) * _ward_weights(near_weights, weights[halves])
    sizes = np.bincount(labels, minlength=len(means))
    gains += crowding.of_union(sizes[tried], sizes[halves])
    sizes[tried] += sizes[halves]
    _merge(means, weights, tried, halves)

    swaps = _choose_swaps(
        means[:n_clusters],
        weights[:n_clusters],
        neighbours,
        tried,
        gains,
        crowding,
        sizes[:n_clusters],
    )
    kept, freed, done = swaps
    _merge(means, weights, kept, freed)
    means[tried[done]] = near_means[done]
    weights[tried[done]] = near_weights[done]
    means[freed] = means[halves[done]]
    weights[freed] = weights[halves[done]]
    renamed = np.arange(len(means), dtype=np.int32)
    renamed[freed] = kept
    renamed[halves] = renamed[tried]
    renamed[halves[done]] = freed

    going_on = (gains > 0) & ~np.isin(tried, [kept, freed, tried[done]])
    draft = Draft(means[:n_clusters], weights[:n_clusters], numbers, renamed[labels])
    return draft, Trials(tried[going_on], normals[going_on], levels[going_on]), swaps


def follow_swaps(neighbours: np.ndarray, swaps: Swaps, tried: np.ndarray) -> np.ndarray:
    """Return lists that serve until the next search for neighbours."""
    renamed = np.arange(len(neighbours), dtype=np.int32)
    renamed[swaps.freed] = swaps.kept
    neighbours = renamed[neighbours]
    parents = tried[swaps.trials]
    neighbours[swaps.freed] = neighbours[parents]
    neighbours[parents, -1] = swaps.freed
    return neighbours

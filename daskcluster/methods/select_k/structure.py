"""Which partitions are made of real groups, and is there any such partition at all?

Real groups have valleys between them, and merging two of them costs far more than splitting one
gains. Each partition is judged on its own, so the verdict does not hang on the others tried.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.distances import all_distances
from daskcluster.methods.kmeans.lloyd import Partition
from daskcluster.methods.select_k.profiles import profiles
from daskcluster.methods.select_k.stand_ins import stand_ins
from daskcluster.methods.select_k.valleys import Valleys, find_valleys, neighbours, weakest_links

# What each sign must reach for a support of 1.
_TYPICAL_DEPTH = 0.48
_POOLED_SIGNIFICANCE = 1.4  # beyond `_FOUND_BY_CHANCE`, which k-means gets from any rows
_FOUND_BY_CHANCE = 0.9
_BEND = 3.6  # a plain valley even between the closest clusters divides this by e
_PLAIN_DEPTH = 0.75
_PLAIN_SIGNIFICANCE = 3.6
_BEND_OF_FEW_ROWS = 100  # which stands in for significance
_UNMISTAKABLE = 1.3  # times a plain valley

CLEAR = 1.5  # support that no coarser partition can outweigh
_WORTH_A_LOOK = 0.75
_SHARE_OF_BEST = 0.45  # of the best support, which a finer partition needs to be preferred
_STRAY_ROWS = 10


class Evidence(NamedTuple):
    """What one partition shows. Clusters of stray rows count neither for it nor against it."""

    strays: list[int]
    n_groups: int
    support: float = 0.0  # the weakest of its signs; from 1 up, its clusters are real groups
    contrast: float = 1.0  # how many times denser the clusters typically are than the valleys
    plainness: np.ndarray = np.empty(0)  # of each valley needed to link them all; 1 is plain

    @property
    def all_apart(self) -> bool:
        return len(self.plainness) > 0 and self.plainness.min() >= 1

    @property
    def mostly_apart(self) -> bool:
        return len(self.plainness) > 0 and bool(np.mean(self.plainness >= 1) >= 0.5)

    @property
    def net_valleys(self) -> float:
        """Each real valley counts for the partition, and each cut through a group against it."""
        return (self.plainness.clip(0, 1) - 0.5).sum() if len(self.plainness) else -np.inf


def count_groups(partition: Partition) -> tuple[Evidence, np.ndarray, np.ndarray]:
    """Return blank evidence; and for clusters with rows, their counts and which are real."""
    sizes, weights = partition.scatter[:2]
    filled = np.flatnonzero(weights > 0)
    # A row of whole-number weight stands for that many equal rows.
    counts = (weights if (weights % 1 == 0).all() else sizes)[filled]
    real = (counts > 1) & ((counts >= _STRAY_ROWS) | (counts >= counts.mean() / 10))
    return Evidence(filled[~real].tolist(), int(real.sum())), counts, real


def examine(block: Block, partition: Partition, steps: np.ndarray) -> Evidence:
    """Judge a partition by a weighted sample of its rows. `steps` come from `grid_steps`."""
    blank, counts, real = count_groups(partition)
    weights = partition.scatter.weights
    filled = np.flatnonzero(weights > 0)
    means = partition.means[filled]
    between = all_distances(means, means) ** 2
    if blank.n_groups < 2 or len(pairs := neighbours(between, real)) == 0:
        return blank

    block, means = stand_ins(block, means)
    if means.shape[1] != len(steps):
        steps = np.zeros(means.shape[1])
    rows = block.rows.astype(np.float64, copy=False)
    row_weights = block.full_weights()
    # Only on a grid do equal rows arise independently; elsewhere they are one draw, counted often.
    variances = row_weights * (single_weights(row_weights) if steps.all() else row_weights)
    terms = np.column_stack([row_weights, variances])
    labels, totals = profiles(rows, terms, means, counts, between, pairs)
    lines = means[pairs[:, 0]] - means[pairs[:, 1]]
    grain = np.linalg.norm(lines * steps, axis=1) / between[pairs[:, 0], pairs[:, 1]]
    valleys = weakest_links(pairs, find_valleys(totals[0], totals[1], grain))

    merging = between / np.add.outer(1 / weights[filled], 1 / weights[filled])
    np.fill_diagonal(merging, np.inf)
    order = np.argsort(labels, kind="stable")
    members = np.split(order, labels[order].searchsorted(np.arange(1, len(means))))
    gain = _best_split(rows, row_weights, [own for own in compress(members, real) if len(own) > 1])
    cost = merging[np.ix_(real, real)].min()
    return _weigh(blank, valleys, log_bend=np.log(max(cost, 1e-300)) - np.log(max(gain, 1e-300)))


def single_weights(weights: np.ndarray) -> np.ndarray:
    """Return how much of each weight is one row. Whole numbers stand for that many equal rows."""
    return np.where(weights % 1 == 0, 1.0, weights)


def _weigh(blank: Evidence, valleys: Valleys, log_bend: float) -> Evidence:
    depths, significances = valleys
    plainness = np.minimum(depths / _PLAIN_DEPTH, significances / _PLAIN_SIGNIFICANCE)
    pooled = (significances - _FOUND_BY_CHANCE).sum() / np.sqrt(len(significances))
    signs = (
        np.median(depths) / _TYPICAL_DEPTH,
        max(pooled / _POOLED_SIGNIFICANCE, log_bend / np.log(_BEND_OF_FEW_ROWS)),
        (log_bend + min(plainness.min(), 1)) / np.log(_BEND),
    )
    contrast = float(np.exp(np.median(depths)))
    support = max(min(signs), plainness.min() >= 1)  # plain valleys all round are enough
    return blank._replace(support=float(support), contrast=contrast, plainness=plainness)


def _best_split(all_rows: np.ndarray, all_weights: np.ndarray, clusters: list[np.ndarray]) -> float:
    """Return the most SSE saved by cutting one cluster's rows across their main axis."""
    best = 0.0
    for members in clusters:
        rows = all_rows.take(members, axis=0)
        weights = all_weights[members]
        rows = rows - weights @ rows / weights.sum()
        errors = weights * np.einsum("ij,ij->i", rows, rows)
        if errors.sum() <= best:
            continue
        axis = rows[errors.argmax()]
        shares = weights / errors.sum()
        axis = axis / np.abs(axis).max()
        for _ in range(8):  # power iteration
            axis = shares * (rows @ axis) @ rows
        places = rows @ axis / np.linalg.norm(axis)
        order = np.argsort(places)
        before = weights[order].cumsum()[:-1]
        moments = (weights * places)[order].cumsum()[:-1]
        after = weights[order[::-1]].cumsum()[-2::-1]
        best = max(best, (moments * (moments / before + moments / after)).max())
    return best


class Verdict(NamedTuple):
    """Partitions are named by their place among those examined, which rise in k."""

    best: int = 0
    worth_a_look: tuple[int, ...] = ()  # the best, and then others by their support

    @property
    def has_structure(self) -> bool:
        return bool(self.worth_a_look)


def judge(evidence: Sequence[Evidence]) -> Verdict:
    """Choose the finest partition that is well supported; for one cloud, the coarsest of all."""
    support = np.array([each.support for each in evidence])
    if support.max() >= 1:
        enough = np.clip(_SHARE_OF_BEST * support.max(), 1, CLEAR)
        best = int(np.argmax([each.n_groups * (each.support >= enough) for each in evidence]))
    elif any((each.plainness >= _UNMISTAKABLE).any() for each in evidence):
        best = int(np.argmax([each.net_valleys for each in evidence]))
    else:
        return Verdict()
    by_groups = {evidence[best].n_groups: best}  # more strays make no new partition
    for place in np.argsort(-support.round(9), kind="stable").tolist():
        if support[place] >= _WORTH_A_LOOK:
            by_groups.setdefault(evidence[place].n_groups, place)
    return Verdict(best, tuple(by_groups.values()))

"""Split the rows into about sqrt(k) groups, give each its share of k, and solve it alone."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskcluster.base.preparing import Prepared
from daskcluster.compute.block import Block, in_row_order
from daskcluster.compute.cpu.assign import nearest_centers
from daskcluster.compute.cpu.packing import order_by_label
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.distances import Scatter, scatter
from daskcluster.compute.draws import Purpose, generator, row_uniforms, stream
from daskcluster.compute.stored_types import stored_as
from daskcluster.compute.ties import rounded
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.regrouping import run_by_key
from daskcluster.methods.kmeans.lloyd import centers_of, descend
from daskcluster.methods.kmeans.sampling import draw_sample, sample_type
from daskcluster.methods.kmeans.seeding import kmeans_plus_plus

ROWS_EACH = 128  # drawn for each group at first, and then for each cluster
_SEEDING_VALUES = 1024  # for each cluster
_SOLVING_VALUES = 4096
_LEAST_SOLVED = 24  # rows for each cluster
_GROUP_STEPS = 10
_CLUSTER_STEPS = 3  # the mending moves rows anyway


@stored_as("Groups")
class Groups(NamedTuple):
    """Each field has a row for each group."""

    centers: np.ndarray
    sizes: np.ndarray
    shares: np.ndarray  # of the clusters
    rates: np.ndarray  # the chance that one of its rows is drawn

    @property
    def are_whole(self) -> bool:
        return bool(self.rates.min() == 1)

    @property
    def n_drawn(self) -> int:
        return int(self.sizes @ self.rates)


@stored_as("Draft")
class Draft(NamedTuple):
    """Clusters of the drawn rows."""

    means: np.ndarray  # (k, n_features)
    weights: np.ndarray  # (k,)
    numbers: np.ndarray  # of the rows, rising
    labels: np.ndarray  # int32


def labels_of(block: Block, numbers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return a block's part of a draft's labels."""
    return labels[numbers.searchsorted(block.start) :][: len(block.rows)]


def labels_of_input(prepared: Prepared, numbers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return a draft's labels with -1 for the rows that were left out."""
    whole = np.full(prepared.samples.shape[0], -1, np.int32)
    whole[numbers] = labels
    return whole


def _count_groups(n_clusters: int) -> int:
    return round(n_clusters**0.5)


def _seeds(block: Block, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Seed on as many rows as are cheap, which in few features is all."""
    n_rows = n_clusters * max(_SEEDING_VALUES // block.rows.shape[1], 6)
    if n_rows < len(block.rows):
        picks = np.sort(rng.permutation(len(block.rows))[:n_rows])
        block = Block(block.rows[picks], block.full_weights()[picks])
    return kmeans_plus_plus(block, n_clusters, rng)


def _measure_groups(block: Block, centers: np.ndarray) -> Scatter:
    return scatter(block.rows, block.weights, nearest_centers(block.rows, centers), centers)


def apportion(wants: np.ndarray, most: np.ndarray, total: int) -> np.ndarray:
    """Share a total in proportion to `wants`: at least 1 each, but no more than `most`."""
    wants = np.maximum(wants / max(wants.max(), 1e-300), 1e-9)

    def shares_at(rate: float) -> np.ndarray:
        return np.minimum(np.maximum((wants * rate).round(), 1), most).astype(np.int64)

    low = 0.0
    high = total / wants.min()
    for _ in range(128):
        middle = (low + high) / 2
        low, high = (low, middle) if shares_at(middle).sum() >= total else (middle, high)
    shares = shares_at(low)
    shares[np.flatnonzero(shares_at(high) > shares)[: total - shares.sum()]] += 1
    return shares


def find_groups(prepared: Prepared, n_clusters: int, restart: int) -> Groups:
    n_groups = _count_groups(n_clusters)
    block = draw_sample(prepared, [ROWS_EACH * n_groups]).take(ROWS_EACH * n_groups)
    seeds = _seeds(block, n_groups, generator(prepared.seed, Purpose.RESTART, n_clusters, restart))
    centers = descend(block, prepared.frame, seeds, _GROUP_STEPS, 1e-3)[0].centers
    found = prepared.dataset.reduce("measure-groups", _measure_groups, centers)
    # In d features, the best density of centres gives a group a share of SSE ** (d / (d + 2)).
    wants = rounded(found.costs) ** (prepared.n_features / (prepared.n_features + 2))
    shares = apportion(wants, found.sizes, n_clusters)
    rates = np.minimum(ROWS_EACH * shares / np.maximum(found.sizes, 1), 1)
    rates[found.sizes == 0] = 1
    if found.sizes.sum() <= 2 * ROWS_EACH * n_clusters and rates.min() > 1 / 4:
        rates[:] = 1  # a sample would save less than the passes that must follow it
    return Groups(centers, found.sizes, shares, rates)


def _draw_by_group(block: Block, groups: Groups, key: int) -> Block:
    """Keep each group's share of the rows, weighted to stand for it, with the group as label."""
    labels = nearest_centers(block.rows, groups.centers)
    rates = groups.rates[labels]
    weights = block.weights if groups.are_whole else block.full_weights() / rates
    drawn = Block(block.rows, weights, block.start, block.kept, labels=labels)
    return drawn.without(row_uniforms(block, key) >= rates)


def drawn_rows(prepared: Prepared, groups: Groups) -> Dataset:
    draw = partial(_draw_by_group, groups=groups, key=stream(prepared.seed, Purpose.GROUP))
    n_bytes = None if groups.are_whole else groups.n_drawn * prepared.pilot[0].nbytes
    return prepared.dataset.part("draw-rows", draw, n_bytes)


def _by_group(block: Block) -> Iterator[tuple[int, np.ndarray]]:
    parts = np.split(order_by_label(block.labels), np.bincount(block.labels).cumsum()[:-1])
    return ((group, picks) for group, picks in enumerate(parts) if len(picks))


def _cut(block: Block, rates: np.ndarray, key: int, dtype: np.dtype) -> dict[int, tuple]:
    weights = block.full_weights()
    is_solved = row_uniforms(block, key) < rates[block.labels]
    solved = ((group, picks[is_solved[picks]]) for group, picks in _by_group(block))
    return {
        group: (block.rows.take(picks, 0).astype(dtype, copy=False), weights[picks])
        for group, picks in solved
        if len(picks)
    }


def _solve_group(pieces: list[Any], frame: ReferenceFrame, n_clusters: int, key: int) -> np.ndarray:
    rows, weights = map(np.concatenate, zip(*pieces, strict=True))
    block = Block(rows, weights)
    seeds = _seeds(block, n_clusters, np.random.default_rng(key))
    return descend(block, frame, seeds, _CLUSTER_STEPS, 1e-3)[0].means


def _label_in_groups(block: Block, centers: np.ndarray, bounds: np.ndarray) -> list[tuple]:
    labels = np.empty(len(block.rows), np.int32)
    for group, picks in _by_group(block):
        own = centers[bounds[group] : bounds[group + 1]]
        labels[picks] = bounds[group] + nearest_centers(block.rows.take(picks, 0), own)
    return [(block.start, block.row_numbers(np.arange(len(labels))), labels, block.full_weights())]


def solve_groups(prepared: Prepared, drawn: Dataset, groups: Groups, restart: int) -> Draft:
    """Find each group's centres on a few of its rows, and give each drawn row one of those."""
    n_clusters = int(groups.shares.sum())
    key = partial(stream, prepared.seed, Purpose.GROUP)
    rows_each = min(max(_SOLVING_VALUES // prepared.n_features, _LEAST_SOLVED), ROWS_EACH)
    rates = np.minimum(rows_each * groups.shares / np.maximum(groups.sizes, 1), 1)
    dtype = sample_type(prepared)
    arguments = {
        group: (prepared.frame, int(groups.shares[group]), key(n_clusters, restart, group))
        for group in np.argsort(-groups.shares, kind="stable").tolist()
        if groups.shares[group]
    }
    found = run_by_key(
        "solve-groups",
        drawn,
        partial(_cut, rates=rates, key=key(), dtype=dtype),
        _solve_group,
        arguments,
        n_bytes=int(rates @ groups.sizes) * prepared.n_features * dtype.itemsize,
        unit=f"group-{n_clusters}-{restart}",
    )
    means = groups.centers.repeat(groups.shares, axis=0)
    bounds = np.append(0, groups.shares.cumsum())
    for group, own in found.items():
        means[bounds[group] : bounds[group + 1]] = own
    centers = centers_of(means, prepared.frame)
    parts = drawn.reduce("label-in-groups", _label_in_groups, centers, bounds, combine=list.__add__)
    numbers, labels, weights = in_row_order(parts)
    return Draft(means, np.bincount(labels, weights, n_clusters), numbers, labels)

"""Move rows between neighbouring clusters, at a cost that does not grow with their number.

The test is Hartigan's: a row goes where the SSE would be least once both means had followed it. In
many features a row holds its own small cluster's mean so near that Lloyd's test seldom lets it go.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block, add
from daskcluster.compute.cpu.center_table import CenterTable
from daskcluster.compute.cpu.packing import (
    Packed,
    Packer,
    PackingScratch,
    order_by_label,
    packed_slice,
)
from daskcluster.compute.cpu.search import CenterSearch, bar_for
from daskcluster.compute.cpu.sweep import probe_tile
from daskcluster.compute.cpu.tile import BATCH, score_batch
from daskcluster.compute.cpu.totals import Totals, add_row, as_totals, empty_sums, weights_or_empty
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen, helper
from daskcluster.compute.simd.loads import (
    aligned_zeros,
    load_ragged,
    padded,
    prefetch_row,
    squared_distance,
)
from daskcluster.compute.simd.masks import not_above
from daskcluster.compute.simd.vectors import broadcast, floats, fma, lanes, total
from daskcluster.compute.stored_types import stored_as

_SLICE_ROWS = 2 * LANES
_STRONGEST_PULL = 0.5  # the most of a mean's way that one row counts as drawing it


@stored_as("Trials")
class Trials(NamedTuple):
    """Planes through some clusters. Rows beyond number i are totalled apart, as cluster k + i."""

    clusters: np.ndarray  # (n,) rising
    normals: np.ndarray  # (n, n_features)
    levels: np.ndarray  # (n,) the product of the normal with a point on the plane


class Surroundings(NamedTuple):
    neighbours: np.ndarray  # (k, n) int32: where each cluster's rows may go
    pulls: np.ndarray  # (k,) how far a unit of weight draws each mean, as a share of the way
    trials: Trials


class Moves(NamedTuple):
    """Those of different blocks merge."""

    totals: Totals  # of the new clusters, and the far halves of those on trial
    errors: np.ndarray  # (k,) the SSE of the old clusters
    labels: list[tuple[int, np.ndarray]]  # int32, with the first row of each block

    def merge(self, other: Moves) -> Moves:
        totals = add(self.totals, other.totals)
        return Moves(totals, self.errors + other.errors, self.labels + other.labels)


class _Scratch(NamedTuple):
    listed: np.ndarray  # int32: the centres that a tile meets
    lanes_of: np.ndarray  # (k,) int32: a bit for each of its rows that may go there
    scores: np.ndarray  # (BATCH, 16) float32
    terms: np.ndarray  # (2, 16) float32: each row's bar, and its weight
    costs: np.ndarray  # (16,) float64: the least so far
    errors: np.ndarray  # (k,) float64
    trial_of: np.ndarray  # (k,) int32, or -1
    offsets: np.ndarray  # for `add_row`, like the next
    tallies: np.ndarray

    @classmethod
    def for_rows(cls, block: Block, search: CenterSearch, around: Surroundings) -> _Scratch:
        n_clusters = len(search.centers)
        tried = around.trials.clusters
        trial_of = np.full(n_clusters, -1, np.int32)
        trial_of[tried] = np.arange(len(tried))
        offsets, tallies = empty_sums(
            block.rows, block.weights, n_clusters + len(tried), search.frame.has_ties
        )
        return cls(
            listed=np.zeros(LANES * around.neighbours.shape[1] + padded(BATCH), np.int32),
            lanes_of=np.zeros(n_clusters, np.int32),
            scores=aligned_zeros((BATCH, LANES), np.float32),
            terms=aligned_zeros((2, LANES), np.float32),
            costs=np.zeros(LANES),
            errors=np.zeros(n_clusters),
            trial_of=trial_of,
            offsets=offsets,
            tallies=tallies,
        )


@helper
def _list_neighbours(own: np.ndarray, around: Surroundings, none: int, scratch: _Scratch) -> int:
    """`own` has the clusters of a tile's rows, in order. Returns the length of the list."""
    count = bits = 0
    for lane, cluster in enumerate(own):
        bits |= 1 << lane
        if lane + 1 == len(own) or own[lane + 1] != cluster:
            for other in around.neighbours[cluster]:
                if other != cluster:
                    scratch.listed[count] = other
                    count += scratch.lanes_of[other] == 0
                    scratch.lanes_of[other] |= bits
            bits = 0
    scratch.listed[count : count + BATCH] = none
    return count


@helper
def _move_tile(
    packed: Packed,
    tile: int,
    weights: np.ndarray,
    table: CenterTable,
    around: Surroundings,
    scratch: _Scratch,
    labels: np.ndarray,
) -> None:
    """Change the `labels` of a tile's rows, and add their errors before that to the scratch."""
    listed, lanes_of, scores, terms, costs, errors, _, _, _ = scratch
    count = _list_neighbours(labels, around, len(table.shifts), scratch)
    first = tile * LANES
    for lane, own in enumerate(labels):
        row = packed.order[first + lane]
        weight = weights[row] if len(weights) else 1.0
        square = squared_distance(packed.rows, row, table.centers, own)
        errors[own] += weight * square
        costs[lane] = square / (1 - min(weight * around.pulls[own], _STRONGEST_PULL))
        terms[0, lane] = bar_for(packed, first + lane, costs[lane])
        terms[1, lane] = weight
    probe = probe_tile(packed, tile, table)
    for start in range(0, count, BATCH):
        score_batch(probe, table, listed[start:], 0, scores)
        for j in range(min(BATCH, count - start)):
            center = listed[start + j]
            pull = around.pulls[center]
            growth = fma(lanes(terms, 1), floats(pull), floats(1 + 2.0**-20))
            close = not_above(lanes(scores, j), lanes(terms, 0) * growth) & lanes_of[center]
            lanes_of[center] = lane = 0
            while close:
                if close & 1:
                    row = packed.order[first + lane]
                    weight = weights[row] if len(weights) else 1.0
                    cost = squared_distance(packed.rows, row, table.centers, center)
                    cost /= 1 + min(weight * pull, _STRONGEST_PULL)
                    if cost < costs[lane] or (cost == costs[lane] and center < labels[lane]):
                        labels[lane] = center
                        costs[lane] = cost
                        terms[0, lane] = bar_for(packed, first + lane, cost)
                close >>= 1
                lane += 1


@helper
def _half_of(rows: np.ndarray, row: int, label: int, trials: Trials, trial_of: np.ndarray) -> int:
    trial = trial_of[label]
    if trial < 0:
        return label
    products = broadcast(0.0)
    for column in range(0, rows.shape[1], LANES):
        products = products + load_ragged(rows, row, column) * load_ragged(
            trials.normals, trial, column
        )
    return len(trial_of) + trial if total(products) > trials.levels[trial] else label


@compiled
def _move_rows(
    rows: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    space: Packed,
    packing: PackingScratch,
    table: CenterTable,
    around: Surroundings,
    scratch: _Scratch,
    labels: np.ndarray,
) -> None:
    for start in range(0, len(rows), _SLICE_ROWS):
        packed = packed_slice(
            space, rows, order[start:], min(len(rows) - start, _SLICE_ROWS), packing
        )
        for tile in range(len(packed.tiles)):
            own = labels[start + tile * LANES :][:LANES]
            _move_tile(packed, tile, weights, table, around, scratch, own)
            for lane, label in enumerate(own):
                place = start + tile * LANES + lane
                prefetch_row(rows, order[place + _SLICE_ROWS], 2048)
                row = order[place]
                own[lane] = _half_of(rows, row, label, around.trials, scratch.trial_of)
                weight = weights[row] if len(weights) else 1.0
                add_row(rows, space.basis, row, weight, scratch.offsets, scratch.tallies, own[lane])


def _move_block(
    block: Block, labels: np.ndarray, search: CenterSearch, around: Surroundings, scratch: _Scratch
) -> np.ndarray:
    order = order_by_label(labels)
    moved = labels[order]
    packer = Packer(search.frame)
    _move_rows(
        frozen(block.rows),
        np.append(order, np.zeros(2 * _SLICE_ROWS + LANES, np.int32)),  # fetching looks ahead
        weights_or_empty(block.weights),
        packer.space_for(block.rows[:_SLICE_ROWS]),
        packer.scratch,
        search.table,
        Surroundings(
            frozen(around.neighbours), frozen(around.pulls), Trials(*map(frozen, around.trials))
        ),
        scratch,
        moved,
    )
    labels = np.empty_like(moved)
    labels[order] = moved
    return labels


def move_rows(
    blocks: Iterable[Block],
    labels_of: Callable[[Block], np.ndarray],
    search: CenterSearch,
    around: Surroundings,
) -> Moves:
    """The blocks share one table of totals, which may be larger than any of them."""
    scratch = None
    labels = []
    for block in blocks:
        scratch = scratch or _Scratch.for_rows(block, search, around)
        labels.append((block.start, _move_block(block, labels_of(block), search, around, scratch)))
        del block  # before the next is read
    assert scratch is not None
    return Moves(
        as_totals(scratch.offsets, scratch.tallies, search.centers.shape[1]), scratch.errors, labels
    )

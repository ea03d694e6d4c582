"""Keep every cluster within `max_size`: move centres to the crowds, and then the surplus rows."""

from functools import partial
from itertools import count
from typing import Any

import numpy as np
from dask.utils import format_bytes

from daskcluster.base.preparing import Prepared
from daskcluster.compute.block import Block, in_row_order
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.cpu.search import CenterSearch, Nearest
from daskcluster.compute.cpu.totals import Totals, total_by_label
from daskcluster.compute.distances import Scatter, scatter
from daskcluster.compute.draws import Purpose, generator
from daskcluster.engine.journal import once
from daskcluster.engine.progress import logger
from daskcluster.engine.resources import usable_memory
from daskcluster.errors import InputError
from daskcluster.methods.kmeans.auction import auction
from daskcluster.methods.kmeans.lloyd import Partition, Restart, Run, centers_of
from daskcluster.methods.kmeans.many import MANY
from daskcluster.methods.kmeans.many.mending import Mending, find_neighbours, mend, mended
from daskcluster.methods.kmeans.many.splitting import Draft, labels_of, labels_of_input

_CANDIDATES = 4  # clusters that a row may bid for
_AUCTIONS = 4  # rows that are left after so many go wherever there is room
_ROW_BYTES = 128  # in this process
_MOST_ROUNDS = 40


def check_room(n_rows: int, n_clusters: int, max_size: int) -> None:
    if n_rows > n_clusters * max_size:
        raise InputError(
            f"{n_clusters:,} clusters of max_size={max_size:,} cannot hold {n_rows:,} rows. Give a "
            f"max_size of at least {-(-n_rows // n_clusters):,}, or more clusters."
        )


def check_memory(n_rows: int) -> None:
    if n_rows * _ROW_BYTES > (limit := usable_memory(free_now=True) // 2):
        raise InputError(
            f"max_size shares out the rows in this process, which takes "
            f"{format_bytes(n_rows * _ROW_BYTES)}, but only {format_bytes(limit)} can be spared. "
            "Use a machine with more memory."
        )


def _label_block(block: Block, frame: ReferenceFrame, run: Run) -> list[tuple]:
    numbers = block.row_numbers(np.arange(len(block.rows)))
    return [(block.start, numbers, block.nearest(run.centers, frame, run.key))]


def _follow_crowds(prepared: Prepared, kept: Restart, max_size: int) -> Draft:
    """Take rounds of mending, whose swaps split the clusters that are too large."""
    run, partition, labels = kept

    def start() -> Draft:
        if labels is not None:
            numbers = np.flatnonzero(labels >= 0)
            return Draft(partition.means, partition.scatter.weights, numbers, labels[numbers])
        parts = prepared.dataset.reduce(
            "label-rows", _label_block, prepared.frame, run, combine=list.__add__
        )
        return Draft(partition.means, partition.scatter.weights, *in_row_order(parts))

    def take_round(state: Mending) -> Mending:
        rng = generator(prepared.seed, Purpose.TRIALS, len(state.errors))
        return mend(prepared.dataset, prepared.frame, state, rng, max_size)

    def is_done(state: Mending) -> bool:
        few = len(run.centers) // 100
        return len(state.errors) >= _MOST_ROUNDS or (
            len(state.errors) > 2 and max(state.n_swaps[-2:]) <= few
        )

    return mended("following-crowds", start, take_round, is_done).draft


def _priced(block: Block, search: CenterSearch, found: Nearest) -> list[tuple]:
    costs = found.squares * search.frame.scale**2 * block.full_weights()[:, None]
    return [(block.start, found.labels, costs)]


def _list_for_all(
    block: Block,
    search: CenterSearch,
    neighbours: np.ndarray,
    numbers: np.ndarray,
    labels: np.ndarray,
) -> list[tuple]:
    hints = neighbours[labels_of(block, numbers, labels)]
    return _priced(block, search, search.nearest(block.rows, hints.shape[1], hints))


def _list_for_some(block: Block, search: CenterSearch, numbers: np.ndarray) -> list[tuple]:
    block = block.without(~np.isin(block.row_numbers(np.arange(len(block.rows))), numbers))
    return _priced(block, search, search.nearest(block.rows, min(_CANDIDATES, len(search.centers))))


def _share_out(prepared: Prepared, draft: Draft, max_size: int) -> np.ndarray:
    centers = centers_of(draft.means, prepared.frame)
    labels = np.full(len(draft.numbers), -1, np.int32)
    room = np.full(len(centers), max_size)
    waiting = np.arange(len(labels))
    for number in range(_AUCTIONS):
        with_room = np.flatnonzero(room).astype(np.int32)
        search = CenterSearch(centers[with_room], prepared.frame)
        listing: Any = partial(prepared.dataset.reduce, "list-candidates", combine=list.__add__)
        if number == 0:
            neighbours = find_neighbours(search, _CANDIDATES)
            parts = listing(_list_for_all, search, neighbours, draft.numbers, draft.labels)
        else:
            parts = listing(_list_for_some, search, draft.numbers[waiting])
        candidates, costs = in_row_order(parts)
        places = auction(candidates, costs, room[with_room])
        labels[waiting[places >= 0]] = with_room[places[places >= 0]]
        room[with_room] -= np.bincount(places[places >= 0], minlength=len(with_room))
        if len(waiting := waiting[places < 0]) == 0:
            return labels
    labels[waiting] = room.cumsum().searchsorted(np.arange(len(waiting)), "right")
    return labels


def _total_block(
    block: Block, frame: ReferenceFrame, numbers: np.ndarray, labels: np.ndarray, n_clusters: int
) -> Totals:
    own = labels_of(block, numbers, labels)
    return total_by_label(block.rows, block.weights, own, frame.origin, n_clusters, frame.has_ties)


def _scatter_block(
    block: Block, centers: np.ndarray, numbers: np.ndarray, labels: np.ndarray
) -> Scatter:
    return scatter(block.rows, block.weights, labels_of(block, numbers, labels), centers)


def _step(prepared: Prepared, draft: Draft, max_size: int) -> tuple[Draft, Scatter]:
    """Share out the rows, and move the centres to their means."""
    rows = prepared.dataset
    frame = prepared.frame
    labels = _share_out(prepared, draft, max_size)
    totals = rows.reduce(
        "total-clusters",
        _total_block,
        frame,
        draft.numbers,
        labels,
        len(draft.means),
        result_bytes=draft.means.nbytes,
    )
    draft = Draft(
        totals.means(frame.origin, draft.means), totals.weights.value, draft.numbers, labels
    )
    return draft, rows.reduce(
        "measure-clusters", _scatter_block, centers_of(draft.means, frame), draft.numbers, labels
    )


def cap_sizes(prepared: Prepared, kept: Restart, max_size: int, tol: float) -> Restart:
    """Return the run as it goes on under the cap."""
    run = kept.run
    draft = _follow_crowds(prepared, kept, max_size)
    share = tol * (50 if len(run.centers) >= MANY else 10)  # as a step costs more
    for n_steps in count(1):
        before = draft.means
        draft, spread = once(f"capped-{n_steps}", partial(_step, prepared, draft, max_size))
        gain = draft.weights @ ((draft.means - before) ** 2).sum(axis=1)
        logger.info("step %d under max_size: SSE %.6g", n_steps, spread.costs.sum())
        if (converged := bool(gain <= share * spread.costs.sum())) or n_steps >= run.stop.max_iter:
            break
    centers = centers_of(draft.means, prepared.frame)
    labels = labels_of_input(prepared, draft.numbers, draft.labels)
    capped = Run(centers, run.stop, n_iter=run.n_iter + n_steps, converged=converged)
    return Restart(
        capped, Partition(centers, draft.means, spread, spread, draft.means, 2.0), labels
    )

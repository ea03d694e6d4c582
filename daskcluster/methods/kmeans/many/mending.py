"""Mend the seams between groups, in rounds that move rows among neighbouring clusters only."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import in_row_order
from daskcluster.compute.cpu.local_moves import Moves, Surroundings, Trials, move_rows
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.cpu.search import CenterSearch
from daskcluster.compute.stored_types import stored_as
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.journal import current_journal, noted_in
from daskcluster.engine.progress import logger
from daskcluster.engine.scheduler import active_scheduler
from daskcluster.engine.tasks import run_each
from daskcluster.methods.kmeans.lloyd import centers_of
from daskcluster.methods.kmeans.many.splitting import Draft, labels_of
from daskcluster.methods.kmeans.many.swapping import (
    Crowding,
    follow_swaps,
    next_trials,
    no_trials,
    swap,
)

_FEWEST_NEIGHBOURS = 24
_MOST_NEIGHBOURS = 192
_FAR_MOVES = 0.06  # the share of moves to the last quarter of a list, from which lists grow
_EXCESS_COST = 1.0  # of a row beyond `max_size`, in mean squared errors
_TRIAL_URGE = 100  # puts the clusters that have such rows on trial first
_WEAR = 0.2  # of the lists, in a round without swaps


@stored_as("Mending")
class Mending(NamedTuple):
    """The state between two rounds."""

    draft: Draft
    trials: Trials
    neighbours: np.ndarray  # (k, n) int32
    n_wanted: int  # neighbours, for the next search
    wear: float  # of the lists; from 1, they are searched for again
    errors: list[float]  # the SSE before each round
    n_swaps: list[int]  # in each round

    @classmethod
    def starting(cls, draft: Draft) -> Mending:
        unlisted = np.zeros((len(draft.means), 0), np.int32)
        return cls(
            draft, no_trials(draft.means.shape[1]), unlisted, _FEWEST_NEIGHBOURS, 1.0, [], []
        )

    def has_settled(self, share: float) -> bool:
        """Tell whether the last round that was measured gained at most this share of the SSE."""
        is_growing = self.neighbours.shape[1] < min(self.n_wanted, len(self.neighbours))
        # Trials take two rounds to bear fruit.
        return (
            len(self.errors) > 3
            and not is_growing
            and self.errors[-2] <= self.errors[-1] * (1 + share)
        )


def _nearest_of_span(search: CenterSearch, start: int, stop: int, n: int) -> np.ndarray:
    return search.nearest(search.centers[start:stop], n).labels


def find_neighbours(search: CenterSearch, n: int) -> np.ndarray:
    """Return each centre's `n` nearest, itself included."""
    n_clusters = len(search.centers)
    edges = np.linspace(0, n_clusters, 2 * active_scheduler().n_threads + 1).astype(int).tolist()
    spans = {str(a): (a, b, min(n, n_clusters)) for a, b in pairwise(edges) if a < b}
    with noted_in(None):
        return np.concatenate(run_each("find-neighbours", _nearest_of_span, search, spans))


def _pulls(draft: Draft, frame: ReferenceFrame) -> np.ndarray:
    masses = draft.weights
    if frame.metric.cosine:  # a unit centre is as hard to draw, to second order, as a mean of this
        lengths = np.sqrt(np.einsum("ij,ij->i", draft.means, draft.means))
        masses = masses * 2 * lengths / (1 + lengths)
    return 1 / np.maximum(masses, 1e-300)


def _reach_far(before: np.ndarray, after: np.ndarray, neighbours: np.ndarray) -> bool:
    """Tell whether so many moves went to the ends of the lists that longer ones would find more."""
    moved = np.flatnonzero(before != after)
    some = moved[:: len(moved) // 4096 + 1]
    ends = neighbours[before[some], -neighbours.shape[1] // 4 - 1 : -1]  # swaps use the last
    share = (ends == after[some, None]).any(axis=1).sum() / max(len(some), 1)
    return share > _FAR_MOVES


def mend(
    rows: Dataset,
    frame: ReferenceFrame,
    state: Mending,
    rng: np.random.Generator,
    max_size: int | None = None,
) -> Mending:
    """Take one round. With `max_size`, swaps count each row beyond that as a cost."""
    draft, trials, neighbours, n_wanted, wear, errors, n_swaps = state
    n_clusters = len(draft.means)
    search = CenterSearch(centers_of(draft.means, frame), frame)
    if wear >= 1:
        neighbours = find_neighbours(search, n_wanted)
        wear = 0.0
    moves = rows.fold(
        "mend-seams",
        move_rows,
        partial(labels_of, numbers=draft.numbers, labels=draft.labels),
        search,
        Surroundings(neighbours, _pulls(draft, frame), trials),
        combine=Moves.merge,
        result_bytes=draft.means.nbytes,
    )
    whole = np.append(np.arange(n_clusters), trials.clusters)
    halved = Draft(
        moves.totals.means(frame.origin, frame.origin),
        moves.totals.weights.value,
        draft.numbers,
        in_row_order(moves.labels)[0],
    )
    old_errors = moves.errors
    del moves  # its totals are as large as the centres
    empty = np.flatnonzero(halved.weights == 0)
    halved.means[empty] = draft.means[whole[empty]]
    may_grow = 2 * n_wanted <= min(_MOST_NEIGHBOURS, n_clusters // 8)
    if may_grow and _reach_far(draft.labels, whole[halved.labels], neighbours):
        n_wanted *= 2
        wear = 1.0
    crowding = Crowding(max_size or np.inf, _EXCESS_COST * old_errors.sum() / len(draft.labels))
    draft, going_on, swaps = swap(halved, trials, neighbours, crowding)
    costs = (
        old_errors + crowding.cost(np.bincount(draft.labels, minlength=n_clusters)) * _TRIAL_URGE
    )
    return Mending(
        draft,
        next_trials(draft.means, costs, going_on, rng),
        follow_swaps(neighbours, swaps, trials.clusters),
        n_wanted,
        wear + _WEAR + 6 * len(swaps.kept) / n_clusters,
        [*errors, float(old_errors.sum())],
        [*n_swaps, len(swaps.kept)],
    )


def mended(
    name: str,
    start: Callable[[], Draft],
    take_round: Callable[[Mending], Mending],
    is_done: Callable[[Mending], bool],
) -> Mending:
    """Take rounds, from the last that the journal has under this name."""
    journal = current_journal()
    state = (journal and journal.get(name)) or Mending.starting(start())
    while not is_done(state):
        state = take_round(state)
        logger.info("round %d among neighbours: SSE %.6g", len(state.errors), state.errors[-1])
        if journal is not None:
            journal.put(name, state)
    return state

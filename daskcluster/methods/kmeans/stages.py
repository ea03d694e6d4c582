"""Do most of a run's iterations on samples, so that all rows need only a few passes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block, Rows
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.methods.kmeans.breathing import breathe
from daskcluster.methods.kmeans.lloyd import Partition, descend
from daskcluster.methods.kmeans.sampling import Sample
from daskcluster.methods.kmeans.seeding import greedy_batches, kmeans_plus_plus

_SAMPLE_VALUES = 2**24
_WORTH_BATCHES = 10**8  # rows x features x clusters, beyond which seeding one by one is slow


Spread = Callable[[Block, int], Rows]  # puts a block where steps with so many centres are quickest


def unspread(block: Block, n_clusters: int) -> Rows:
    return block


class Stages(NamedTuple):
    """Rows for each stage. They depend on the data's shape alone, never on the machine."""

    seed: int
    search: int
    refine: int

    @classmethod
    def plan(cls, n_clusters: int, n_rows: int, n_features: int) -> Stages:
        most = max(_SAMPLE_VALUES // n_features, 16 * n_clusters, 4096)
        search = min(max(8192, 128 * n_clusters), most)
        if n_rows <= 2 * search:
            search = n_rows
        refine = min(max(2**16, 4096 * n_clusters), n_rows // 4, most)
        seed = min(max(4096, 32 * n_clusters), search)
        if n_rows <= 2 * seed:
            seed = n_rows
        return cls(seed, search, refine if refine >= 2 * search else search)


def search(
    seeds: Block,
    block: Block,
    frame: ReferenceFrame,
    n_clusters: int,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
    spread: Spread = unspread,
) -> Partition:
    """Seed on some rows; then descend and escape local optima on the same rows or more."""
    rows = spread(block, n_clusters)
    if seeds.rows.size * n_clusters <= _WORTH_BATCHES:
        centers = kmeans_plus_plus(seeds, n_clusters, rng)
    else:
        seed_rows = rows if seeds is block else spread(seeds, n_clusters)
        centers = greedy_batches(seeds, seed_rows, frame, n_clusters, rng)
    best, converged = descend(rows, frame, centers, max_iter, tol)
    if converged and n_clusters > 1:  # short of a local optimum there is none to escape
        return breathe(block, rows, frame, best, max_iter, rng)
    return best


def solve_on_samples(
    sample: Sample,
    frame: ReferenceFrame,
    stages: Stages,
    n_clusters: int,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
    spread: Spread = unspread,
) -> tuple[np.ndarray, float]:
    """Seed, escape local optima, and refine; return the centres and an estimate of their SSE."""
    seeds = sample.take(stages.seed)
    block = seeds if stages.search == stages.seed else sample.take(stages.search)
    best = search(seeds, block, frame, n_clusters, max_iter, tol, rng, spread)
    if stages.refine != stages.search:
        block = sample.take(stages.refine)
    # Steps are cheap here, so go well past the tolerance that the passes over all rows will have.
    tightening = 0.1 if stages.refine < sample.n_rows else 0.001
    best, _ = descend(spread(block, n_clusters), frame, best.centers, max_iter, tol * tightening)
    return best.centers, best.inertia

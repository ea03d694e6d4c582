"""Starting centres: random rows, greedy k-means++ singly or in batches, and k-means||."""

from collections.abc import Sequence

import numpy as np

from daskcluster.compute.block import Block, Rows
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.draws import Purpose, Shortlist, draw_rows, merge_each, stream
from daskcluster.compute.metric import Metric
from daskcluster.compute.rows import dense
from daskcluster.compute.sums import ExactSum
from daskcluster.methods.kmeans.greedy import choose_greedily
from daskcluster.methods.kmeans.lloyd import nearest_of_all

OVERSAMPLING_ROUNDS = 5
_TRIALS = 6  # candidates for each centre of a batch


def random_rows(block: Block, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Draw rows by weight, without replacement while there are enough."""
    order = np.argsort(rng.exponential(size=len(block.rows)) / block.full_weights())
    return dense(block.rows[np.resize(order, n_clusters)]).astype(np.float64)


def kmeans_plus_plus(block: Block, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a few candidates for each centre by squared distance, and keep the best."""
    draws = rng.random((n_clusters, 2 + int(np.log(n_clusters))))
    chosen = choose_greedily(block.rows, block.full_weights(), draws)
    return dense(block.rows[chosen]).astype(np.float64)


def greedy_batches(
    block: Block, rows: Rows, frame: ReferenceFrame, n_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Like `kmeans_plus_plus`, in a few passes that threads can share. `rows` are the block's.

    Each batch draws candidates by squared distance, and keeps those whose rows gain most.
    """
    frame = frame._replace(metric=Metric())
    weights = block.full_weights()
    batches = [random_rows(block, 1, rng)]
    squares = np.inf
    while n_left := n_clusters - (n_chosen := sum(map(len, batches))):
        squares = np.minimum(squares, nearest_of_all(rows, frame, batches[-1])[1])
        # Centres of one batch can crowd each other, so the last batches are small again.
        size = min(n_chosen, max(n_left // 2, n_clusters // 128, 1), n_left)
        drawn = draw_rows(block, weights * squares, _TRIALS * size, int(rng.integers(2**63)))
        if len(drawn.rows) == 0:  # every row is a centre already
            break
        labels, closer = nearest_of_all(rows, frame, drawn.rows)
        gains = np.bincount(labels, weights * np.maximum(squares - closer, 0))
        best = np.argsort(-gains, kind="stable")[: min(size, max(np.count_nonzero(gains), 1))]
        batches.append(drawn.rows[best])
    return np.resize(np.concatenate(batches), (n_clusters, block.rows.shape[1]))


def _draw_far_rows(
    block: Block, frame: ReferenceFrame, requests: Sequence[tuple[np.ndarray, int, int]]
) -> list[Shortlist]:
    drawn = []
    for candidates, limit, key in requests:
        squares = block.nearest_and_squares(candidates, frame)[1]
        drawn.append(draw_rows(block, squares * block.full_weights(), limit, key))
    return drawn


def _weigh_candidates(
    block: Block, frame: ReferenceFrame, pools: Sequence[np.ndarray]
) -> list[ExactSum]:
    weights = block.full_weights()
    return [ExactSum.by_group(weights, block.nearest(pool, frame), len(pool)) for pool in pools]


def oversample(
    rows: Rows,
    frame: ReferenceFrame,
    firsts: np.ndarray,
    seed: int,
    keys: Sequence[tuple[int, int]],
) -> list[Block]:
    """Return the weighted candidates of k-means|| (Bahmani et al. 2012) for each (k, restart).

    Each round draws exactly 2k rows by squared distance rather than 2k on average, which needs
    no pass beforehand to total the distances. `firsts` holds each run's first candidate.
    """
    pools = [first[None].astype(np.float64) for first in firsts]
    for round_ in range(OVERSAMPLING_ROUNDS):
        requests = [
            (pool, 2 * key[0], stream(seed, Purpose.OVERSAMPLING, *key, round_))
            for pool, key in zip(pools, keys, strict=True)
        ]
        drawn = rows.reduce("oversample", _draw_far_rows, frame, requests, combine=merge_each)
        pools = [np.concatenate([pool, new.rows]) for pool, new in zip(pools, drawn, strict=True)]
    weights = rows.reduce("weigh-candidates", _weigh_candidates, frame, pools)
    return [Block(pool, w.value) for pool, w in zip(pools, weights, strict=True)]

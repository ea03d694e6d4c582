"""Random draws of rows that depend on a row's number, never on its block or its worker."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.rows import dense
from daskcluster.compute.simd.jit import compiled, helper
from daskcluster.compute.slices import take_rows
from daskcluster.compute.stored_types import stored_as


class Purpose(IntEnum):
    """Keeps the streams of one seed apart."""

    PILOT = 0
    ROUGH_CENTERS = 1
    SAMPLE = 2
    RESTART = 3
    OVERSAMPLING = 4
    LANDMARKS = 6
    NOISE = 7
    GROUP = 8
    TRIALS = 9
    PATCH = 10
    COMPONENTS = 11


def generator(seed: int, purpose: Purpose, *key: int) -> np.random.Generator:
    # Keyed by what it is for, not by when it is asked for, so a wider sweep over k gives each
    # (k, restart) the draws that a narrow one would.
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *key)))


def stream(seed: int, purpose: Purpose, *key: int) -> int:
    """Return a key for `row_uniforms`."""
    return int(generator(seed, purpose, *key).integers(2**63))


@helper
def scramble(key: int, counter: int) -> np.uint64:
    """Return output number `counter` of the SplitMix64 generator that starts from `key`."""
    bits = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled
def _fill_uniforms(key: int, start: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = (np.int64(scramble(key, start + row) >> np.uint64(12)) + 0.5) * 2.0**-52


def row_uniforms(block: Block, key: int) -> np.ndarray:
    """Return one number in (0, 1) for each of the block's rows."""
    out = np.empty(len(block.rows if block.kept is None else block.kept))
    _fill_uniforms(key, block.start, out)
    return out if block.kept is None else out[block.kept]


@stored_as("Shortlist")
class Shortlist(NamedTuple):
    """The `limit` rows of least finite rank, in that order; ties go to the earlier row."""

    limit: int
    ranks: np.ndarray
    numbers: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, block: Block, ranks: np.ndarray, limit: int) -> Shortlist:
        picks = np.arange(len(ranks)) if len(ranks) <= limit else _likely_least(ranks, limit)
        picks = picks[np.argsort(ranks[picks], kind="stable")[:limit]]
        picks = picks[ranks[picks] < np.inf]
        rows = dense(take_rows(block.rows, picks))
        return cls(limit, ranks[picks], block.row_numbers(picks), rows)

    def merge(self, other: Shortlist) -> Shortlist:
        ranks, numbers, rows = map(np.concatenate, zip(self[1:], other[1:], strict=True))
        picks = np.lexsort((numbers, ranks))[: self.limit]
        return Shortlist(self.limit, ranks[picks], numbers[picks], rows[picks])


def _likely_least(ranks: np.ndarray, limit: int) -> np.ndarray:
    """Return positions that include the `limit` least ranks, without partitioning them all."""
    picks = np.flatnonzero(ranks <= np.partition(ranks[: 32 * limit], limit)[limit])
    return picks[ranks[picks] <= np.partition(ranks[picks], limit)[limit]]


def draw_rows(block: Block, chances: np.ndarray | None, limit: int, key: int) -> Shortlist:
    """Draw up to `limit` distinct rows, each about in proportion to its chance."""
    ranks = row_uniforms(block, key)
    if chances is not None:
        with np.errstate(divide="ignore", over="ignore"):
            ranks /= chances
    return Shortlist.of(block, ranks, limit)


def merge_each(left: list[Shortlist], right: list[Shortlist]) -> list[Shortlist]:
    return [ours.merge(theirs) for ours, theirs in zip(left, right, strict=True)]

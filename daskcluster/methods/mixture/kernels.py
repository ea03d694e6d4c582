"""Both steps of EM, fused over a strip of rows that stays in the cache."""

from typing import NamedTuple

import numpy as np

from daskcluster.compute.cpu.totals import weights_or_empty
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen, helper
from daskcluster.compute.simd.loads import aligned_zeros, load, store
from daskcluster.compute.simd.masks import below, exceeds, list_bits, where
from daskcluster.compute.simd.powers import exponential
from daskcluster.compute.simd.vectors import (
    Vector,
    broadcast,
    fma,
    greater,
    square_root,
    total,
)

_TILES = 16
_STRIP = _TILES * LANES
_NEGLIGIBLE = 2.0**-53


class Gaussians(NamedTuple):
    means: np.ndarray  # (k, d)
    whiteners: np.ndarray  # (k, d, d) lower triangles; or (k, 1, d) diagonals
    offsets: np.ndarray  # (k,) the log of weight times peak density


class _Scratch(NamedTuple):
    """All but `listed` have a row of the strip in each lane."""

    panels: np.ndarray  # (tiles, d, 16)
    gaps: np.ndarray  # (tiles, d + 1, 16)
    shares: np.ndarray  # (k, strip) log joint densities, and then memberships
    notes: np.ndarray  # (4, strip) the best of those, its component, their relative sum; weights
    listed: np.ndarray

    @classmethod
    def of(cls, gaussians: Gaussians) -> _Scratch:
        k, d = gaussians.means.shape
        shapes = (_TILES, d, LANES), (_TILES, d + 1, LANES), (k, _STRIP), (4, _STRIP)
        panels, gaps, shares, notes = (aligned_zeros(shape, np.float64) for shape in shapes)
        return cls(panels, gaps, shares, notes, np.empty(_STRIP + LANES, np.int32))


@helper
def _whitened_squares(
    panel: np.ndarray, mean: np.ndarray, whitener: np.ndarray, gaps: np.ndarray
) -> Vector:
    squares = broadcast(0.0)
    if len(whitener) == 1:
        for i in range(len(mean)):
            scaled = (load(panel, i, 0) - broadcast(mean[i])) * broadcast(whitener[0, i])
            squares = fma(scaled, scaled, squares)
        return squares
    for i in range(len(mean)):
        store(gaps, i, 0, load(panel, i, 0) - broadcast(mean[i]))
    if len(mean) % 2:
        scaled = load(gaps, 0, 0) * broadcast(whitener[0, 0])
        squares = scaled * scaled
    for i in range(len(mean) % 2, len(mean), 2):
        upper = whitener[np.uintp(i)]
        lower = whitener[np.uintp(i + 1)]
        a = b = broadcast(0.0)
        for j in range(i + 2):
            a = fma(load(gaps, j, 0), broadcast(upper[j]), a)
            b = fma(load(gaps, j, 0), broadcast(lower[j]), b)
        squares = fma(a, a, fma(b, b, squares))
    return squares


@helper
def _expect(strip: np.ndarray, gaussians: Gaussians, scratch: _Scratch) -> None:
    panels, gaps, shares, notes, _ = scratch
    n_tiles = -(-len(strip) // LANES)
    for place in range(n_tiles * LANES):
        row = np.uintp(min(place, len(strip) - 1))
        for feature in range(strip.shape[1]):
            panels[place // LANES, feature, place % LANES] = strip[row, feature]
    for c in range(len(shares)):
        mean = gaussians.means[c]
        for tile in range(n_tiles):
            squares = _whitened_squares(panels[tile], mean, gaussians.whiteners[c], gaps[0])
            store(
                shares, c, tile * LANES, broadcast(gaussians.offsets[c]) - squares * broadcast(0.5)
            )
    for at in range(0, n_tiles * LANES, LANES):
        best = broadcast(-np.inf)
        labels = broadcast(-1.0)
        for c in range(len(shares)):
            labels = where(exceeds(load(shares, c, at), best), broadcast(c), labels)
            best = greater(load(shares, c, at), best)
        sums = broadcast(0.0)
        for c in range(len(shares)):
            store(shares, c, at, exponential(load(shares, c, at) - best))
            sums = sums + load(shares, c, at)
        store(notes, 0, at, best)
        store(notes, 1, at, labels)
        store(notes, 2, at, sums)


@helper
def _weigh_gaps(strip: np.ndarray, mean: np.ndarray, c: int, scratch: _Scratch) -> int:
    """Set the gaps to root(weight) * (row - mean, 1), and return how many tiles they fill."""
    panels, gaps, shares, notes, listed = scratch
    d = len(mean)
    n_tiles = -(-len(strip) // LANES)
    count = 0
    for at in range(0, n_tiles * LANES, LANES):
        count = list_bits(below(broadcast(_NEGLIGIBLE), load(shares, c, at)), at, listed, count)
    if 4 * count > len(strip):
        for tile in range(n_tiles):
            own = load(shares, c, tile * LANES)
            own = where(exceeds(own, broadcast(_NEGLIGIBLE)), own, broadcast(0.0))
            roots = square_root(own * load(notes, 3, tile * LANES))
            for i in range(d):
                store(gaps[tile], i, 0, (load(panels[tile], i, 0) - broadcast(mean[i])) * roots)
            store(gaps[tile], d, 0, roots)
        return n_tiles
    for i in range(d + 1):
        store(gaps[count // LANES], i, 0, broadcast(0.0))
    for place in range(count):
        row = np.uintp(listed[place])
        root = np.sqrt(shares[c, row] * notes[3, row])
        own_gaps = gaps[place // LANES, :, place % LANES]
        for i in range(d):
            own_gaps[i] = (panels[row >> 4, i, row & 15] - mean[i]) * root
        own_gaps[d] = root
    return -(-count // LANES)


@helper
def _two_products(gaps: np.ndarray, n_tiles: int, i: int, j: int, m: int) -> tuple[float, float]:
    a = b = broadcast(0.0)
    for tile in range(n_tiles):
        a = fma(load(gaps[tile], i, 0), load(gaps[tile], j, 0), a)
        b = fma(load(gaps[tile], i, 0), load(gaps[tile], m, 0), b)
    return total(a), total(b)


@compiled
def _add_moments(
    rows: np.ndarray, weights: np.ndarray, gaussians: Gaussians, scratch: _Scratch, out: np.ndarray
) -> float:
    d = rows.shape[1]
    notes = scratch.notes
    likelihood = 0.0
    for first in range(0, len(rows), _STRIP):
        strip = rows[first : first + _STRIP]
        _expect(strip, gaussians, scratch)
        for row in range(len(strip)):
            weight = weights[first + row] if len(weights) else 1.0
            likelihood += weight * (notes[0, row] + np.log(notes[2, row]))
            notes[3, row] = weight / notes[2, row]
        notes[3, len(strip) :] = 0
        for c in range(len(out)):
            n_tiles = _weigh_gaps(strip, gaussians.means[c], c, scratch)
            for i in range(d + 1 if n_tiles else 0):
                if gaussians.whiteners.shape[1] == 1:
                    square, product = _two_products(scratch.gaps, n_tiles, i, i, d)
                    out[c, 0, i] += square
                    out[c, 1, i] += product
                    continue
                for j in range(0, i + 1, 2):
                    one, other = _two_products(scratch.gaps, n_tiles, i, j, min(j + 1, d))
                    out[c, i, j] += one
                    out[c, i, min(j + 1, d)] += other if j < i else 0.0
    return likelihood


def moments(
    rows: np.ndarray, weights: np.ndarray | None, gaussians: Gaussians
) -> tuple[float, np.ndarray]:
    """Return the log likelihood, and each component's weighted products of (row - mean, 1).

    Those are (k, d + 1, d + 1) lower triangles; or (k, 2, d + 1), the diagonals and the last rows.
    """
    k, n_lines, d = gaussians.whiteners.shape
    out = np.zeros((k, n_lines + 1, d + 1))
    scratch = _Scratch.of(gaussians)
    return _add_moments(frozen(rows), weights_or_empty(weights), gaussians, scratch, out), out


@compiled
def _fill_memberships(
    rows: np.ndarray, gaussians: Gaussians, scratch: _Scratch, out: np.ndarray
) -> None:
    notes = scratch.notes
    for first in range(0, len(rows), _STRIP):
        strip = rows[first : first + _STRIP]
        _expect(strip, gaussians, scratch)
        for row in range(len(strip)):
            own = out[first + row]
            own[0] = notes[1, row]
            own[1] = 1 / notes[2, row]
            own[2] = notes[0, row] + np.log(notes[2, row])
            for c in range(len(own) - 3):
                own[3 + c] = scratch.shares[c, row] * own[1]


def memberships(rows: np.ndarray, gaussians: Gaussians, of_all: bool = False) -> np.ndarray:
    """Return each row's label, its probability and the log density; `of_all` adds k probabilities.

    A row that is not finite gets -1 and NaN.
    """
    out = np.empty((len(rows), 3 + of_all * len(gaussians.means)))
    _fill_memberships(frozen(rows), gaussians, _Scratch.of(gaussians), out)
    return out

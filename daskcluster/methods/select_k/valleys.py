"""Measure how far the density of rows dips between neighbouring clusters."""

from typing import NamedTuple

import numpy as np

from daskcluster.methods.select_k.profiles import PLACES

_NEIGHBOURS = 6
_LEAST_DETOUR = 0.9  # a pair is none if a third centre is within this share of its gap from both
_SMOOTHING = 0.1  # as a share of the gap
# Stopping short of the centres keeps the far sides of a hollow cluster from looking like two peaks.
_PROBES = np.linspace(0.1, 0.9, 21)


class Valleys(NamedTuple):
    """For each pair of clusters, the deepest dip between two peaks."""

    depths: np.ndarray  # the log of the lower peak over the dip
    significances: np.ndarray  # their difference, in standard errors


def neighbours(between: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return (n, 2) pairs of `wanted` centres that face each other, given all squared distances."""
    nearest = np.argsort(between, axis=1, kind="stable")[:, 1 : _NEIGHBOURS + 1]
    firsts = np.repeat(np.arange(len(between)), nearest.shape[1])
    pairs = np.unique(np.sort(np.column_stack([firsts, nearest.ravel()]), axis=1), axis=0)
    gaps = between[pairs[:, 0], pairs[:, 1]]
    to_others = between[pairs]
    np.put_along_axis(to_others, pairs[:, None], np.inf, axis=2)
    own_the_middle = to_others.sum(axis=1).min(axis=1) >= gaps
    direct = to_others.max(axis=1).min(axis=1) >= _LEAST_DETOUR**2 * gaps
    return pairs[wanted[pairs].all(axis=1) & own_the_middle & direct & (gaps > 0)]


def grid_steps(rows: np.ndarray) -> np.ndarray:
    """Return the spacing of each feature with four or more evenly spaced values, or else 0."""
    steps = np.zeros(rows.shape[1])
    all_gaps = np.diff(np.sort(rows.T), axis=1)
    for feature in np.flatnonzero((all_gaps > 0).sum(axis=1) >= 3):
        gaps = all_gaps[feature][all_gaps[feature] > 0]
        if 2 * (gaps < 1.01 * gaps.min()).sum() >= len(gaps):
            steps[feature] = gaps.min()
    return steps


def find_valleys(weights: np.ndarray, variances: np.ndarray, grain: np.ndarray) -> Valleys:
    """Smooth each pair's profile, and compare its dip with the lower of the peaks on either side.

    weights, variances : (n_pairs, n_places) totals, and how much they vary by chance
    grain : (n_pairs,) the spacing of rounded values along each line, which must not count as gaps
    """
    widths = np.hypot(_SMOOTHING, grain / 2)[:, None, None]
    window = np.exp(-(((_PROBES[:, None] - PLACES) / widths) ** 2) / 2)
    density = np.einsum("pqx,px->pq", window, weights)
    noise = np.einsum("pqx,px->pq", window**2, variances)
    # Measured in the weight of one row, densities are counts and vary as counts do.
    counts = density * _ratio(density.sum(axis=1), noise.sum(axis=1))[:, None]
    from_left = np.maximum.accumulate(counts, axis=1)
    peaks = np.minimum(from_left, np.maximum.accumulate(counts[:, ::-1], axis=1)[:, ::-1])
    surprises = (peaks - counts) / np.sqrt(peaks + counts + 1)
    deepest = np.arange(len(counts)), surprises.argmax(axis=1)
    peak = peaks[deepest]
    dip = counts[deepest]
    return Valleys(np.log((peak + 0.5) / (dip + 0.5)), _ratio(peak - dip, np.sqrt(peak + dip)))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)


def weakest_links(pairs: np.ndarray, valleys: Valleys) -> Valleys:
    """Keep the valleys that one must cross to reach every cluster, always taking the faintest."""
    islands = np.arange(pairs.max() + 1)
    kept = []
    for link in np.argsort(valleys.significances, kind="stable"):
        first, second = islands[pairs[link]]
        if first != second:
            islands[islands == first] = second
            kept.append(link)
    return Valleys(valleys.depths[kept], valleys.significances[kept])

"""Exact weighted medians of each cluster's features, by histograms that narrow from pass to pass.

A bin holds its values' weight, the least of them and the greatest. Each (cluster, feature) has a
bracket, which is split evenly; a first bin takes the values below it, and a last one those above.
"""

import numpy as np

from daskcluster.compute.cpu.totals import weights_or_empty
from daskcluster.compute.simd.emit import LANES
from daskcluster.compute.simd.jit import compiled, frozen, helper
from daskcluster.compute.simd.loads import (
    aligned_zeros,
    load,
    load_ragged,
    padded,
    store,
    widen_range,
)
from daskcluster.compute.simd.masks import exceeds, list_bits, not_above, where
from daskcluster.compute.simd.vectors import Vector, broadcast

WEIGHT, LEAST, GREATEST = range(3)
_EMPTY = np.array([0, np.inf, -np.inf])
_LOW, _HIGH, _BELOW, _ABOVE = 0, 1, 2, 5  # the rows of a cluster's ends; a bin takes three
_TIED = 1e-12  # weights within this share of a half are a half


@helper
def _add_outside(
    ends: np.ndarray, side: int, column: int, values: Vector, weight: float, marked: Vector
) -> None:
    added = where(marked, broadcast(weight), broadcast(0.0))
    store(ends, side + WEIGHT, column, load(ends, side + WEIGHT, column) + added)
    counted = where(marked, values, broadcast(np.nan))
    widen_range(ends[LEAST:], ends[GREATEST:], side, column, counted)


@compiled
def _fill_bins(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    ends: np.ndarray,
    has_outside: bool,
    bins: np.ndarray,
    inside: np.ndarray,
) -> None:
    n_bins = bins.shape[2] - 2
    for row in range(len(rows)):
        label = np.uint32(labels[row])
        own = ends[label]
        weight = weights[row] if len(weights) else 1.0
        for column in range(0, rows.shape[1] if weight > 0 else 0, LANES):
            values = load_ragged(rows, row, column)
            low = load(own, _LOW, column)
            high = load(own, _HIGH, column)
            if has_outside:
                _add_outside(own, _BELOW, column, values, weight, exceeds(low, values))
                _add_outside(own, _ABOVE, column, values, weight, exceeds(values, high))
            bits = not_above(low, values) & not_above(values, high)
            for i in range(list_bits(bits, column, inside, 0) if bits else 0):
                feature = np.uint32(inside[i])
                value = rows[row, feature]
                share = (value - own[_LOW, feature]) / (own[_HIGH, feature] - own[_LOW, feature])
                place = min(np.intp(share * n_bins), n_bins - 1) if share > 0 else 0
                found = bins[label, feature, np.uintp(1 + place)]
                found[WEIGHT] += weight
                found[LEAST] = min(found[LEAST], value)
                found[GREATEST] = max(found[GREATEST], value)


def bin_values(
    rows: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    brackets: np.ndarray,
    n_bins: int,
    has_outside: bool,
) -> np.ndarray:
    """Return (k, n_features, n_bins + 2, 3) bins; the outer two stay empty unless `has_outside`.

    brackets : (k, n_features, 2), the least and greatest value of each; (inf, inf) holds none
    """
    n_clusters, n_features, _ = brackets.shape
    bins = np.tile(_EMPTY, (n_clusters, n_features, n_bins + 2, 1))
    ends = aligned_zeros((n_clusters, 8, padded(n_features)), np.float64)
    ends[:] = np.array([np.inf, np.inf, *_EMPTY, *_EMPTY])[:, None]
    by_feature = ends.swapaxes(1, 2)[:, :n_features]
    by_feature[..., :_BELOW] = brackets
    arguments = frozen(rows), weights_or_empty(weights), frozen(labels), ends, has_outside, bins
    _fill_bins(*arguments, np.empty(2 * LANES, np.int32))
    bins[:, :, 0] = by_feature[..., _BELOW:_ABOVE]
    bins[:, :, -1] = by_feature[..., _ABOVE:]
    return bins


def merge_bins(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    merges = np.add, np.minimum, np.maximum
    return np.stack([merge(left[..., i], right[..., i]) for i, merge in enumerate(merges)], axis=-1)


@helper
def _reaching(bins: np.ndarray, weight: float) -> tuple[int, float]:
    """Return the first bin that reaches this weight, or else the last; and the weight before it."""
    place = 0
    before = reached = 0.0
    for each in range(len(bins)):
        if bins[each, WEIGHT] > 0:
            place = each
            before = reached
            reached += bins[each, WEIGHT]
            if reached >= weight:
                break
    return place, before


@compiled
def narrow_brackets(
    bins: np.ndarray,
    halves: np.ndarray,
    passed: np.ndarray,
    brackets: np.ndarray,
    medians: np.ndarray,
) -> None:
    """Shrink each bracket to the bin of its median; or set that median, and close the bracket.

    halves : (k,) half of each cluster's weight
    passed : (k, n_features) the weight below these bins; it becomes that below the new bracket
    """
    for cluster, half in enumerate(halves):
        for feature in range(bins.shape[1]):
            own = bins[cluster, feature]
            bracket = brackets[cluster, feature]
            if bracket[0] == np.inf:
                continue
            wanted = half - passed[cluster, feature]
            lower, before = _reaching(own, wanted - _TIED * half)
            upper, _ = _reaching(own, wanted + _TIED * half)
            passed[cluster, feature] += before
            bracket[0] = own[lower, LEAST]
            bracket[1] = own[lower, GREATEST]
            # Half the weight ends exactly between two bins, or one value is left.
            if half > 0 and own[lower, GREATEST] <= own[upper, LEAST]:
                medians[cluster, feature] = (own[lower, GREATEST] + own[upper, LEAST]) / 2
                bracket[:] = np.inf

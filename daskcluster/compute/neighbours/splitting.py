"""Order rows so that each node of a k-d tree is a run of them."""

from functools import partial

import numpy as np

from daskcluster.compute.simd.jit import compiled, helper
from daskcluster.compute.slices import in_slices

MOST_LEVELS = 100
_LEVELS_BY_VALUE = 64  # deeper nodes are halved as they lie, which bounds the depth
_SAMPLED = 12


@helper
def _widest(rows: np.ndarray, start: int, stop: int, step: int) -> tuple[int, float, float]:
    """Return the feature of greatest range among some rows, with its two ends."""
    widest = 0
    widest_low = widest_high = rows[start, 0]
    for feature in range(rows.shape[1]):
        low = high = rows[start, feature]
        for row in range(start + step, stop, step):
            low = min(low, rows[np.uintp(row), feature])
            high = max(high, rows[np.uintp(row), feature])
        if high - low > widest_high - widest_low:
            widest = feature
            widest_low = low
            widest_high = high
    return widest, widest_low, widest_high


@helper
def _imbalance(column: np.ndarray, start: int, stop: int, step: int, value: float) -> float:
    n_below = 0
    for row in range(start, stop, step):
        n_below += column[np.uintp(row)] <= value
    return abs(2 * n_below * step / (stop - start) - 1)


@helper
def _choose_cut(rows: np.ndarray, start: int, stop: int) -> tuple[int, float]:
    """Cut the widest side in the middle, which finds gaps; or, if that is lopsided, at a median."""
    step = max((stop - start) // _SAMPLED, 1)
    feature, low, high = _widest(rows, start, stop, step)
    if low == high:
        feature, low, high = _widest(rows, start, stop, np.intp(1))
    column = rows[:, feature]
    value = (low + high) / 2 if (low + high) / 2 < high else low
    least = _imbalance(column, start, stop, step, value)
    for row in range(start, stop, step):
        if least <= 0.7:
            break
        imbalance = _imbalance(column, start, stop, step, column[row])
        if imbalance < least:
            least = imbalance
            value = column[row]
    return feature, value


@helper
def _partition(
    rows: np.ndarray,
    numbers: np.ndarray,
    start: int,
    stop: int,
    feature: int,
    value: float,
    lists: np.ndarray,
) -> int:
    """Bring the rows up to `value` to the front, and return where they end."""
    # Low rows are listed from the front and high ones from the back, without a branch.
    middle = start
    back = stop - 1
    for row in range(start, stop):
        is_low = rows[np.uintp(row), np.uintp(feature)] <= value
        lists[np.uintp(middle)] = lists[np.uintp(back)] = row
        middle += is_low
        back -= 1 - is_low
    for i in range(min(middle - start, stop - middle)):
        low = np.uintp(lists[np.uintp(middle - 1 - i)])
        high = np.uintp(lists[np.uintp(stop - 1 - i)])
        if low < high:
            break
        numbers[low], numbers[high] = numbers[high], numbers[low]
        for column in range(rows.shape[1]):
            rows[low, column], rows[high, column] = rows[high, column], rows[low, column]
    return middle


@compiled
def _split_runs(
    rows: np.ndarray,
    numbers: np.ndarray,
    levels: np.ndarray,
    features: np.ndarray,
    lists: np.ndarray,
    edges: np.ndarray,
    most_rows: int,
    stops: np.ndarray,
) -> None:
    for run in range(len(edges) - 1):
        start = edges[run]
        stops[0] = edges[run + 1]
        depth = 1
        while depth:
            stop = stops[depth - 1]
            if stop - start <= most_rows:
                start = stop
                depth -= 1
                continue
            level = max(levels[start], levels[stop]) + 1
            feature, value = _choose_cut(rows, start, stop)
            middle = stop
            if level <= _LEVELS_BY_VALUE:
                middle = _partition(rows, numbers, start, stop, feature, value, lists)
            if not start < middle < stop:
                middle = (start + stop) // 2
            levels[middle] = level
            features[middle] = feature
            stops[depth] = middle
            depth += 1


def split_rows(rows: np.ndarray, leaf_rows: int) -> tuple[np.ndarray, ...]:
    """Reorder (n_rows, n_features) float64 in place, whatever the number of threads.

    Returns the rows' old places; the (n_leaves + 1,) edges of the leaves; and for each edge the
    level of its cut, 0 at the two ends, and the feature that is cut.
    """
    n_rows = len(rows)
    numbers = np.arange(n_rows, dtype=np.int32)
    levels = np.zeros(n_rows + 1, np.int8)
    features = np.empty(n_rows + 1, np.int32)
    split = partial(_split_runs, rows, numbers, levels, features, np.empty(n_rows, np.int32))
    edges = np.array([0, n_rows])

    def split_some(most_rows: int, runs: slice) -> None:
        split(edges[runs.start : runs.stop + 1], most_rows, np.empty(MOST_LEVELS, np.intp))

    for most_rows in [*(size for size in (n_rows - 1, n_rows // 16) if size > 4096), leaf_rows]:
        in_slices(partial(split_some, most_rows), len(edges) - 1, 16 * rows.size, n_each=8)
        edges = np.concatenate([[0], np.flatnonzero(levels != 0), [n_rows]])
    return numbers, edges, levels[edges], features[edges]

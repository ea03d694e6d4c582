"""A first look at rows with many features, by products in float32.

A square is |x|^2 + |y|^2 - 2 x.y. Each stride of features is followed by two terms that add its
share of the norms, lowered by all that rounding could add. So after any stride, a plain product is
a lower bound on the square, and far pairs can be dropped early.
"""

import numpy as np

from daskcluster.compute.simd.jit import compiled, helper
from daskcluster.compute.simd.loads import load, store
from daskcluster.compute.simd.masks import not_above
from daskcluster.compute.simd.vectors import Vector, broadcast, floats, fma, greater, lanes, lesser

_STRIDE = 64
_LARGEST = 2.0**40  # clipping only brings rows nearer, and nothing overflows


def n_terms(n_features: int) -> int:
    return n_features + 2 * -(-n_features // _STRIDE)


@helper
def _lowering(n_features: int) -> float:
    return 1 - (n_features + 16) * 2.0**-22


@compiled
def fill_terms(rows: np.ndarray, origin: np.ndarray, scale: float, out: np.ndarray) -> None:
    n_features = rows.shape[1]
    for row in range(len(rows)):
        for start in range(0, n_features, _STRIDE):
            shift = start // _STRIDE * 2
            stop = min(start + _STRIDE, n_features)
            norm = 0.0
            for feature in range(start, stop):
                value = (rows[row, feature] - origin[feature]) * scale
                value = min(max(value, -_LARGEST), _LARGEST)
                out[row, feature + shift] = value
                norm += value * value
            out[row, stop + shift] = norm * _lowering(n_features)
            out[row, stop + shift + 1] = 1


@helper
def fill_factors(panel: np.ndarray, origin: np.ndarray, scale: float, out: np.ndarray) -> None:
    """Give 16 queries what multiplies the terms of a row."""
    n_features = len(panel)
    for start in range(0, n_features, _STRIDE):
        shift = start // _STRIDE * 2
        stop = min(start + _STRIDE, n_features)
        norms = broadcast(0.0)
        for feature in range(start, stop):
            values = (load(panel, feature, 0) - broadcast(origin[feature])) * broadcast(scale)
            values = lesser(greater(values, broadcast(-_LARGEST)), broadcast(_LARGEST))
            store(out, feature + shift, 0, values * broadcast(-2.0))
            norms = fma(values, values, norms)
        store(out, stop + shift, 0, broadcast(1.0))
        store(out, stop + shift + 1, 0, norms * broadcast(_lowering(n_features)))


@helper
def screen_four(
    terms: np.ndarray, first: int, last: int, factors: np.ndarray, limits: Vector
) -> int:
    """Return a bit for each of four rows that may be within some lane's limit."""
    w = terms[np.uintp(first)]
    x = terms[np.uintp(min(first + 1, last))]
    y = terms[np.uintp(min(first + 2, last))]
    z = terms[np.uintp(min(first + 3, last))]
    a = b = c = d = floats(0.0)
    start = 0
    while start < len(w):
        stop = min(start + _STRIDE + 2, len(w))
        for i in range(np.uintp(start), np.uintp(stop)):
            values = lanes(factors, i)
            a = fma(values, floats(w[i]), a)
            b = fma(values, floats(x[i]), b)
            c = fma(values, floats(y[i]), c)
            d = fma(values, floats(z[i]), d)
        if not not_above(lesser(lesser(a, b), lesser(c, d)), limits):
            return 0
        start = stop
    near = (not_above(a, limits) != 0) + 2 * (not_above(b, limits) != 0)
    return near + 4 * (not_above(c, limits) != 0) + 8 * (not_above(d, limits) != 0)

"""Costs between a panel and some rows, by direct differences in float64.

A panel is (n_features, 16) float64: 16 rows, one in each lane.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from daskcluster.compute.simd import emit
from daskcluster.compute.simd.emit import DOUBLE_LANES, HAS_WIDE_REGISTERS, LANES
from daskcluster.compute.simd.jit import compiled, helper
from daskcluster.compute.simd.loads import load, store
from daskcluster.compute.simd.powers import power
from daskcluster.compute.simd.vectors import DOUBLES, Vector, absolute, broadcast, fma

PRODUCTS = 0.0  # in place of p: dot products rather than distances
_AT_ONCE = 4 if HAS_WIDE_REGISTERS else 2  # the sums that stay in registers


@helper
def fill_panel(rows: np.ndarray, first: int, panel: np.ndarray) -> None:
    """Lay `rows[first:first + 16]` along the lanes, repeating the very last."""
    for lane in range(LANES):
        row = np.uintp(min(first + lane, len(rows) - 1))
        for feature in range(len(panel)):
            panel[feature, lane] = rows[row, feature]


@compiled
def fill_squares(row: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """Set `out`, (n_panels, 16), to the squared distances from one row."""
    for number, panel in enumerate(panels):
        sums = broadcast(0.0)
        for feature, value in enumerate(row):
            gaps = load(panel, feature, 0) - broadcast(value)
            sums = fma(gaps, gaps, sums)
        store(out, number, 0, sums)


def _four_sums(add_term: Callable[[Any, Any, Any, Any], Any]) -> Any:
    """Make an operation on a panel and float64 `rows[first:first + 4]`, repeating the very last.

    `add_term(builder, the panel's values, a row's value, the sum so far)` emits the next sum.
    """

    @intrinsic
    def operation(_: Any, panel: Any, rows: Any, first: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            number = args[2].type
            n_features = emit.axis_length(context, builder, panel, args[0], axis=0)
            last = builder.sub(emit.axis_length(context, builder, rows, args[1], axis=0), number(1))
            starts = []
            for offset in range(4):
                row = builder.add(args[2], number(offset))
                row = builder.select(builder.icmp_signed("<", row, last), row, last)
                starts.append(emit.address(context, builder, rows, args[1], row))
            sums = [cgutils.alloca_once_value(builder, DOUBLE_LANES(None)) for _ in starts]
            for group in range(0, 4, _AT_ONCE):
                with cgutils.for_range(builder, n_features) as loop:
                    place = emit.address(context, builder, panel, args[0], loop.index)
                    lanes = emit.load_lanes(builder, place, DOUBLE_LANES.element)
                    for i in range(group, group + _AT_ONCE):
                        value = builder.load(builder.gep(starts[i], [loop.index]))
                        terms = lanes, emit.splat(builder, value), builder.load(sums[i])
                        builder.store(add_term(builder, *terms), sums[i])
            return context.make_tuple(builder, signature.return_type, list(map(builder.load, sums)))

        return types.UniTuple(DOUBLES, 4)(panel, rows, types.intp), write

    return operation


def _add_product(builder: Any, lanes: Any, value: Any, total: Any) -> Any:
    return emit.lanewise(builder, "fmuladd", lanes, value, total)


def _add_square(builder: Any, lanes: Any, value: Any, total: Any) -> Any:
    gaps = builder.fsub(lanes, value)
    return _add_product(builder, gaps, gaps, total)


def _add_gap(builder: Any, lanes: Any, value: Any, total: Any) -> Any:
    return builder.fadd(total, emit.lanewise(builder, "fabs", builder.fsub(lanes, value)))


four_squares = _four_sums(_add_square)
_four_products = _four_sums(_add_product)
_four_gaps = _four_sums(_add_gap)


@helper
def _powers(panel: np.ndarray, rows: np.ndarray, row: int, p: float) -> Vector:
    sums = broadcast(0.0)
    for feature in range(len(panel) if row < len(rows) else 0):
        sums = sums + power(absolute(load(panel, feature, 0) - broadcast(rows[row, feature])), p)
    return sums


@helper
def four_costs(panel: np.ndarray, rows: np.ndarray, first: int, p: float) -> tuple:
    """Return the panel's costs from each of float64 `rows[first:first + 4]`, as far as they go."""
    if p == 2:
        return four_squares(panel, rows, first)
    if p == 1:
        return _four_gaps(panel, rows, first)
    if p == PRODUCTS:
        return _four_products(panel, rows, first)
    zeros = broadcast(0.0)
    sums = zeros, zeros, zeros, zeros
    for row in range(first, first + 4):  # as a loop, the long code for powers is compiled once
        sums = sums[1], sums[2], sums[3], _powers(panel, rows, row, p)
    return sums

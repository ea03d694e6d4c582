"""Compare vectors, and list the lanes that pass, without branches for the CPU to mispredict."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from daskcluster.compute.simd import emit
from daskcluster.compute.simd.emit import INT32, LANES
from daskcluster.compute.simd.jit import helper
from daskcluster.compute.simd.vectors import Lanes

_MASK = Lanes(types.boolean)
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_SET_PLACES = np.argsort(-_BITS, kind="stable").astype(np.int32)  # for each byte


def _as_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))


@intrinsic
def exceeds(_: Any, left: Any, right: Any) -> Any:
    """Mark the lanes where `left > right`, which NaN never is."""
    return _MASK(left, left), emit.plainly(lambda builder, *pair: builder.fcmp_ordered(">", *pair))


@intrinsic
def equals(_: Any, left: Any, right: Any) -> Any:
    return _MASK(left, left), emit.plainly(lambda builder, *pair: builder.fcmp_ordered("==", *pair))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen(_MASK, chosen, chosen), emit.plainly(ir.IRBuilder.select)


@intrinsic
def not_above(_: Any, left: Any, right: Any) -> Any:
    """Return a bit for each lane, set unless `left > right`; so NaN sets it."""

    def write(builder: Any, *pair: Any) -> Any:
        return _as_bits(builder, builder.fcmp_unordered("<=", *pair))

    return types.int64(left, left), emit.plainly(write)


@helper
def below(left: Any, right: Any) -> int:
    """Return a bit for each lane where `left < right`."""
    return not_above(right, left) ^ (2**LANES - 1)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the place of the lowest set bit. `bits &= bits - 1` then clears it."""
    return types.int64(types.int64), emit.plainly(lambda b, word: b.cttz(word, ir.IntType(1)(1)))


@intrinsic
def differing(_: Any, left: Any, right: Any) -> Any:
    """Return a bit for each lane where two vectors of integers differ."""

    def write(builder: Any, *pair: Any) -> Any:
        return _as_bits(builder, builder.icmp_signed("!=", *pair))

    return types.int64(left, left), emit.plainly(write)


@intrinsic
def first_of_each(_: Any, labels: Any) -> Any:
    """Return a bit for each lane whose label, which is not negative, no earlier lane has."""

    def write(builder: Any, vector: Any) -> Any:
        none = vector.type([-1] * LANES)
        first = ir.VectorType(ir.IntType(1), LANES)([1] * LANES)
        for shift in range(1, LANES):
            earlier = emit.shuffle(builder, none, vector, range(LANES - shift, 2 * LANES - shift))
            first = builder.and_(first, builder.icmp_signed("!=", vector, earlier))
        return _as_bits(builder, first)

    return types.int64(labels), emit.plainly(write)


@intrinsic
def _list_byte(_: Any, table: Any, byte: Any, first: Any, listed: Any, count: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = emit.load_lanes(
            builder, emit.address(context, builder, table, *args[:2]), INT32, 8
        )
        places = builder.add(places, emit.splat(builder, args[2], 8))
        emit.store_lanes(builder, places, emit.address(context, builder, listed, *args[3:]))
        return builder.add(args[4], builder.ctpop(args[1]))

    return types.intp(table, types.intp, types.int32, listed, types.intp), write


@helper
def list_bits(bits: int, first: int, listed: np.ndarray, count: int) -> int:
    """Append `first` plus the place of each set bit to int32 `listed`; return the new count.

    It overwrites up to 8 entries after them.
    """
    count = _list_byte(_SET_PLACES, bits & 255, first, listed, count)
    return _list_byte(_SET_PLACES, bits >> 8, first + 8, listed, count)

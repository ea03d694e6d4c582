"""Explicit SIMD for numba: vectors of 16 numbers, and arithmetic on them.

LLVM splits each vector into whatever registers the CPU has, so the layout of data is the same
everywhere. Arrays given to these operations must be C-contiguous, and indices are not checked.
"""

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from daskcluster.compute.simd import emit
from daskcluster.compute.simd.emit import LANES

Vector = Any
ROUNDER = 1.5 * 2**52  # adding it leaves the nearest whole number in the lowest bits


class Lanes(types.Type):
    """Numba's name for a vector."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


DOUBLES = Lanes(types.float64)
FLOATS = Lanes(types.float32)


@intrinsic
def lanes(_: Any, array: Any, index: Any) -> Any:
    """Return the 16 values that start at `array[index]`."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = emit.address(context, builder, array, *args)
        return emit.load_lanes(builder, pointer, context.get_value_type(array.dtype))

    return Lanes(array.dtype)(array, types.intp), write


@intrinsic
def put(_: Any, array: Any, index: Any, values: Any) -> Any:
    """Set the 16 values that start at `array[index]`."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit.store_lanes(builder, args[2], emit.address(context, builder, array, *args[:2]))

    return types.void(array, types.intp, Lanes(array.dtype)), write


@intrinsic
def gather(_: Any, array: Any, indices: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = emit.address(context, builder, array, args[0])
        values = ir.VectorType(context.get_value_type(array.dtype), LANES)(ir.Undefined)
        for lane in map(emit.INT32, range(LANES)):
            value = builder.load(builder.gep(first, [builder.extract_element(args[1], lane)]))
            values = builder.insert_element(values, value, lane)
        return values

    return Lanes(array.dtype)(array, indices), write


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Repeat a number as float64."""
    return DOUBLES(types.float64), emit.plainly(emit.splat)


@intrinsic
def floats(_: Any, value: Any) -> Any:
    return FLOATS(types.float32), emit.plainly(emit.splat)


@intrinsic
def integers(_: Any, value: Any) -> Any:
    return Lanes(types.int32)(types.int32), emit.plainly(emit.splat)


@intrinsic
def total(_: Any, values: Any) -> Any:
    return values.dtype(values), emit.plainly(lambda b, vector: emit.fold_lanes(b, vector, b.fadd))


@intrinsic
def highest(_: Any, values: Any) -> Any:
    def write(builder: Any, vector: Any) -> Any:
        return emit.fold_lanes(builder, vector, partial(emit.extreme, builder, ">"))

    return values.dtype(values), emit.plainly(write)


def _define(write: Any) -> Any:
    """Make an operation on vectors of one type from `write(builder, *vectors)`."""

    @intrinsic
    def operation(_: Any, *vectors: Any) -> Any:
        def unpack(builder: Any, packed: Any) -> Any:
            return write(builder, *(builder.extract_value(packed, i) for i in range(len(vectors))))

        return vectors[0](types.StarArgTuple.from_types(vectors)), emit.plainly(unpack)

    return operation


def _define_function(name: str) -> Any:
    return _define(lambda builder, *vectors: emit.lanewise(builder, name, *vectors))


def _define_operator(symbol: Any, write: Any) -> None:
    operation = _define(write)

    @overload(symbol, jit_options={"forceinline": True})
    def for_vectors(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if isinstance(left, Lanes) and left == right else None


absolute = _define_function("fabs")
square_root = _define_function("sqrt")
fma = _define_function("fmuladd")
lesser = _define(lambda builder, *pair: emit.extreme(builder, "<", *pair))
greater = _define(lambda builder, *pair: emit.extreme(builder, ">", *pair))
_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)

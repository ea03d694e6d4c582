"""Explicit SIMD for numba: a vector of 16 floats and a few operations on it.

LLVM splits each vector into whatever registers the CPU has, so the layout of data is the same
everywhere. Arrays given to these operations must be C-contiguous.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from daskcluster.blocks.jit import helper

LANES = 16
INT32 = ir.IntType(32)
_ROUNDER = 1.5 * 2**52  # adding it leaves the nearest whole number in the lowest bits


def padded(length: int) -> int:
    """Round up to whole vectors."""
    return -(-length // LANES) * LANES


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Allocate on a cache line, with room after the end for one overhanging `store`."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 192, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def pad_columns(array: np.ndarray) -> np.ndarray:
    """Copy to float64, with zeros up to a whole number of vectors."""
    result = aligned_zeros((len(array), padded(array.shape[1])), np.float64)
    result[:, : array.shape[1]] = array
    return result


class Doubles(types.Type):
    """Numba's name for a vector of 16 float64."""


DOUBLES = Doubles("Doubles")


@register_model(Doubles)
class _DoublesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, doubles: Doubles) -> None:
        super().__init__(manager, doubles, ir.VectorType(ir.DoubleType(), LANES))


def address(context: Any, builder: Any, array_type: Any, array: Any, *index: Any) -> Any:
    """Emit the address of `array[index]`; indices left out are zero."""
    view = context.make_array(array_type)(context, builder, array)
    zeros = [cgutils.intp_t(0)] * (array_type.ndim - len(index))
    return cgutils.get_item_pointer(context, builder, array_type, view, [*index, *zeros])


def load_lanes(builder: Any, pointer: Any, element: Any) -> Any:
    vector = ir.VectorType(element, LANES)
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), typ=vector, align=1)


def store_lanes(builder: Any, vector: Any, pointer: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def splat(builder: Any, scalar: Any) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, one, one, [0] * LANES)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def emit_prefetch(builder: Any, pointer: Any) -> None:
    pointer = builder.bitcast(pointer, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(3), INT32(1))


def _widen(builder: Any, vector: Any) -> Any:
    doubles = ir.VectorType(ir.DoubleType(), LANES)
    return vector if vector.type == doubles else builder.fpext(vector, doubles)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return `array[row, column:column + 16]` as doubles; the columns must exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, array, *args)
        return _widen(builder, load_lanes(builder, pointer, context.get_value_type(array.dtype)))

    return DOUBLES(array, types.intp, types.intp), emit


@intrinsic
def load_ragged(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Like `load`, with zeros for columns past the row's end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(array.dtype), LANES)
        pointer = builder.bitcast(address(context, builder, array, *args), vector.as_pointer())
        shape = context.make_array(array)(context, builder, args[0]).shape
        left = builder.trunc(builder.sub(builder.extract_value(shape, 1), args[2]), INT32)
        lane = ir.VectorType(INT32, LANES)(list(range(LANES)))
        exists = builder.icmp_signed("<", lane, splat(builder, left))
        name = f"llvm.masked.load.v{LANES}f{array.dtype.bitwidth}.p0"
        return _widen(builder, call(builder, name, vector, pointer, INT32(4), exists, vector(None)))

    return DOUBLES(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, values: Any) -> Any:
    """Set `array[row, column:column + 16]`, rounding to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        *place, vector = args
        if array.dtype == types.float32:
            vector = builder.fptrunc(vector, ir.VectorType(ir.FloatType(), LANES))
        elif array.dtype == types.int16:
            shifted = builder.fadd(vector, vector.type([_ROUNDER] * LANES))
            bits = builder.bitcast(shifted, ir.VectorType(ir.IntType(64), LANES))
            vector = builder.trunc(bits, ir.VectorType(ir.IntType(16), LANES))
        store_lanes(builder, vector, address(context, builder, array, *place))

    return types.void(array, types.intp, types.intp, DOUBLES), emit


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    return DOUBLES(types.float64), lambda context, builder, _, args: splat(builder, args[0])


@intrinsic
def total(_: Any, values: Any) -> Any:
    """Add the lanes, by halves, so that every CPU rounds alike."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (vector,) = args
        while half := vector.type.count // 2:
            low = shuffle(builder, vector, vector, range(half))
            vector = builder.fadd(low, shuffle(builder, vector, vector, range(half, 2 * half)))
        return builder.extract_element(vector, INT32(0))

    return types.float64(DOUBLES), emit


def not_above(builder: Any, left: Any, right: Any) -> Any:
    """Emit one bit for each lane, set unless `left > right`; so NaN sets it."""
    return builder.bitcast(builder.fcmp_unordered("<=", left, right), ir.IntType(LANES))


@intrinsic
def lanes_not_above(_: Any, left: Any, right: Any, start: Any) -> Any:
    """Compare 16 float32 of two arrays, from `start` on, into the bits of a number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = (
            load_lanes(builder, address(context, builder, kind, array, args[2]), ir.FloatType())
            for kind, array in zip((left, right), args, strict=False)
        )
        return builder.zext(not_above(builder, *vectors), ir.IntType(64))

    return types.int64(left, right, types.intp), emit


@intrinsic
def select(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose between two numbers without a branch, which would keep a loop from vectorising."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*args)

    return chosen(types.boolean, chosen, chosen), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def _prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Start bringing `array[row, column]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit_prefetch(builder, address(context, builder, array, *args))

    return types.void(array, types.intp, types.intp), emit


@intrinsic
def exponential(_: Any, values: Any) -> Any:
    """Return exp(x) for x <= 0, to about 1e-14; exactly 0 below -700, and NaN for NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,) = args

        def constant(value: float) -> Any:
            return x.type([value] * LANES)

        def multiply_add(*terms: Any) -> Any:
            return call(builder, f"llvm.fmuladd.v{LANES}f64", x.type, *terms)

        # x = n log(2) + rest. The exponent's bias rides along, ready to be shifted into place.
        rounder = constant(_ROUNDER + 1023)
        shifted = multiply_add(x, constant(1 / math.log(2)), rounder)
        rest = multiply_add(builder.fsub(shifted, rounder), constant(-math.log(2)), x)
        series = constant(1 / math.factorial(12))
        for order in reversed(range(12)):
            series = multiply_add(series, rest, constant(1 / math.factorial(order)))
        bits = builder.bitcast(shifted, ir.VectorType(ir.IntType(64), LANES))
        power = builder.bitcast(builder.shl(bits, bits.type([52] * LANES)), x.type)
        tiny = builder.fcmp_ordered("<", x, constant(-700))
        return builder.select(tiny, constant(0), builder.fmul(series, power))

    return DOUBLES(DOUBLES), emit


def _define_function(name: str) -> Any:
    """Wrap an LLVM intrinsic that takes vectors and returns one."""

    @intrinsic
    def lanewise(_: Any, *vectors: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = cgutils.unpack_tuple(builder, args[0])
            return call(builder, f"llvm.{name}.v{LANES}f64", operands[0].type, *operands)

        return DOUBLES(types.StarArgTuple.from_types(vectors)), emit

    return lanewise


def _define_extreme(comparison: str) -> Any:
    @intrinsic
    def extreme(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *args), *args)

        return DOUBLES(DOUBLES, DOUBLES), emit

    return extreme


def _define_operator(symbol: Any, instruction: str) -> None:
    @intrinsic
    def lanewise(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return DOUBLES(DOUBLES, DOUBLES), emit

    @overload(symbol, jit_options={"forceinline": True})
    def for_vectors(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return lanewise(left, right)

        return apply if left == right == DOUBLES else None


absolute, square_root = _define_function("fabs"), _define_function("sqrt")
fma, raised = _define_function("fmuladd"), _define_function("pow")
lesser, greater = _define_extreme("<"), _define_extreme(">")
_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@helper
def squared_distance(rows: np.ndarray, row: int, centers: np.ndarray, center: int) -> float:
    """Measure by direct differences in float64; `centers` comes from `pad_columns`."""
    squares = broadcast(0.0)
    for column in range(0, rows.shape[1], LANES):
        gap = load_ragged(rows, row, column) - load(centers, center, column)
        squares = squares + gap * gap
    return total(squares)


@helper
def list_bits(bits: int, first: int, listed: np.ndarray, count: int) -> int:
    """Append `first` plus the place of each set bit to `listed[:count]`; return the new count."""
    while bits:
        listed[np.uintp(count)] = first + lowest_bit(bits)
        count += 1
        bits &= bits - 1
    return count


@helper
def prefetch_row(array: np.ndarray, row: int, most_bytes: int) -> None:
    """Start bringing the front of a row into the cache."""
    n_columns = min(array.shape[1], most_bytes // array.itemsize)
    for column in range(0, n_columns, 64 // array.itemsize):
        _prefetch(array, row, column)
    _prefetch(array, row, n_columns - 1)  # a row need not start on a cache line

"""Read and write a matrix's rows as vectors of 16 float64, whatever its own type."""

import ctypes
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from daskcluster.compute.simd import emit
from daskcluster.compute.simd.emit import DOUBLE_LANES, INT32, LANES
from daskcluster.compute.simd.jit import helper
from daskcluster.compute.simd.vectors import (
    DOUBLES,
    ROUNDER,
    Vector,
    broadcast,
    greater,
    lesser,
    total,
)

NARROW = 4  # up to so many features, single numbers are faster than vectors


def padded(length: int) -> int:
    """Round up to whole vectors."""
    return -(-length // LANES) * LANES


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Allocate on a cache line."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(
        shape, dtype, memory, -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64
    )


def pad_columns(array: np.ndarray) -> np.ndarray:
    """Copy to float64, with zeros up to a whole number of vectors."""
    result = aligned_zeros((len(array), padded(array.shape[1])), np.float64)
    result[:, : array.shape[1]] = array
    return result


def as_panels(rows: np.ndarray) -> np.ndarray:
    """Lay rows along the lanes, as (n_panels, n_features, 16) float64."""
    filled = np.zeros((padded(len(rows)), rows.shape[1]))
    filled[: len(rows)] = rows
    panels = aligned_zeros((len(filled) // LANES, rows.shape[1], LANES), np.float64)
    panels[:] = filled.reshape(-1, LANES, rows.shape[1]).swapaxes(1, 2)
    return panels


def _widen(builder: Any, vector: Any) -> Any:
    return vector if vector.type == DOUBLE_LANES else builder.fpext(vector, DOUBLE_LANES)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return `array[row, column:column + 16]`; the columns must exist."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = emit.address(context, builder, array, *args)
        element = array.dtype
        return _widen(builder, emit.load_lanes(builder, pointer, context.get_value_type(element)))

    return DOUBLES(array, types.intp, types.intp), write


@intrinsic
def load_ragged(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Like `load`, with zeros for columns past the row's end."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(array.dtype), LANES)
        pointer = builder.bitcast(emit.address(context, builder, array, *args), vector.as_pointer())
        left = builder.sub(emit.axis_length(context, builder, array, args[0], axis=1), args[2])
        lane = ir.VectorType(INT32, LANES)(list(range(LANES)))
        exists = builder.icmp_signed("<", lane, emit.splat(builder, builder.trunc(left, INT32)))
        name = f"llvm.masked.load.v{LANES}f{array.dtype.bitwidth}.p0"
        for line in range(array.dtype.bitwidth // 32):  # masked loads get no prefetch from the CPU
            first = builder.bitcast(pointer, cgutils.voidptr_t)
            emit.prefetch(builder, builder.gep(first, [INT32(4096 + 64 * line)]))
        values = emit.call(builder, name, vector, pointer, INT32(4), exists, vector(None))
        return _widen(builder, values)

    return DOUBLES(array, types.intp, types.intp), write


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, values: Any) -> Any:
    """Set `array[row, column:column + 16]`, rounding to the array's type."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        *place, vector = args
        if array.dtype == types.float32:
            vector = builder.fptrunc(vector, ir.VectorType(ir.FloatType(), LANES))
        elif array.dtype == types.int32:
            vector = builder.fptosi(vector, ir.VectorType(INT32, LANES))
        elif array.dtype == types.int16:
            shifted = builder.fadd(vector, vector.type([ROUNDER] * LANES))
            bits = builder.bitcast(shifted, ir.VectorType(ir.IntType(64), LANES))
            vector = builder.trunc(bits, ir.VectorType(ir.IntType(16), LANES))
        emit.store_lanes(builder, vector, emit.address(context, builder, array, *place))

    return types.void(array, types.intp, types.intp, DOUBLES), write


@helper
def widen_range(lows: np.ndarray, highs: np.ndarray, row: int, column: int, values: Vector) -> None:
    """Make the range at `[row, column:column + 16]` take in the values that are not NaN."""
    zero = broadcast(0.0)  # or LLVM would choose masked stores, which crawl on AMD's CPUs
    store(lows, row, column, lesser(values, load(lows, row, column)) + zero)
    store(highs, row, column, greater(values, load(highs, row, column)) + zero)


@intrinsic
def prefetch_row(_: Any, array: Any, row: Any, most_bytes: Any) -> Any:
    """Start bringing the front of a row into the cache."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        number = args[1].type
        size = array.dtype.bitwidth // 8
        first = builder.bitcast(emit.address(context, builder, array, *args[:2]), cgutils.voidptr_t)
        n_bytes = builder.mul(
            emit.axis_length(context, builder, array, args[0], axis=1), number(size)
        )
        n_bytes = builder.select(builder.icmp_signed("<", n_bytes, args[2]), n_bytes, args[2])
        with cgutils.for_range_slice(builder, number(0), n_bytes, number(64)) as (offset, _):
            emit.prefetch(builder, builder.gep(first, [offset]))
        # A row need not start on a cache line.
        emit.prefetch(builder, builder.gep(first, [builder.sub(n_bytes, number(1))]))

    return types.void(array, types.intp, types.intp), write


@helper
def squared_distance(rows: np.ndarray, row: int, centers: np.ndarray, center: int) -> float:
    """Measure by direct differences; `centers` comes from `pad_columns`."""
    if rows.shape[1] <= NARROW:
        square = 0.0
        for feature in range(rows.shape[1]):
            square += (rows[np.uintp(row), feature] - centers[np.uintp(center), feature]) ** 2
        return square
    squares = broadcast(0.0)
    for column in range(0, rows.shape[1], LANES):
        gap = load_ragged(rows, row, column) - load(centers, center, column)
        squares = squares + gap * gap  # not fused, so that every CPU rounds alike
    return total(squares)

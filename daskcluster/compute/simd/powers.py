"""Exponentials and powers of float64 vectors. LLVM's own take one lane at a time."""

import math
from itertools import batched
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from daskcluster.compute.simd import emit
from daskcluster.compute.simd.emit import DOUBLE_LANES, LANES
from daskcluster.compute.simd.jit import helper
from daskcluster.compute.simd.masks import exceeds, where
from daskcluster.compute.simd.vectors import (
    DOUBLES,
    ROUNDER,
    Vector,
    broadcast,
    lesser,
    square_root,
)

_BITS = ir.VectorType(ir.IntType(64), LANES)
_SMALLEST_NORMAL = np.finfo(np.float64).smallest_normal


def _constant(value: float) -> Any:
    return DOUBLE_LANES([value] * LANES)


def _bits(value: int) -> Any:
    return _BITS([value] * LANES)


def _bits_of(value: float) -> int:
    return int(np.float64(value).view(np.int64))


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """The coefficients start from the constant term.

    Terms are joined in pairs (Estrin's scheme), since in Horner's each step waits for the last.
    """
    terms = list(map(_constant, coefficients))
    while len(terms) > 1:
        terms = [
            emit.lanewise(builder, "fmuladd", pair[1], x, pair[0]) if len(pair) == 2 else pair[0]
            for pair in batched(terms, 2, strict=False)
        ]
        x = builder.fmul(x, x)
    return terms[0]


@intrinsic
def exponential(_: Any, values: Any) -> Any:
    """Return exp(x) for x <= 710, to about 1e-14; exactly 0 below -700, and NaN for NaN."""

    def write(builder: Any, x: Any) -> Any:
        # x = n log(2) + rest. The exponent's bias rides along, ready to be shifted into place.
        rounder = _constant(ROUNDER + 1023)
        shifted = emit.lanewise(builder, "fmuladd", x, _constant(1 / math.log(2)), rounder)
        n = builder.fsub(shifted, rounder)
        rest = emit.lanewise(builder, "fmuladd", n, _constant(-math.log(2)), x)
        series = _polynomial(builder, rest, [1 / math.factorial(order) for order in range(13)])
        exponents = builder.shl(builder.bitcast(shifted, _BITS), _bits(52))
        scale = builder.bitcast(exponents, DOUBLE_LANES)
        tiny = builder.fcmp_ordered("<", x, _constant(-700))
        return builder.select(tiny, _constant(0), builder.fmul(series, scale))

    return DOUBLES(DOUBLES), emit.plainly(write)


@intrinsic
def _logarithm(_: Any, values: Any) -> Any:
    """Return log(x) for finite x of at least the smallest normal number."""

    def write(builder: Any, x: Any) -> Any:
        # x = 2^n m, with m between sqrt(1/2) and sqrt(2).
        lowest = _bits_of(math.sqrt(0.5))
        bits = builder.add(builder.bitcast(x, _BITS), _bits(_bits_of(1) - lowest))
        biased = builder.or_(builder.lshr(bits, _bits(52)), _bits(_bits_of(ROUNDER)))
        n = builder.fsub(builder.bitcast(biased, DOUBLE_LANES), _constant(ROUNDER + 1023))
        fraction = builder.and_(bits, _bits(2**52 - 1))
        m = builder.bitcast(builder.add(fraction, _bits(lowest)), DOUBLE_LANES)
        # log(m) = 2 atanh(s).
        s = builder.fdiv(builder.fsub(m, _constant(1)), builder.fadd(m, _constant(1)))
        series = _polynomial(builder, builder.fmul(s, s), [2 / odd for odd in range(1, 20, 2)])
        whole = builder.fmul(n, _constant(math.log(2)))
        return emit.lanewise(builder, "fmuladd", series, s, whole)

    return DOUBLES(DOUBLES), emit.plainly(write)


@helper
def power(values: Vector, exponent: float) -> Vector:
    """Raise values >= 0. Whole and half exponents are several times quicker."""
    halves = int(2 * exponent)
    if halves != 2 * exponent:
        raised = exponential(lesser(_logarithm(values) * broadcast(exponent), broadcast(710.0)))
        raised = where(exceeds(values, broadcast(_SMALLEST_NORMAL)), raised, values)
        return where(exceeds(broadcast(np.inf), values), raised, values)
    result = square_root(values) if halves % 2 else broadcast(1.0)
    for _ in range(halves // 2):
        result = result * values
    return result

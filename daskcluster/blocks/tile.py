"""The innermost loop: a few rows against panels of 16 centres, without leaving the registers.

A score is the squared gap along the main axis, plus |x|^2 + |c|^2 - 2 x.c for the rest, with the
slack added to the dot product. Up to a tiny relative error, it bounds the squared distance from
below. A word of a direction is one float32 or two int16, and the same loop serves both. No
rows x k matrix ever exists.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from daskcluster.blocks.vectors import (
    INT32,
    LANES,
    address,
    call,
    emit_prefetch,
    load_lanes,
    not_above,
    shuffle,
    splat,
    store_lanes,
)

_FLOAT = ir.FloatType()
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(INT32, LANES)
_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()

HAS_PAIRED_PRODUCTS = _TRIPLE.startswith("x86")
# Enough rows to keep the multipliers busy, and few enough that their sums stay in registers.
TILE_ROWS = (
    8 if "+avx512f" in _FEATURES else 4 if "+avx" in _FEATURES or "x86" not in _TRIPLE else 2
)
# With 32 registers, two panels can share each load of a row, and loads are what limits one.
_PANELS_AT_ONCE = 2 if "+avx512f" in _FEATURES else 1
LOOKAHEAD = 32  # picks that a tile may read past its start; pruning defeats the CPU's own prefetch
MARGIN = 2.0**-20  # relative to its terms, more than a score's few float32 steps can be off by


class Tile(NamedTuple):
    """The operands of the tile. Rows are those of one strip, and panels those of one group."""

    directions: np.ndarray  # (n_rows, width)
    lengths: np.ndarray  # (n_rows,) float32
    positions: np.ndarray  # (n_rows,) float32
    picks: np.ndarray  # (>= n_picks + LOOKAHEAD,) intp, the rows to score
    panels: np.ndarray  # (n_panels, n_words, 16 words), of the directions' type
    terms: np.ndarray  # (n_panels, 3, 16) float32: |c|^2, the factor of |x| * dot, the position
    slack: float


class _Emitter:
    """Writes the LLVM code that both kinds of tile share."""

    def __init__(self, context: Any, builder: Any, tile_type: Any, tile: Any, start: Any) -> None:
        self.context, self.builder = context, builder
        values = cgutils.unpack_tuple(builder, tile)
        self.tile = Tile(*zip(tile_type.types, values, strict=True))  # type: ignore[arg-type]
        self.paired = tile_type.types[0].dtype == types.int16
        self.rows = self._picked(start)

    def at(self, array: Any, *index: Any) -> Any:
        return address(self.context, self.builder, *array, *index)

    def variables(self, initial: Any) -> list[Any]:
        return [cgutils.alloca_once_value(self.builder, initial) for _ in self.rows]

    def _panel_length(self, axis: int) -> Any:
        kind, panels = self.tile.panels
        shape = self.context.make_array(kind)(self.context, self.builder, panels).shape
        return self.builder.extract_value(shape, axis)

    def scores(self, panels: list[Any]) -> Iterator[list[Any]]:
        """Emit, for each of these panels, each row's 16 scores."""
        builder, tile = self.builder, self.tile
        for panel, dots in zip(panels, self._dot_products(panels), strict=True):
            squares, factors, positions = (
                load_lanes(builder, self.at(tile.terms, panel, panel.type(term)), _FLOAT)
                for term in range(3)
            )
            scores = []
            for row, dot in zip(self.rows, dots, strict=True):
                length, others = self._scalar(tile.lengths, row), squares
                if self.paired:  # float32 directions need no main axis
                    gap = builder.fsub(self._scalar(tile.positions, row), positions)
                    dot, others = builder.sitofp(dot, _FLOATS), self._fma(gap, gap, squares)
                scores.append(self._fma(self._fma(dot, factors, length), length, others))
            yield scores

    def prefetch_picks(self, start: Any) -> None:
        for row in self._picked(start):
            emit_prefetch(self.builder, self.at(self.tile.directions, row))

    def _picked(self, start: Any) -> list[Any]:
        places = (self.builder.add(start, start.type(row)) for row in range(TILE_ROWS))
        return [self.builder.load(self.at(self.tile.picks, place)) for place in places]

    def _scalar(self, array: Any, row: Any) -> Any:
        return splat(self.builder, self.builder.load(self.at(array, row)))

    def _dot_products(self, panels: list[Any]) -> list[list[Any]]:
        builder, tile = self.builder, self.tile
        word_type, narrow = (INT32, builder.fptosi) if self.paired else (_FLOAT, builder.fptrunc)
        multiply_add = self._paired_fma if self.paired else self._fma
        slack = splat(builder, narrow(tile.slack[1], word_type))  # type: ignore[index]
        sums = [self.variables(slack) for _ in panels]
        words = [
            builder.bitcast(self.at(tile.directions, row), word_type.as_pointer())
            for row in self.rows
        ]
        with cgutils.for_range(builder, self._panel_length(1)) as word:
            centers = [
                load_lanes(builder, self.at(tile.panels, panel, word.index), word_type)
                for panel in panels
            ]
            for row_words, *partials in zip(words, *sums, strict=True):
                value = splat(builder, builder.load(builder.gep(row_words, [word.index])))
                for lanes, partial in zip(centers, partials, strict=True):
                    builder.store(multiply_add(lanes, value, builder.load(partial)), partial)
        return [[builder.load(partial) for partial in partials] for partials in sums]

    def _fma(self, left: Any, right: Any, addend: Any) -> Any:
        return call(self.builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, left, right, addend)

    def _paired_fma(self, left: Any, right: Any, addend: Any) -> Any:
        """Emit the pattern that LLVM turns into `pmaddwd`, or `vpdpwssd` where there is one."""
        builder = self.builder
        halves, wide = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(INT32, 2 * LANES)
        left, right = (builder.sext(builder.bitcast(v, halves), wide) for v in (left, right))
        (even,), (odd,) = _split_lanes(builder, [builder.mul(left, right)])
        return builder.add(addend, builder.add(even, odd))

    def each_panel(self) -> Iterator[tuple[Any, list[Any]]]:
        """Emit loops over all panels; the caller emits what is done with each one's scores."""
        builder, n_panels = self.builder, self._panel_length(0)
        number, first = n_panels.type, n_panels.type(0)
        for width in range(_PANELS_AT_ONCE, 0, -1):
            stop = builder.sub(n_panels, builder.urem(n_panels, number(width)))
            with cgutils.for_range_slice(builder, first, stop, number(width)) as (start, _):
                panels = [builder.add(start, number(offset)) for offset in range(width)]
                yield from zip(panels, self.scores(panels), strict=True)
            first = stop


def _lesser(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed("<", left, right), left, right)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed(">", left, right), left, right)


def _split_lanes(builder: Any, vectors: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return the even and the odd lanes of the vectors laid end to end."""
    n_lanes = vectors[0].type.count * min(2, len(vectors))
    pairs = list(zip(vectors[::2], vectors[1::2] or vectors, strict=True))
    even, odd = (
        [shuffle(builder, *pair, range(parity, n_lanes, 2)) for pair in pairs] for parity in (0, 1)
    )
    return even, odd


def _two_least(builder: Any, best: list[Any], second: list[Any]) -> tuple[Any, Any]:
    """Reduce a vector per row to a lane per row, for all rows at once."""
    for _ in range(LANES.bit_length() - 1):
        rivals = zip(*_split_lanes(builder, best), *_split_lanes(builder, second), strict=True)
        best, second = [], []
        for best_a, best_b, second_a, second_b in rivals:
            best.append(_lesser(builder, best_a, best_b))
            loser = _greater(builder, best_a, best_b)
            second.append(_lesser(builder, loser, _lesser(builder, second_a, second_b)))
    return best[0], second[0]


@intrinsic
def rank_tile(_: Any, tile: Any, start: Any, place_mask: Any, keys: Any) -> Any:
    """Set `keys[:, start:start + TILE_ROWS]` to those picks' best and second-best keys.

    A key is a score whose lowest bits, `place_mask`, hold the centre's place in its group.
    Non-negative floats order as their bits do, so an integer minimum finds score and place.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code, start = _Emitter(context, builder, tile, *args[:2]), args[1]
        score_bits = splat(builder, builder.not_(args[2]))
        code.prefetch_picks(builder.add(start, start.type(LOOKAHEAD - TILE_ROWS)))
        best, second = (code.variables(_INTS([2**31 - 1] * LANES)) for _ in range(2))
        for panel, scores in code.each_panel():
            first_place = builder.mul(builder.trunc(panel, INT32), INT32(LANES))
            places = builder.add(splat(builder, first_place), _INTS(list(range(LANES))))
            for score, low, next_low in zip(scores, best, second, strict=True):
                key = builder.or_(builder.and_(builder.bitcast(score, _INTS), score_bits), places)
                loser = _greater(builder, builder.load(low), key)
                builder.store(_lesser(builder, builder.load(next_low), loser), next_low)
                builder.store(_lesser(builder, builder.load(low), key), low)

        ranked = _two_least(builder, *([builder.load(v) for v in kept] for kept in (best, second)))
        for rank, vector in enumerate(ranked):
            store_lanes(builder, vector, code.at((keys, args[3]), start.type(rank), start))

    return types.void(tile, types.intp, types.int32, keys), emit


@intrinsic
def screen_tile(_: Any, tile: Any, start: Any, panel: Any, upper: Any, masks: Any) -> Any:
    """Mark in `masks[:TILE_ROWS]` the panel's centres that may be within `upper` of each pick."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = _Emitter(context, builder, tile, *args[:2])
        (scores,) = code.scores([args[2]])
        for pick, (row, score) in enumerate(zip(code.rows, scores, strict=True)):
            reach = splat(builder, builder.load(code.at((upper, args[3]), row)))
            bits = not_above(builder, score, builder.fmul(reach, reach))
            builder.store(builder.zext(bits, INT32), code.at((masks, args[4]), row.type(pick)))

    return types.void(tile, types.intp, types.intp, upper, masks), emit

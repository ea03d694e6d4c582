"""The innermost steps on a tile: 16 rows, one in each lane, stored word by word.

A word is one float32 or two int16. Centres' words are broadcast, so a tile can meet any list of
centres at full speed. Under AVX-512, words of int16 go in twos, each two vectors holding two words
of eight rows, so that one broadcast serves two products.

A score is a squared distance, lowered by what rounding can have added:

    float32:  square + length^2 + row . words                        where words = -2 centre
    int16:    square + position * lever + length * (length + position^2 / length
                                                    + factor * (row . words + slack))

Floats that are not negative order as their bits do, and integers compare twice as fast.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from daskcluster.compute.simd import emit
from daskcluster.compute.simd.emit import INT32, LANES
from daskcluster.compute.simd.jit import helper
from daskcluster.compute.simd.vectors import FLOATS, Vector

_FLOAT = ir.FloatType()
_FLOATS = ir.VectorType(_FLOAT, LANES)
_INTS = ir.VectorType(INT32, LANES)

HAS_PAIRED_PRODUCTS = emit.IS_X86
# Enough centres to keep the multipliers busy, and few enough that their sums stay in registers.
BATCH = 8 if emit.HAS_WIDE_REGISTERS else 4 if emit.HAS_AVX or not emit.IS_X86 else 2
_IN_TWOS = emit.HAS_WIDE_REGISTERS  # elsewhere a vector's several registers share a broadcast


@intrinsic
def is_paired(_: Any, tiles: Any) -> Any:
    """Tell, while compiling, whether these words are pairs of int16."""
    return types.boolean(tiles), lambda *_: cgutils.bool_t(tiles.dtype == types.int32)


def _paired_fma(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Emit the pattern that LLVM turns into `pmaddwd`, or `vpdpwssd` where there is one."""
    halves = ir.VectorType(ir.IntType(16), 2 * LANES)
    wide = ir.VectorType(INT32, 2 * LANES)
    left, right = (builder.sext(builder.bitcast(side, halves), wide) for side in (left, right))
    (even,), (odd,) = emit.split_lanes(builder, [builder.mul(left, right)])
    return builder.add(addend, builder.add(even, odd))


def _batch_of(context: Any, builder: Any, kind: Any, listed: Any, start: Any) -> list[Any]:
    first = emit.address(context, builder, kind, listed, start)
    return [builder.load(builder.gep(first, [INT32(j)])) for j in range(BATCH)]


def _rows_of(context: Any, builder: Any, kind: Any, scores: Any, start: Any) -> list[Any]:
    first = builder.gep(
        emit.address(context, builder, kind, scores), [builder.mul(start, start.type(LANES))]
    )
    return [builder.gep(first, [INT32(j * LANES)]) for j in range(BATCH)]


def _quads(pattern: tuple[int, ...]) -> list[int]:
    """Return a shuffle that stays within groups of four lanes, which costs least."""
    return [quad + lane for quad in range(0, LANES, 4) for lane in pattern]


def _split_quads(builder: Any, left: Any, right: Any) -> list[Any]:
    """Emit the even lanes of two vectors, and the odd ones, quad by quad."""
    patterns = (0, 2, LANES, LANES + 2), (1, 3, LANES + 1, LANES + 3)
    return [emit.shuffle(builder, left, right, _quads(pattern)) for pattern in patterns]


@helper
def word_at(tiles: np.ndarray, row: int, word: int) -> Any:
    tile = row // LANES
    lane = row % LANES
    if _IN_TWOS and is_paired(tiles):
        word, lane = word & ~1 | lane >> 1 & 1, lane & ~3 | lane << 1 & 2 | word & 1
    return tiles[np.uintp(tile), np.uintp(word), np.uintp(lane)]


def _fields(builder: Any, kind: Any, value: Any) -> Any:
    """Return a named tuple with (numba's type, LLVM's value) in each field."""
    return kind.instance_class(*zip(kind, cgutils.unpack_tuple(builder, value), strict=True))


def _add_products(
    context: Any, builder: Any, tiles: Any, tile: Any, centers: list[Any], firsts: list[Any]
) -> list[Any]:
    """Emit each of `firsts` plus the tile's dot products with the words that a centre points to."""
    number = tile.type
    paired = tiles[0].dtype == types.int32
    vector = firsts[0].type
    in_twos = paired and _IN_TWOS
    step, unit = (2, ir.IntType(64)) if in_twos else (1, vector.element)
    multiply_add = _paired_fma if paired else lambda b, *terms: emit.lanewise(b, "fmuladd", *terms)
    sums = [[cgutils.alloca_once_value(builder, first) for _ in range(step)] for first in firsts]
    own, following = (
        emit.address(context, builder, *tiles, builder.add(tile, number(ahead))) for ahead in (0, 1)
    )

    def add_words(word: Any) -> None:
        places = [builder.mul(builder.add(word, number(i)), number(LANES)) for i in range(step)]
        rows = [emit.load_lanes(builder, builder.gep(own, [at]), vector.element) for at in places]
        for at in places:
            emit.prefetch(builder, builder.gep(following, [at]), cache_level=2)
        for center, kept in zip(centers, sums, strict=True):
            value = builder.load(builder.bitcast(builder.gep(center, [word]), unit.as_pointer()))
            value = builder.bitcast(emit.splat(builder, value, LANES // step), vector)
            for part, total in zip(rows, kept, strict=True):
                builder.store(multiply_add(builder, part, value, builder.load(total)), total)

    n_words = emit.axis_length(context, builder, *tiles, axis=1)
    builder.assume(builder.icmp_signed(">", n_words, number(0)))
    n_each = 2 if paired else 1  # pairs come in an even number
    with cgutils.for_range_slice(builder, number(0), n_words, number(n_each)) as (word, _):
        for offset in range(0, n_each, step):
            add_words(builder.add(word, number(offset)))
    totals = [list(map(builder.load, kept)) for kept in sums]
    if not in_twos:
        return [total for (total,) in totals]
    return [builder.add(*_split_quads(builder, *pair)) for pair in totals]


class Probe(NamedTuple):
    """What the rows of one tile bring to each of their scores."""

    tiles: np.ndarray
    tile: int
    lengths: Vector
    positions: Vector
    own: Vector  # the row's own term in the formula
    half_slack: Vector  # int32; each of a row's two sums starts from it


@intrinsic
def score_batch(_: Any, probe: Any, table: Any, listed: Any, start: Any, scores: Any) -> Any:
    """Set `scores[start:start + BATCH]` and return each row's least, or a negative one."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        at = partial(emit.address, context, builder)
        fma = partial(emit.lanewise, builder, "fmuladd")
        rows = _fields(builder, probe, args[0])
        terms = _fields(builder, table, args[1])
        tile, lengths, positions, own, half_slack = (value for _, value in rows[1:])
        centers = _batch_of(context, builder, listed, *args[2:4])
        centers = [builder.zext(center, tile.type) for center in centers]

        def term(values: Any, center: Any) -> Any:
            return emit.splat(builder, builder.load(at(*values, center)))

        words = [at(*terms.words, center) for center in centers]
        add_products = partial(_add_products, context, builder, rows.tiles, tile, words)
        if rows.tiles[0].dtype == types.float32:
            found = add_products([builder.fadd(own, term(terms.squares, c)) for c in centers])
        else:
            found = []
            for dot, center in zip(add_products([half_slack] * BATCH), centers, strict=True):
                along = fma(positions, term(terms.levers, center), term(terms.squares, center))
                rest = fma(builder.sitofp(dot, _FLOATS), term(terms.factors, center), own)
                found.append(fma(rest, lengths, along))
        for place, vector in zip(
            _rows_of(context, builder, scores, args[4], args[3]), found, strict=True
        ):
            emit.store_lanes(builder, vector, place)
        bits = [builder.bitcast(vector, _INTS) for vector in found]
        return builder.bitcast(reduce(partial(emit.extreme, builder, "<"), bits), _FLOATS)

    return FLOATS(probe, table, listed, types.intp, scores), write


@intrinsic
def rank_batch(_: Any, ranking: Any, listed: Any, start: Any, scores: Any) -> Any:
    """Return each row's (best score, second best, best centre), now with a batch of `scores`."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        *floats, label = cgutils.unpack_tuple(builder, args[0])
        best, second = (builder.bitcast(vector, _INTS) for vector in floats)
        centers = _batch_of(context, builder, listed, *args[1:3])
        places = _rows_of(context, builder, scores, args[3], args[2])
        for center, place in zip(centers, places, strict=True):
            bits = emit.load_lanes(builder, place, INT32)
            wins = builder.icmp_signed("<", bits, best)
            label = builder.select(wins, emit.splat(builder, center), label)
            second = emit.extreme(builder, "<", emit.extreme(builder, ">", bits, best), second)
            best = emit.extreme(builder, "<", bits, best)
        floats = [builder.bitcast(vector, _FLOATS) for vector in (best, second)]
        return context.make_tuple(builder, ranking, [*floats, label])

    return ranking(ranking, listed, types.intp, scores), write


def _least_of_each(builder: Any, vectors: list[Any]) -> Any:
    """Emit the least lane, as unsigned, of each of two or four vectors."""

    def lesser(left: Any, right: Any) -> Any:
        return builder.select(builder.icmp_unsigned("<", left, right), left, right)

    def merged(left: Any, right: Any) -> Any:
        return lesser(*_split_quads(builder, left, right))

    quads = merged(merged(*vectors[:2]), merged(*vectors[-2:]))
    return emit.fold_halves(builder, quads, lesser, n_left=len(vectors))


@intrinsic
def find_gaps(_: Any, scores: Any, start: Any, limit: Any, gaps: Any) -> Any:
    """Set `gaps[start:start + BATCH]` to the least by which each row of `scores` exceeds `limit`.

    It is negative only if no lane does, because a sign bit counts as large.
    """

    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        at = partial(emit.address, context, builder)
        start = args[1]
        rows = _rows_of(context, builder, scores, *args[:2])
        excess = (builder.fsub(emit.load_lanes(builder, row, _FLOAT), args[2]) for row in rows)
        vectors = [builder.bitcast(vector, _INTS) for vector in excess]
        for first in range(0, BATCH, 4):
            least = _least_of_each(builder, vectors[first : first + 4])
            place = at(gaps, args[3], builder.add(start, start.type(first)))
            emit.store_lanes(builder, least, place)

    return types.void(scores, types.intp, FLOATS, gaps), write


@intrinsic
def transpose_words(_: Any, words: Any, first: Any, tile: Any) -> Any:
    """Copy the int16 pairs `words[:, first:first + 16]` of 16 rows to `tile[first:first + 16]`."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        at = partial(emit.address, context, builder)
        first = args[1]
        rows = (at(words, args[0], first.type(row), first) for row in range(LANES))
        vectors = [emit.load_lanes(builder, row, INT32) for row in rows]
        for _ in range(LANES.bit_length() - 1):
            even, odd = emit.split_lanes(builder, vectors)
            vectors = even + odd
        n_words = emit.axis_length(context, builder, tile, args[2], axis=0)
        for offset in range(0, LANES, 2):
            word = builder.add(first, first.type(offset))
            with builder.if_then(builder.icmp_signed("<", word, n_words)):
                for half in range(2):
                    low = 2 * half
                    high = LANES + 2 * half
                    pairs = _quads((low, high, low + 1, high + 1))
                    place = at(tile, args[2], builder.add(word, first.type(half)))
                    both = emit.shuffle(builder, vectors[offset], vectors[offset + 1], pairs)
                    emit.store_lanes(builder, both if _IN_TWOS else vectors[offset + half], place)

    return types.void(words, types.intp, tile), write

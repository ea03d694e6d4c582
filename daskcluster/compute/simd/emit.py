"""Helpers that write LLVM code for the vector operations. Arrays must be C-contiguous."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

LANES = 16
INT32 = ir.IntType(32)
DOUBLE_LANES = ir.VectorType(ir.DoubleType(), LANES)
_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
IS_X86 = _TRIPLE.startswith("x86")
HAS_AVX = "+avx" in _FEATURES
HAS_WIDE_REGISTERS = "+avx512f" in _FEATURES  # 32 of them, each for 16 float32


def plainly(write: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt `write(builder, *values)` to what numba calls to generate an intrinsic."""
    return lambda context, builder, signature, args: write(builder, *args)


def address(context: Any, builder: Any, array_type: Any, array: Any, *index: Any) -> Any:
    """Emit the address of `array[index]`; indices left out are zero."""
    view = context.make_array(array_type)(context, builder, array)
    zeros = [cgutils.intp_t(0)] * (array_type.ndim - len(index))
    return cgutils.get_item_pointer(context, builder, array_type, view, [*index, *zeros])


def axis_length(context: Any, builder: Any, array_type: Any, array: Any, *, axis: int) -> Any:
    view = context.make_array(array_type)(context, builder, array)
    return builder.extract_value(view.shape, axis)


def load_lanes(builder: Any, pointer: Any, element: Any, count: int = LANES) -> Any:
    vector = ir.VectorType(element, count)
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), typ=vector, align=1)


def store_lanes(builder: Any, vector: Any, pointer: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def splat(builder: Any, scalar: Any, count: int = LANES) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, one, one, [0] * count)


def split_lanes(builder: Any, vectors: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return the even and the odd lanes of the vectors laid end to end."""
    n_lanes = vectors[0].type.count * min(2, len(vectors))
    pairs = list(zip(vectors[::2], vectors[1::2] or vectors, strict=True))
    even, odd = (
        [shuffle(builder, *pair, range(parity, n_lanes, 2)) for pair in pairs] for parity in (0, 1)
    )
    return even, odd


def fold_halves(builder: Any, vector: Any, combine: Callable[[Any, Any], Any], n_left: int) -> Any:
    while (half := vector.type.count // 2) >= n_left:
        low = shuffle(builder, vector, vector, range(half))
        vector = combine(low, shuffle(builder, vector, vector, range(half, 2 * half)))
    return vector


def fold_lanes(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine the lanes by halves, so that every CPU rounds alike."""
    return builder.extract_element(fold_halves(builder, vector, combine, 1), INT32(0))


def extreme(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    """Emit the lesser ("<") or the greater (">") of each pair of lanes; `right` if one is NaN."""
    whole = isinstance(left.type.element, ir.IntType)
    compare = builder.icmp_signed if whole else builder.fcmp_ordered
    return builder.select(compare(comparison, left, right), left, right)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def lanewise(builder: Any, name: str, *vectors: Any) -> Any:
    """Emit an LLVM intrinsic that takes vectors of floats and returns one."""
    kind = vectors[0].type
    return call(builder, f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *vectors)


def prefetch(builder: Any, pointer: Any, cache_level: int = 1) -> None:
    pointer = builder.bitcast(pointer, cgutils.voidptr_t)
    locality = INT32(4 - cache_level)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), locality, INT32(1))

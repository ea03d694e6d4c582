"""Columns whose cells hold many numbers: lists, Arrow's tensors and Spark's vectors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError

_SPARK_FIELDS = {"type", "size", "indices", "values"}
_WIDEST_SPARK = 4096  # for vectors that are stored sparse, and are read dense


def _stored(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _is_list(kind: pa.DataType) -> bool:
    tests = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in tests)


def _is_spark(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and {field.name for field in kind} == _SPARK_FIELDS


def is_vector(kind: pa.DataType) -> bool:
    return _is_list(_stored(kind)) or _is_spark(kind)


def number_type(kind: pa.DataType) -> pa.DataType:
    """Return the type of a column's single values."""
    if not is_vector(kind):
        return kind
    return pa.float64() if _is_spark(kind) else _stored(kind).value_type


def _of_spark(cells: pa.StructArray) -> pa.Array:
    """Type 1 lists every value. Type 0 lists some, with their places and the whole size."""
    kinds, sizes, indices, values = (
        pc.struct_field(cells, n) for n in ("type", "size", "indices", "values")
    )
    is_sparse = pc.equal(kinds, 0).fill_null(False).to_numpy(zero_copy_only=False)
    if not is_sparse.any():
        return values
    counts = pc.list_value_length(values).fill_null(0).to_numpy()
    widths = np.where(is_sparse, sizes.fill_null(0).to_numpy(), counts).astype(np.int64)
    if widths.max() > _WIDEST_SPARK:
        raise InputError(
            f"A column holds sparse Spark vectors of {widths.max():,} values, but the limit is "
            f"{_WIDEST_SPARK:,}. Pass them as a SciPy sparse matrix, or in a Dask array of those."
        )
    starts = np.append(0, widths.cumsum())
    places = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    places[np.repeat(is_sparse, counts)] = indices.filter(is_sparse).flatten().to_numpy()
    numbers = np.zeros(starts[-1])
    numbers[places + np.repeat(starts[:-1], counts)] = values.flatten().to_numpy(
        zero_copy_only=False
    )
    return pa.LargeListArray.from_arrays(starts, numbers)


def as_lists(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if isinstance(cells.type, pa.BaseExtensionType):
        return cells.storage
    return _of_spark(cells) if _is_spark(cells.type) else cells

"""Cut an array of any chunking into row blocks of a size worth a task."""

from itertools import pairwise
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from daskcluster.compute.block import Block
from daskcluster.compute.conversion import as_working_rows, working_type
from daskcluster.compute.rows import is_sparse
from daskcluster.compute.slices import joined
from daskcluster.engine.graphs import Graph, add_tasks, literal, unique_name

BLOCK_BYTES = 2**25
_VIEW_BYTES = 2**27  # slices of an array in memory cost no reading, and fewer cost less a pass
SMALLEST_SPLIT = 2**19  # a second thread does not repay its start on fewer bytes
_SMALLEST_CHUNK = 2**22  # smaller chunks are joined
_LARGEST_CHUNK = 2**28
_SPARSE_ROW_BYTES = 1024  # a guess for cutting blocks; `Samples` measures what is to be held


def is_in_memory(data: Any) -> bool:
    return not hasattr(data, "dask")


def row_bytes(data: Any) -> int:
    if is_sparse(data):
        return data.nbytes // len(data) + 1 if is_in_memory(data) else _SPARSE_ROW_BYTES
    return data.shape[1] * working_type(data.dtype).itemsize


def even_sizes(data: Any, n_threads: int) -> tuple[int, ...]:
    """Return equal block lengths, in a number that the threads can share evenly."""
    n_rows = data.shape[0]
    n_bytes = n_rows * row_bytes(data)
    block_bytes = _VIEW_BYTES if is_in_memory(data) else BLOCK_BYTES
    n_blocks = n_threads * -(-n_bytes // (n_threads * block_bytes))
    n_blocks = max(1, min(n_blocks, n_bytes // SMALLEST_SPLIT, n_rows))
    return tuple(np.diff(np.arange(n_blocks + 1) * n_rows // n_blocks).tolist())


def in_row_chunks(data: Any, n_threads: int, result_bytes: int = 0) -> Any:
    """Join a Dask array's column chunks, and split row chunks only if too few or too large.

    result_bytes : what will be made of each row
    """
    sizes = data.chunks[0]
    even = even_sizes(data, n_threads)
    longest = max(sizes)
    if len(sizes) < min(n_threads, len(even)) or longest * row_bytes(data) > _LARGEST_CHUNK:
        longest = max(even)
    if longest * result_bytes > 2 * BLOCK_BYTES:
        longest = max(BLOCK_BYTES // result_bytes, 1)
    if longest < max(sizes):
        pieces = [np.diff([*range(0, size, longest), size]).tolist() for size in sizes]
        sizes = tuple(piece for chunk in pieces for piece in chunk or [0])
    return data.rechunk((sizes, (data.shape[1],)))


def block_sizes(data: Any, n_threads: int) -> tuple[int, ...]:
    if is_in_memory(data):
        return even_sizes(data, n_threads)
    return in_row_chunks(data, n_threads).chunks[0]


def _load_block(
    parts: list[np.ndarray],
    weight_parts: list[np.ndarray],
    label_parts: list[np.ndarray],
    start: int,
) -> Block:
    """The rows keep their own type, until `widen_block`."""
    if any(hasattr(part, "mask") or is_sparse(part) for part in parts):
        parts = [as_working_rows(part) for part in parts]
    weights = None
    if weight_parts:
        weights = _joined([as_working_rows(part) for part in weight_parts]).astype(np.float64)
    return Block(
        _joined(parts), weights, start, labels=_joined(label_parts) if label_parts else None
    )


def widen_block(block: Block, cache_share: float) -> Block:
    block = block.with_rows(as_working_rows(block.rows))
    block.cache_bytes = cache_share * block.rows.nbytes
    block.forget_runs()
    return block if block.labels is None else block.without(block.labels < 0)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else joined(parts)


def chunk_nodes(array: Any, sizes: tuple[int, ...], graph: Graph) -> list[Any]:
    """Return a task argument for each run of rows, adding to `graph` what computes it."""
    if is_in_memory(array):
        return [literal(array[start:stop]) for start, stop in pairwise(np.cumsum([0, *sizes]))]
    return [TaskRef(key) for key in add_tasks(graph, array.rechunk({0: sizes}))]


def block_loaders(data: Any, weights: Any, labels: Any, n_threads: int) -> tuple[Graph, list[Task]]:
    """Return a graph of the input's chunks, and a task for each `Block` to be made of them."""
    even = even_sizes(data, n_threads)
    sizes = block_sizes(data, n_threads)
    if not is_in_memory(data):
        data = data.rechunk((sizes, (data.shape[1],)))
    graph: Graph = {}
    parts = chunk_nodes(data, sizes, graph)
    beside = [
        [] if array is None else chunk_nodes(array, sizes, graph) for array in (weights, labels)
    ]

    enough = min(_SMALLEST_CHUNK // row_bytes(data), min(even))
    starts = np.cumsum([0, *sizes])
    name = unique_name("load-rows")
    first = 0
    loaders: list[Task] = []
    for stop in range(1, len(sizes) + 1):
        if starts[stop] - starts[first] >= max(enough, 1) or stop == len(sizes):
            chunks = [List(*nodes[first:stop]) for nodes in (parts, *beside)]
            loaders.append(Task((name, len(loaders)), _load_block, *chunks, int(starts[first])))
            first = stop
    return graph, loaders

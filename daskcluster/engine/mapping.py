"""A result for each row: at once for rows in memory, and otherwise lazily."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from dask.task_spec import Alias, DataNode, List, Task, TaskRef

from daskcluster.compute.block import Block
from daskcluster.engine.blocking import (
    BLOCK_BYTES,
    SMALLEST_SPLIT,
    in_row_chunks,
    is_in_memory,
    row_bytes,
)
from daskcluster.engine.bundling import bundle
from daskcluster.engine.dataset import TASKS_EACH, Dataset
from daskcluster.engine.graphs import Graph, add_tasks, literal, unique_name
from daskcluster.engine.scheduler import active_scheduler


def map_rows(
    name: str, function: Callable[[np.ndarray, int], np.ndarray], data: Any, dtype: Any, width: int
) -> Any:
    """Apply `function(rows, number of the first)` to each block; lazily, if `data` is lazy.

    It returns one value for each row, or `width` values if that is not 0.
    """
    if is_in_memory(data) and len(data) * row_bytes(data) < SMALLEST_SPLIT:
        return function(data, 0)
    if is_in_memory(data):
        dataset = Dataset(data, passes=False)
        return dataset.collect(name, _call_on_rows, function, missing=0)

    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    scheduler = active_scheduler()
    result_bytes = max(width, 1) * np.dtype(dtype).itemsize
    data = in_row_chunks(data, scheduler.n_threads, width * np.dtype(dtype).itemsize)
    bundles = None
    if scheduler.bundles_tasks:
        graph: Graph = {}
        chunks = [Alias(key) for key in add_tasks(graph, data)]
        n_tasks = max(TASKS_EACH * scheduler.n_threads, len(data) * result_bytes // BLOCK_BYTES)
        bundles = bundle(graph, chunks, n_tasks)
    starts = np.cumsum([0, *data.chunks[0]])
    if bundles:
        starts = starts[np.cumsum([0, *(len(each.nodes) for each in bundles)])]
    prefix = unique_name(name)
    shared = unique_name("model")  # it travels to each worker once, rather than with each task
    layer: Graph = {shared: DataNode(shared, function)}
    for i, start in enumerate(starts[:-1].tolist()):
        key = (prefix, i, 0) if width else (prefix, i)
        rows = literal(bundles[i]) if bundles else List(TaskRef((data.name, i, 0)))
        layer[key] = Task(key, _call_in_turn, TaskRef(shared), rows, start)
    whole = HighLevelGraph.from_collections(prefix, layer, dependencies=[] if bundles else [data])
    sizes = (tuple(np.diff(starts).tolist()), (width,))[: 2 if width else 1]
    return da.Array(whole, prefix, sizes, meta=np.empty((0,) * len(sizes), dtype))


def _call_in_turn(function: Any, chunks: Iterable[np.ndarray], start: int) -> np.ndarray:
    results = []
    for rows in chunks:
        results.append(function(rows, start))
        start += rows.shape[0]
    return results[0] if len(results) == 1 else np.concatenate(results)


def _call_on_rows(block: Block, function: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
    return function(block.rows, block.start)

"""Rounds of tasks on the chunks of arrays as they are."""

from collections.abc import Callable
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef

from daskcluster.engine.blocking import chunk_nodes, even_sizes
from daskcluster.engine.graphs import Graph, literal, unique_name
from daskcluster.engine.scheduler import active_scheduler


def reduce_arrays[Value](
    name: str, function: Callable[..., Value], arrays: list[Any], combine: Any
) -> Value:
    """Combine `function(*chunks)` over equally long NumPy or Dask arrays of any type."""
    scheduler = active_scheduler()
    lazy = [a for a in arrays if not isinstance(a, np.ndarray)]
    sizes = (
        lazy[0].chunks[0]
        if lazy
        else even_sizes(np.empty((len(arrays[0]), 1)), scheduler.n_threads)
    )
    graph: Graph = {}
    prefix = unique_name(name)
    columns = [chunk_nodes(array, sizes, graph) for array in arrays]
    leaves = [
        Task((prefix, i), function, *chunks) for i, chunks in enumerate(zip(*columns, strict=True))
    ]
    return scheduler.reduce(name, graph, leaves, combine)


def run_on_chunks(
    name: str, function: Callable[..., None], jobs: list[tuple[Any, dict[tuple[int, ...], Any]]]
) -> None:
    """For each (Dask array, {index: args}), call `function(chunk, *args)` on just those chunks."""
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    prefix = unique_name(name)
    tasks = list[Task]()
    chunks = [((a.name, *index), args) for a, wanted in jobs for index, args in wanted.items()]
    for key, args in chunks:
        tasks.append(Task((prefix, len(tasks)), function, TaskRef(key), *map(literal, args)))
    # Optimised together, arrays with one source read it once, and so agree on its rows.
    whole = HighLevelGraph.merge(*(array.dask for array, _ in jobs))
    graph = dict(da.optimize(whole, [key for key, _ in chunks])) if chunks else {}
    _run_all(name, graph, tasks)


def _run_all(name: str, graph: Graph, tasks: list[Task]) -> None:
    if keys := [task.key for task in tasks]:
        active_scheduler().run(name, graph | dict(zip(keys, tasks, strict=True)), keys)


def run_on_chunk_pairs(
    name: str, function: Callable[..., None], args: tuple[Any, ...], arrays: Any, pairs: Any
) -> None:
    """Call `function(*args, *chunks i, *chunks j)` of alike-chunked arrays, for each (i, j)."""
    graph: Graph = {}
    chunks = list(
        zip(*(chunk_nodes(array, arrays[0].chunks[0], graph) for array in arrays), strict=True)
    )
    prefix = unique_name(name)
    fixed = [literal(arg) for arg in args]
    tasks = [Task((prefix, i, j), function, *fixed, *chunks[i], *chunks[j]) for i, j in pairs]
    _run_all(name, graph, tasks)

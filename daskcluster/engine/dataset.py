"""Passes over all rows: in worker memory when they fit, streamed from the source when not."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef

from daskcluster.compute.block import Block, Value, add, in_row_order
from daskcluster.engine.blocking import SMALLEST_SPLIT, block_loaders, in_row_chunks, row_bytes
from daskcluster.engine.graphs import Graph, literal, unique_name
from daskcluster.engine.local_scheduler import FAN_IN, LocalScheduler
from daskcluster.engine.scheduler import active_scheduler, idle_threads_helping

# Shares of the workers' memory. Held rows come with a narrow copy of half their size or more,
# and a worker starts to spill at 70%.
_ROWS_SHARE = 0.22
CACHE_SHARE = 0.12


def would_hold(n_bytes: int, workspace: float = 0, scheduler: LocalScheduler | None = None) -> bool:
    """Tell whether rows should stay in memory, where each worker needs `workspace` bytes too."""
    capacity = (scheduler or active_scheduler()).capacity
    return n_bytes <= _ROWS_SHARE * (capacity.memory - capacity.n_workers * workspace)


def _fold(blocks: list[Block], function: Callable[..., Any], args: Any, combine: Any) -> Any:
    return functools.reduce(combine, (function(block, *args) for block in blocks))


def _per_row(block: Block, function: Callable[..., np.ndarray], missing: float, args: Any) -> Any:
    return [(block.start, block.restore(function(block, *args), missing))]


class Dataset:
    """The rows of a NumPy or Dask array, as `Block`s.

    weights : one for each row, as a NumPy or Dask array, or None
    omit_missing : whether blocks leave out the rows that hold NaN
    passes : False if it will be read just once, which makes holding it pointless
    labels : int32, one for each row, or None; rows labelled -1 are left out
    """

    def __init__(
        self,
        data: Any,
        weights: Any = None,
        omit_missing: bool = False,
        passes: bool = True,
        labels: Any = None,
    ) -> None:
        self._scheduler = scheduler = active_scheduler()
        n_bytes = max(data.shape[0] * row_bytes(data), 1)
        scheduler.brief_tasks = True
        # Workers drop a persisted array once nothing refers to it, and an optimised graph does not.
        self._inputs = data, weights, labels
        self.held = passes and would_hold(n_bytes, scheduler=scheduler)
        cache_share = CACHE_SHARE * scheduler.capacity.memory / n_bytes if self.held else 0.0
        self._sources, loaders = block_loaders(
            data, weights, labels, scheduler.n_threads, omit_missing, cache_share
        )
        self._set_blocks("load-rows", loaders)

    def _set_blocks(self, name: str, loaders: list[Task]) -> None:
        # A group is one task's blocks: references to held ones, or a task that loads one.
        self._groups: list[list[Any]] = [[loader] for loader in loaders]
        self._step_to_hold = name if self.held else None

    def _hold(self, name: str) -> None:
        loaders = {loader.key: loader for (loader,) in self._groups}
        self._sources = self._scheduler.hold(name, self._sources | loaders, list(loaders))
        groups = self._scheduler.share_out(self._sources)
        self._groups = [[TaskRef(key) for key in group] for group in groups]
        self._step_to_hold = None

    def transform(self, name: str, function: Callable[..., Block], *args: Any) -> None:
        """Replace each block by `function(block, *args)` for all later passes."""
        prefix = unique_name(name)
        blocks = [block for group in self._groups for block in group]
        arguments = [literal(arg) for arg in args]
        tasks = [Task((prefix, i), function, block, *arguments) for i, block in enumerate(blocks)]
        self._set_blocks(name, tasks)

    def reduce(
        self,
        name: str,
        function: Callable[..., Value],
        *args: Any,
        combine: Callable[[Value, Value], Value] = add,
    ) -> Value:
        """Combine `function(block, *args)` over the blocks, in one round and a fixed order."""
        if self._step_to_hold:  # only now, so that rows are held once, as last transformed
            self._hold(self._step_to_hold)
        graph: Graph = dict(self._sources)
        prefix = unique_name(name)
        shared: Any = literal(args)
        if len(self._groups) > FAN_IN:  # with many tasks, the arguments travel once
            shared = TaskRef(unique_name("arguments"))
            graph[shared.key] = DataNode(shared.key, args)
        leaves = [
            Task((prefix, i), _fold, List(*group), function, shared, combine)
            for i, group in enumerate(self._groups)
        ]
        return self._scheduler.reduce(name, graph, leaves, combine)

    @idle_threads_helping()
    def collect(
        self, name: str, function: Callable[..., np.ndarray], *args: Any, missing: float
    ) -> np.ndarray:
        """Return `function(block, *args)` for all rows, with `missing` for those left out."""
        parts = self.reduce(name, _per_row, function, missing, args, combine=list.__add__)
        return in_row_order(parts)[0]


def map_rows(
    name: str, function: Callable[[np.ndarray, int], np.ndarray], data: Any, dtype: Any, width: int
) -> Any:
    """Apply `function(rows, number of the first)` to each block; lazily, if `data` is lazy.

    It returns one value for each row, or `width` values if that is not 0.
    """
    if isinstance(data, np.ndarray) and len(data) * row_bytes(data) < SMALLEST_SPLIT:
        return function(data, 0)
    if isinstance(data, np.ndarray):
        dataset = Dataset(data, passes=False)
        return dataset.collect(name, _call_on_rows, function, missing=0)

    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    data = in_row_chunks(data, active_scheduler().n_threads, width * np.dtype(dtype).itemsize)
    prefix = unique_name(name)
    chunks = (data.chunks[0], (width,)) if width else (data.chunks[0],)
    shared = unique_name("model")  # it travels to each worker once, rather than with each task
    layer: Graph = {shared: DataNode(shared, function)}
    for i, start in enumerate(np.cumsum([0, *chunks[0][:-1]]).tolist()):
        key = (prefix, i, 0)[: len(chunks) + 1]
        layer[key] = Task(key, operator.call, TaskRef(shared), TaskRef((data.name, i, 0)), start)
    graph = HighLevelGraph.from_collections(prefix, layer, dependencies=[data])
    return da.Array(graph, prefix, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _call_on_rows(block: Block, function: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
    return function(block.rows, block.start)

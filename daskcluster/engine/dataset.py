"""Passes over all rows: in worker memory when they fit, streamed from the source when not."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from dask.task_spec import DataNode, List, Task, TaskRef

from daskcluster.compute.block import Block, add, in_row_order
from daskcluster.engine.blocking import (
    block_loaders,
    row_bytes,
    widen_block,
)
from daskcluster.engine.bundling import bundle
from daskcluster.engine.graphs import Graph, literal, unique_name
from daskcluster.engine.local_scheduler import FAN_IN, LocalScheduler
from daskcluster.engine.scheduler import active_scheduler, idle_threads_helping

# Shares of the workers' memory. Held rows come with a narrow copy of half their size or more,
# and a worker starts to spill at 70%.
_ROWS_SHARE = 0.22
CACHE_SHARE = 0.12
TASKS_EACH = 4  # for a thread in a pass, so that a slow worker holds up little
_HEAVY_BYTES = 2**23
Step = Callable[[Block], Block]


def would_hold(n_bytes: int, workspace: float = 0, scheduler: LocalScheduler | None = None) -> bool:
    """Tell whether rows should stay in memory, where each worker needs `workspace` bytes too."""
    capacity = (scheduler or active_scheduler()).capacity
    return n_bytes <= _ROWS_SHARE * (capacity.memory - capacity.n_workers * workspace)


def _stepped(groups: list[Iterable[Block]], steps: list[Step]) -> Iterator[Block]:
    blocks: Iterator[Block] = chain.from_iterable(groups)
    for step in steps:
        blocks = map(step, blocks)
    return blocks


def _kept(groups: list[Iterable[Block]], steps: list[Step]) -> list[Block]:
    return list(_stepped(groups, steps))


def _fold(groups: list[Iterable[Block]], steps: list[Step], work: Any) -> Any:
    function, args = work
    return function(_stepped(groups, steps), *args)


def over_blocks(blocks: Iterable[Block], function: Any, args: Any, combine: Any) -> Any:
    # Unlike a loop, `map` lets go of each block before the next is read.
    return reduce(combine, map(lambda block: function(block, *args), blocks))  # noqa: C417


def _per_row(block: Block, function: Callable[..., np.ndarray], missing: float, args: Any) -> Any:
    return [(block.start, block.restore(function(block, *args), missing))]


class Dataset:
    """The rows of a NumPy, sparse or Dask array, as `Block`s.

    weights : one for each row, as a NumPy or Dask array, or None
    passes : False if it will be read just once, which makes holding it pointless
    labels : int32, one for each row, or None; rows labelled -1 are left out
    row_size, workspace : the bytes of a row once transformed, and those that each worker needs
    """

    def __init__(
        self,
        data: Any,
        weights: Any = None,
        passes: bool = True,
        labels: Any = None,
        row_size: int = 0,
        workspace: float = 0,
    ) -> None:
        self.scheduler = scheduler = active_scheduler()
        scheduler.brief_tasks = True
        # Workers drop a persisted array once nothing refers to it, and an optimised graph does not.
        self._inputs = data, weights, labels
        n_bytes = max(len(data) * row_bytes(data), 1)
        self.held = passes and would_hold(max(len(data) * row_size, n_bytes), workspace, scheduler)
        self.held_narrow = (
            passes and not self.held and would_hold(data.nbytes, workspace, scheduler)
        )
        cache_share = CACHE_SHARE * scheduler.capacity.memory / n_bytes if self.held else 0.0
        self._graph, self._loaders = block_loaders(data, weights, labels, scheduler.n_threads)
        self._held_groups: list[Any] = []
        self._steps: list[Step] = []
        if self.held_narrow:
            self._hold("load-rows")
        widen = partial(widen_block, cache_share=cache_share)
        self.transform("load-rows", widen)

    def _groups(self, n_tasks: int) -> tuple[Graph, list[Any]]:
        """Return a graph, and for each task what gives it some runs of blocks."""
        if self._held_groups:
            return dict(self._graph), self._held_groups
        if self.scheduler.bundles_tasks and (
            bundles := bundle(self._graph, self._loaders, n_tasks)
        ):
            return {}, [List(literal(each)) for each in bundles]
        return dict(self._graph), [List(List(loader)) for loader in self._loaders]

    def _hold(self, name: str) -> None:
        graph, groups = self._groups(TASKS_EACH * self.scheduler.n_threads)
        prefix = unique_name(name)
        keys = [(prefix, i) for i in range(len(groups))]
        for key, group in zip(keys, groups, strict=True):
            graph[key] = Task(key, _kept, group, literal(self._steps))
        self._graph = self.scheduler.hold(name, graph, keys)
        self._held_groups = [
            List(*map(TaskRef, own)) for own in self.scheduler.share_out(self._graph)
        ]
        self._steps = []

    def transform(self, name: str, step: Step) -> None:
        """Replace each block by `step(block)` for all later passes."""
        self._steps = [*self._steps, step]
        self._last_step = name

    def part(self, name: str, step: Step, n_bytes: int | None) -> Dataset:
        """Return what a step makes of these rows; to be held, if it is so many bytes that fit."""
        part = copy.copy(self)
        part.held = n_bytes is not None and would_hold(2 * n_bytes, scheduler=self.scheduler)
        part.transform(name, step)
        return part

    def tasks(self, name: str, work: tuple[Any, tuple], n_tasks: int) -> tuple[Graph, list[Task]]:
        """Return a graph, and about so many tasks that each call a function on their blocks."""
        if self.held and self._steps:  # only now, so that rows are held once, as last transformed
            self._hold(self._last_step)
        graph, groups = self._groups(n_tasks)
        shared: list[Any] = [literal(self._steps), literal(work)]
        # With many tasks or large arguments, those travel to each worker once.
        if len(groups) > FAN_IN or (self.scheduler.bundles_tasks and sizeof(work) > _HEAVY_BYTES):
            nodes = [DataNode(unique_name("arguments"), node.value) for node in shared]
            graph.update((node.key, node) for node in nodes)
            shared = [TaskRef(node.key) for node in nodes]
        prefix = unique_name(name)
        return graph, [Task((prefix, i), _fold, g, *shared) for i, g in enumerate(groups)]

    def reduce[Value](
        self,
        name: str,
        function: Callable[..., Value],
        *args: Any,
        combine: Callable[[Value, Value], Value] = add,
        result_bytes: int = 0,
    ) -> Value:
        """Combine `function(block, *args)` over the blocks, in one round and a fixed order."""
        return self.fold(
            name, over_blocks, function, args, combine, combine=combine, result_bytes=result_bytes
        )

    def fold[Value](
        self, name: str, function: Callable[..., Value], *args: Any, combine: Any, result_bytes: int
    ) -> Value:
        """Like `reduce`, for a function that takes all of a task's blocks, one after another."""
        is_heavy = result_bytes > _HEAVY_BYTES
        n_tasks = self.scheduler.n_threads * (1 if is_heavy else TASKS_EACH)
        graph, leaves = self.tasks(name, (function, args), n_tasks)
        return self.scheduler.reduce(name, graph, leaves, combine, is_heavy)

    @idle_threads_helping()
    def collect(
        self, name: str, function: Callable[..., np.ndarray], *args: Any, missing: float
    ) -> np.ndarray:
        """Return `function(block, *args)` for all rows, with `missing` for those left out."""
        parts = self.reduce(name, _per_row, function, missing, args, combine=list.__add__)
        return in_row_order(parts)[0]

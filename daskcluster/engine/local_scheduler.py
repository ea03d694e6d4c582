"""Run graphs on this machine's threads, or on whichever local scheduler is configured."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from dask.callbacks import Callback
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.threaded import get as threaded_get

from daskcluster.engine.graphs import Graph, deal, unique_name
from daskcluster.engine.progress import current_watcher
from daskcluster.engine.resources import Capacity, own_threads
from daskcluster.engine.threads import PairwiseTree, run_on_threads, suits_own_threads

FAN_IN = 8
OnResult = Callable[[Any, Any], None] | None  # called with each step's key and result
_assumed: ContextVar[Capacity | None] = ContextVar("capacity", default=None)


class LocalScheduler:
    """Dask's threads, or whichever local scheduler is configured."""

    _round_work = 10**8  # products that one thread does in the time that a round costs
    bundles_tasks = False  # here tasks cost little, and an interrupt waits for those that run
    brief_tasks = False  # as those on one block are, unlike a solver's

    def __init__(self, get: Callable[..., Any]) -> None:
        self._get = get
        self.capacity = _assumed.get() or own_threads()

    @property
    def n_threads(self) -> int:
        return self.capacity.n_threads

    def repays_rounds(self, n_jobs: int, work: int) -> bool:
        """Tell whether jobs of many steps, each of `work` products, had better share every step."""
        at_once = work * -(-n_jobs // self.n_threads)
        return n_jobs * (work / self.n_threads + self._round_work) < 0.8 * at_once

    def run(
        self,
        name: str,
        graph: Graph,
        keys: list[Any],
        steps: Sequence[Any] = (),
        on_result: OnResult = None,
    ) -> list[Any]:
        """Compute `keys`. Progress counts the tasks named in `steps`, by default the keys."""
        watcher = current_watcher()
        steps = steps or keys
        waiting = set(steps)

        def count(key: Any, result: Any, *_: Any) -> None:
            if on_result and key in waiting:
                on_result(key, result)
            waiting.discard(key)
            if watcher:
                watcher(name, len(steps) - len(waiting), len(steps))

        count(None, None)
        if self._skips_dask(graph, keys):
            return run_on_threads(graph, keys, self.n_threads, count, self.brief_tasks)
        with Callback(posttask=count) if watcher or on_result else nullcontext():
            return list(self._get(graph, keys, num_workers=self.n_threads))

    def reduce(
        self, name: str, graph: Graph, leaves: list[Task], combine: Any, is_heavy: bool = False
    ) -> Any:
        """Run the leaves, and combine their results in a fixed order.

        Heavy results are combined in pairs, and only one comes back.
        """
        keys = [leaf.key for leaf in leaves]
        graph.update(zip(keys, leaves, strict=True))
        if (len(leaves) > 2 or is_heavy) and self._skips_dask(graph, keys):
            tree = PairwiseTree(len(leaves), combine)
            graph.update(
                (leaf.key, Task(leaf.key, tree.add, i, leaf)) for i, leaf in enumerate(leaves)
            )
            self.run(name, graph, keys)
            return tree.result
        steps = keys
        fan_in = 2 if is_heavy else FAN_IN
        while len(keys) > (1 if is_heavy else fan_in):
            prefix = unique_name(f"combine-{name}")
            branches = keys
            keys = [(prefix, i) for i in range(-(-len(branches) // fan_in))]
            for i, key in enumerate(keys):
                parts = List(*map(TaskRef, branches[i * fan_in : (i + 1) * fan_in]))
                graph[key] = Task(key, functools.reduce, combine, parts)
        return functools.reduce(combine, self.run(name, graph, keys, steps))

    def _skips_dask(self, graph: Graph, keys: list[Any]) -> bool:
        return self._get is threaded_get and suits_own_threads(graph, keys)

    def hold(self, name: str, graph: Graph, keys: list[Any]) -> Graph:
        """Compute `keys` and keep them in memory; return a graph of what is kept."""
        values = self.run(name, graph, keys)
        return {key: DataNode(key, value) for key, value in zip(keys, values, strict=True)}

    def share_out(self, held: Graph) -> list[list[Any]]:
        """Split held keys into groups that are each one task's work."""
        return deal(list(held), 4 * self.n_threads)


@contextmanager
def planning_for(capacity: Capacity) -> Iterator[None]:
    """Plan as if these workers had been started."""
    token = _assumed.set(capacity)
    try:
        yield
    finally:
        _assumed.reset(token)

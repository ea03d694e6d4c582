"""The only place that asks which Dask scheduler runs, and what it has to run on."""

import functools
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.core import flatten
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.threaded import get as threaded_get

from daskcluster.blocks.slices import helped_by
from daskcluster.engine.progress import current_watcher
from daskcluster.engine.resources import Capacity, own_threads, thread_count
from daskcluster.engine.threads import PairwiseTree, run_on_threads, suits_own_threads, thread_pool

FAN_IN = 8

Graph = dict[Any, Any]
OnResult = Callable[[Any, Any], None] | None  # called with each step's key and result
_assumed: ContextVar[Capacity | None] = ContextVar("capacity", default=None)


def unique_name(name: str) -> str:
    """Return a key that the dashboard shows as `name`. Hashing the data would cost a pass."""
    return f"{name}-{uuid.uuid4().hex}"


def literal(value: Any) -> DataNode:
    """Wrap a task's argument, so that Dask does not look inside it."""
    return DataNode("literal", value)


def add_tasks(graph: Graph, collection: Any, keys: list[Any] | None = None) -> list[Any]:
    """Add to `graph` what computes some or all chunks of a Dask collection; return their keys."""
    keys = list(flatten(collection.__dask_keys__())) if keys is None else keys
    graph.update(collection.__dask_optimize__(collection.__dask_graph__(), keys))
    return keys


def deal(keys: list[Any], n_groups: int) -> list[list[Any]]:
    return [keys[group::n_groups] for group in range(min(n_groups, len(keys)))]


class LocalScheduler:
    """Dask's threads, or whichever local scheduler is configured."""

    _round_work = 10**8  # products that one thread does in the time that a round costs
    brief_tasks = False  # as those on one block are, unlike a solver's

    def __init__(self, get: Callable[..., Any]) -> None:
        self._get, self.capacity = get, _assumed.get() or own_threads()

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
        watcher, steps = current_watcher(), steps or keys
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

    def reduce(self, name: str, graph: Graph, leaves: list[Task], combine: Any) -> Any:
        """Run the leaves, and combine their results in a fixed order."""
        keys = [leaf.key for leaf in leaves]
        graph.update(zip(keys, leaves, strict=True))
        if len(leaves) > 2 and self._skips_dask(graph, keys):
            tree = PairwiseTree(len(leaves), combine)
            graph.update(
                (leaf.key, Task(leaf.key, tree.add, i, leaf)) for i, leaf in enumerate(leaves)
            )
            self.run(name, graph, keys)
            return tree.result
        steps = keys
        while len(keys) > FAN_IN:
            prefix, branches = unique_name(f"combine-{name}"), keys
            keys = [(prefix, i) for i in range(-(-len(branches) // FAN_IN))]
            for i, key in enumerate(keys):
                parts = List(*map(TaskRef, branches[i * FAN_IN : (i + 1) * FAN_IN]))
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


def runs_on_threads() -> bool:
    return get_scheduler() in (None, threaded_get)


@contextmanager
def idle_threads_helping() -> Iterator[None]:
    """Lend this machine's threads to the work between rounds, if they are what runs the rounds."""
    n_threads = thread_count() if runs_on_threads() else 1
    with helped_by(thread_pool(n_threads), n_threads):
        yield


def active_scheduler() -> LocalScheduler:
    get = get_scheduler() or threaded_get
    client, distributed = getattr(get, "__self__", None), sys.modules.get("distributed")
    if distributed is not None and isinstance(client, distributed.Client):
        from daskcluster.engine.distributed_scheduler import ClusterScheduler

        return ClusterScheduler(client)
    return LocalScheduler(get)


@contextmanager
def planning_for(capacity: Capacity) -> Iterator[None]:
    """Plan as if these workers had been started."""
    token = _assumed.set(capacity)
    try:
        yield
    finally:
        _assumed.reset(token)


@contextmanager
def large_graphs_allowed() -> Iterator[None]:
    """Data sent in the graph, unlike scattered data, survives the loss of a worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def kept_in_memory(name: str, array: Any) -> Any:
    """Compute a Dask array and keep it on the workers, unless it is large for them."""
    scheduler = active_scheduler()
    if not hasattr(array, "dask") or array.nbytes > scheduler.capacity.memory / 20:
        return array
    graph: Graph = {}
    held = scheduler.hold(name, graph, add_tasks(graph, array))
    rebuild, arguments = array.__dask_postpersist__()
    return rebuild(held, *arguments)

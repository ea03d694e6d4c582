"""The only place that asks which Dask scheduler runs, and what it has to run on."""

import functools
import sys
import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask
import psutil
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.core import flatten
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef
from dask.threaded import get as threaded_get
from threadpoolctl import ThreadpoolController

from daskcluster.engine.progress import current_watcher

Graph = dict[Any, Any]


def unique_name(name: str) -> str:
    """Return a key that the dashboard shows as `name`. Hashing the data would cost a pass."""
    return f"{name}-{uuid.uuid4().hex}"


def add_tasks(graph: Graph, collection: Any) -> list[Any]:
    """Add a Dask collection's optimised tasks to `graph`, and return its chunks' keys."""
    keys = list(flatten(collection.__dask_keys__()))
    graph.update(collection.__dask_optimize__(collection.__dask_graph__(), keys))
    return keys


class LocalScheduler:
    """Dask's threads, or whichever local scheduler is configured."""

    def __init__(self, get: Callable[..., Any]) -> None:
        self._get = get
        self.n_threads: int = dask.config.get("num_workers", None) or CPU_COUNT
        self.memory: int = psutil.virtual_memory().available
        self.worker_memory = self.memory

    def run(self, name: str, graph: Graph, keys: list[Any], steps: Sequence[Any] = ()) -> list[Any]:
        """Compute `keys`. Progress counts the tasks named in `steps`, by default the keys."""
        watcher, steps = current_watcher(), steps or keys
        if watcher is None:
            return list(self._get(graph, keys))
        waiting = set(steps)

        def count(key: Any, *_: Any) -> None:
            waiting.discard(key)
            watcher(name, len(steps) - len(waiting), len(steps))

        count(None)
        with Callback(posttask=count):
            return list(self._get(graph, keys))

    def hold(self, name: str, graph: Graph, keys: list[Any]) -> Graph:
        """Compute `keys` and keep them in memory; return a graph of what is kept."""
        values = self.run(name, graph, keys)
        return {key: DataNode(key, value) for key, value in zip(keys, values, strict=True)}

    def share_out(self, held: Graph) -> list[list[Any]]:
        """Split held keys into groups that are each one task's work."""
        return _deal(list(held), 4 * self.n_threads)


class ClusterScheduler(LocalScheduler):
    """A `distributed` cluster."""

    def __init__(self, client: Any) -> None:
        self._client = client
        if not client.nthreads():
            client.wait_for_workers(1)
        workers = client.scheduler_info(n_workers=-1)["workers"]
        self._threads = {address: worker["nthreads"] for address, worker in workers.items()}
        self.n_threads = sum(self._threads.values())
        share = psutil.virtual_memory().total // len(workers)  # for a worker with no limit
        limits = [worker["memory_limit"] or share for worker in workers.values()]
        self.memory, self.worker_memory = sum(limits), min(limits)

    def _submit(self, graph: Graph, keys: list[Any]) -> list[Any]:
        with warnings.catch_warnings():
            # Data sent in the graph, unlike scattered data, survives the loss of a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.get(graph, keys, sync=False)

    def _watch(self, name: str, futures: list[Any]) -> None:
        """Report each future as it ends, and let go of it, so that its memory can be freed."""
        from distributed import as_completed

        if watcher := current_watcher():
            n_steps, ending = len(futures), as_completed(futures)
            futures.clear()
            watcher(name, 0, n_steps)
            for n_done, future in enumerate(ending, 1):
                watcher(name, n_done, n_steps)
                if future.status != "finished":
                    break

    def run(self, name: str, graph: Graph, keys: list[Any], steps: Sequence[Any] = ()) -> list[Any]:
        watched = list(steps or keys) if current_watcher() else []
        futures = self._submit(graph, keys + watched)
        results, futures = futures[: len(keys)], futures[len(keys) :]
        try:
            self._watch(name, futures)
            return self._client.gather(results)
        except BaseException:  # an interrupt must not leave the cluster busy
            self._client.cancel(results)
            raise

    def hold(self, name: str, graph: Graph, keys: list[Any]) -> Graph:
        from distributed import wait

        futures = self._submit(graph, keys)
        try:
            self._watch(name, futures.copy())
            wait(futures)
        except BaseException:
            self._client.cancel(futures)
            raise
        return dict(zip(keys, futures, strict=True))

    def share_out(self, held: Graph) -> list[list[Any]]:
        """Group keys by the worker that has them, so that no block has to travel."""
        holders = self._client.who_has(list(held.values()))
        by_worker = defaultdict(list)
        for key in held:
            by_worker[min(holders.get(key) or [""])].append(key)
        return [
            group
            for worker, keys in by_worker.items()
            for group in _deal(keys, self._threads.get(worker, 1))
        ]


def _deal(keys: list[Any], n_groups: int) -> list[list[Any]]:
    return [keys[group::n_groups] for group in range(min(n_groups, len(keys)))]


def active_scheduler() -> LocalScheduler:
    get = get_scheduler() or threaded_get
    client, distributed = getattr(get, "__self__", None), sys.modules.get("distributed")
    if distributed is not None and isinstance(client, distributed.Client):
        return ClusterScheduler(client)
    return LocalScheduler(get)


def run_each(
    name: str, function: Callable[..., Any], shared: Any, arguments: Iterable[tuple[Any, ...]]
) -> list[Any]:
    """Return `function(shared, *args)` for each `args`, as tasks; `shared` travels once."""
    shared_key, prefix = unique_name("shared-rows"), unique_name(name)
    tasks: Graph = {
        (prefix, i): Task((prefix, i), function, TaskRef(shared_key), *map(literal, args))
        for i, args in enumerate(arguments)
    }
    graph = {shared_key: DataNode(shared_key, shared), **tasks}
    with _blas_threads(1 if len(tasks) > 1 else None):
        return active_scheduler().run(name, graph, list(tasks))


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _blas_threads(limit: int | None) -> AbstractContextManager:
    """Keep tasks on this process's threads from each starting as many BLAS threads."""
    return nullcontext() if limit is None else _thread_pools().limit(limits=limit, user_api="blas")


def run_restarts_of(
    name: str,
    function: Callable[..., list[Any]],
    shared: Any,
    args: tuple[Any, ...],
    n_restarts: int,
) -> list[Any]:
    """Deal restarts out to one task a thread; `function(shared, *args, restarts)` does several."""
    groups = _deal(list(range(n_restarts)), active_scheduler().n_threads)
    results = run_each(name, function, shared, [(*args, group) for group in groups])
    return [results[restart % len(groups)][restart // len(groups)] for restart in range(n_restarts)]


def kept_in_memory(name: str, array: Any) -> Any:
    """Compute a Dask array and keep it on the workers, unless it is large for them."""
    scheduler = active_scheduler()
    if not hasattr(array, "dask") or array.nbytes > scheduler.memory / 20:
        return array
    graph: Graph = {}
    held = scheduler.hold(name, graph, add_tasks(graph, array))
    rebuild, arguments = array.__dask_postpersist__()
    return rebuild(held, *arguments)


def compute(name: str, collection: Any) -> None:
    """Compute Dask collections for their effects, reporting progress."""
    graph: Graph = {}
    parts = collection if isinstance(collection, tuple | list) else [collection]
    keys = [key for part in parts for key in add_tasks(graph, part)]
    active_scheduler().run(name, graph, keys)


def literal(value: Any) -> DataNode:
    """Wrap a task's argument, so that Dask does not look inside it."""
    return DataNode("literal", value)

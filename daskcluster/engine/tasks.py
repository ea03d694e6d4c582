"""Independent tasks on shared input. With a journal, each result is kept as it arrives."""

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef
from threadpoolctl import ThreadpoolController

from daskcluster.compute.slices import helped_by
from daskcluster.engine.graphs import Graph, deal, literal, unique_name
from daskcluster.engine.journal import current_journal
from daskcluster.engine.scheduler import active_scheduler

Units = Mapping[str, tuple[Any, ...]]  # each task's arguments, under a name that stands for them
_MOST_RESTARTS = 16  # in a task whose result is kept


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def blas_threads(limit: int | None) -> AbstractContextManager:
    """Keep tasks on this process's threads from each starting as many BLAS threads."""
    return nullcontext() if limit is None else _thread_pools().limit(limits=limit, user_api="blas")


def _run(
    name: str, function: Callable[..., Any], shared: Any, units: Units, keep: Any
) -> dict[str, Any]:
    if not units:
        return {}
    shared_key = unique_name("shared-rows")
    prefix = unique_name(name)
    names = list(units)
    tasks: Graph = {
        (prefix, i): Task((prefix, i), function, TaskRef(shared_key), *map(literal, args))
        for i, args in enumerate(units.values())
    }
    graph = {shared_key: DataNode(shared_key, shared), **tasks}
    on_result = keep and (lambda key, result: keep(names[key[1]], result))
    with blas_threads(1 if len(tasks) > 1 else None):
        results = active_scheduler().run(name, graph, list(tasks), on_result=on_result)
    return dict(zip(names, results, strict=True))


def recalled(name: str, units: Any) -> dict[Any, Any]:
    journal = current_journal()
    results = {unit: journal.get(f"{name}-{unit}") for unit in units} if journal else {}
    return {unit: result for unit, result in results.items() if result is not None}


def run_each(name: str, function: Callable[..., Any], shared: Any, units: Units) -> list[Any]:
    """Return `function(shared, *args)` for each unit; `shared` travels once."""
    journal = current_journal()
    results = recalled(name, units)
    keep = journal and (lambda unit, result: journal.put(f"{name}-{unit}", result))
    left = {unit: args for unit, args in units.items() if unit not in results}
    results |= _run(name, function, shared, left, keep)
    return [results[unit] for unit in units]


def run_one(name: str, function: Callable[..., Any], shared: Any, *args: Any) -> Any:
    """Return `function(shared, *args)`, from a worker."""
    return run_each(name, function, shared, {"all": args})[0]


def _with_helpers(shared: Any, function: Callable[..., Any], n_threads: int, *args: Any) -> Any:
    with ThreadPoolExecutor(n_threads, "daskcluster") as pool, helped_by(pool, n_threads):
        return function(shared, *args)


def run_each_helped(
    name: str, function: Callable[..., Any], shared: Any, units: Units
) -> list[Any]:
    """Like `run_each`. Threads that a worker has to spare help through `in_slices`."""
    capacity = active_scheduler().capacity
    n_threads = max(capacity.n_threads // max(capacity.n_workers, len(units)), 1)
    helped = {unit: (function, n_threads, *args) for unit, args in units.items()}
    return run_each(name, _with_helpers, shared, helped)


def run_alone(name: str, function: Callable[..., Any], shared: Any, *args: Any) -> Any:
    """Like `run_one`, with the help of all of that worker's threads."""
    return run_each_helped(name, function, shared, {"all": args})[0]


def run_restarts_of(
    name: str,
    function: Callable[..., list[Any]],
    shared: Any,
    args: tuple[Any, ...],
    n_restarts: int,
) -> list[Any]:
    """Deal restarts out to one task a thread; `function(shared, *args, restarts)` does several."""
    journal = current_journal()
    n_tasks = active_scheduler().n_threads
    if journal is not None:  # these groups are the same on any workers, so any can reuse them
        n_tasks = max(min(n_restarts, 4), -(-n_restarts // _MOST_RESTARTS))
    groups = deal(list(range(n_restarts)), n_tasks)
    results = run_each(name, function, shared, {str(group[0]): (*args, group) for group in groups})
    return [results[restart % len(groups)][restart // len(groups)] for restart in range(n_restarts)]

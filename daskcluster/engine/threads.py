"""Run tasks on data in memory without Dask's scheduler, whose millisecond a round would show."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Lock
from typing import Any

import dask.threaded
from dask.callbacks import Callback
from dask.task_spec import DataNode, Task


@functools.cache
def thread_pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, "daskcluster")


def _forget_pools() -> None:
    """Threads do not survive a fork, and Dask too would wait for ever for those of its pools."""
    thread_pool.cache_clear()
    vars(dask.threaded).update(default_pool=None, pools=defaultdict(dict), pools_lock=Lock())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pools)


class PairwiseTree:
    """Combines results in a fixed order. Of two threads that meet, the later does the work."""

    def __init__(self, n_leaves: int, combine: Callable[[Any, Any], Any]) -> None:
        self._n_leaves = n_leaves
        self._combine = combine
        self._waiting: dict[tuple[int, int], list[Any]] = {}

    def add(self, place: int, value: Any) -> None:
        width = self._n_leaves
        while width > 1:
            if place ^ 1 < width:
                own = [value]
                if (first := self._waiting.setdefault((width, place // 2), own)) is own:
                    return
                pair = first.pop(), value
                value = self._combine(*(pair if place % 2 else pair[::-1]))
            place = place // 2
            width = -(-width // 2)
        self.result = value


def suits_own_threads(graph: dict[Any, Any], keys: list[Any]) -> bool:
    """Tell whether these tasks wait for no others, and the user has not hooked into Dask."""
    if Callback.active or dask.config.get("pool", None):
        return False
    data = {key for key, node in graph.items() if isinstance(node, DataNode)}
    return all(isinstance(graph[key], Task) and graph[key].dependencies <= data for key in keys)


def run_on_threads(
    graph: dict[Any, Any],
    keys: list[Any],
    n_threads: int,
    on_result: Callable[[Any, Any], None],
    are_brief: bool,
) -> list[Any]:
    """The caller, which hears no signal during a kernel, runs only a lone task that is brief."""

    def run(key: Any) -> Any:
        return graph[key]({needed: graph[needed].value for needed in graph[key].dependencies})

    if are_brief and len(keys) == 1:
        on_result(keys[0], result := run(keys[0]))
        return [result]
    futures = {thread_pool(n_threads).submit(run, key): key for key in keys}
    try:
        for future in as_completed(futures):
            on_result(futures[future], future.result())
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()

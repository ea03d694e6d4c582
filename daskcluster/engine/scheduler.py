"""The only place that asks which Dask scheduler runs, and what it has to run on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dask.base import get_scheduler
from dask.threaded import get as threaded_get

from daskcluster.compute.slices import helped_by
from daskcluster.engine.graphs import Graph, add_tasks
from daskcluster.engine.local_scheduler import LocalScheduler
from daskcluster.engine.resources import thread_count
from daskcluster.engine.threads import thread_pool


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
    client = getattr(get, "__self__", None)
    distributed = sys.modules.get("distributed")
    if distributed is not None and isinstance(client, distributed.Client):
        from daskcluster.engine.distributed_scheduler import ClusterScheduler

        return ClusterScheduler(client)
    return LocalScheduler(get)


def kept_in_memory(name: str, array: Any) -> Any:
    """Compute a Dask array and keep it on the workers, unless it is large for them."""
    scheduler = active_scheduler()
    if not hasattr(array, "dask") or array.nbytes > scheduler.capacity.memory / 20:
        return array
    graph: Graph = {}
    held = scheduler.hold(name, graph, add_tasks(graph, array))
    rebuild, arguments = array.__dask_postpersist__()
    return rebuild(held, *arguments)

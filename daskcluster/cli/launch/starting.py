"""Start the workers that a command asks for. `distributed` is imported only if they need it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask

from daskcluster.cli.launch.request import Request
from daskcluster.engine.resources import WAIT_SETTING

_QUEUE_SECONDS = 3600


def _cluster(request: Request) -> Any:
    from daskcluster.cli.launch import hpc, local

    local.silence_dask()
    if request.scheduler:
        return local.existing_cluster(request.scheduler)
    if request.cluster == "local":
        return local.local_workers(request.workers or 1, request.memory_limit, request.threads)
    starters = {"allocation": hpc.allocation_workers, "mpi": hpc.mpi_workers}
    return starters.get(str(request.cluster), hpc.queued_workers)(request)


@contextmanager
def started(request: Request) -> Iterator[None]:
    """Make these workers the ones that run the work inside."""
    with ExitStack() as stack:
        if wait := request.wait or (_QUEUE_SECONDS if request.is_queued else None):
            stack.enter_context(dask.config.set({WAIT_SETTING: wait}))
        if request.cluster == "local" and not (request.workers or request.scheduler):
            stack.enter_context(dask.config.set(num_workers=request.capacity().n_threads))
        else:
            stack.enter_context(_cluster(request))
        yield

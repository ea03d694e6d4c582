"""Start or join a cluster for the command line. The library itself never starts one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from daskcluster.engine.progress import logger
from daskcluster.errors import InputError

_LOOPBACK = "127.0.0.1"
_WORKER_WAIT_SECONDS = 300
# Dask's own malloc setting makes workers fault in every array of a few MiB afresh.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**26, "MALLOC_MMAP_THRESHOLD_": 2**24}


@contextmanager
def local_cluster(n_workers: int, memory_limit: str = "auto") -> Iterator[LocalCluster]:
    """Run worker processes that share this machine's cores, with every port on loopback."""
    setting = "distributed.nanny.pre-spawn-environ"
    with (
        dask.config.set({setting: dask.config.get(setting) | _MALLOC}),
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=max(CPU_COUNT // n_workers, 1),
            memory_limit=memory_limit,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=f"{_LOOPBACK}:0",
            silence_logs=logging.CRITICAL,  # a failed task's error reaches the client anyway
        ) as cluster,
    ):
        yield cluster


@contextmanager
def local_workers(n_workers: int, memory_limit: str = "auto") -> Iterator[Client]:
    with local_cluster(n_workers, memory_limit) as cluster, Client(cluster) as client:
        logger.info("started %d workers; dashboard at %s", n_workers, client.dashboard_link)
        yield client


@contextmanager
def existing_cluster(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}. Check that it runs and that the address "
            "has the form tcp://host:port."
        ) from None
    with client:
        logger.info("connected to the scheduler at %s", address)
        try:
            client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"No worker joined {address} in {_WORKER_WAIT_SECONDS} seconds. Start some."
            ) from None
        yield client

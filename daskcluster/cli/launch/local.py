"""Start or join a cluster for the command line. The library itself never starts one."""

import json
import logging
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import forkserver
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster

from daskcluster.cli.launch import tls
from daskcluster.engine.distributed_scheduler import patience, wait_for_workers
from daskcluster.engine.progress import logger
from daskcluster.engine.resources import Capacity, share_machine
from daskcluster.errors import InputError

LOOPBACK = "127.0.0.1"
# Dashboards speak plain HTTP to anyone, even on a cluster with TLS.
PRIVATE_DASHBOARD: dict[str, Any] = {"dashboard_address": f"{LOOPBACK}:0"}
# Dask's own malloc setting makes workers fault in every array of a few MiB afresh. With
# higher limits than these, each thread's heap keeps freed chunks, until a small worker is full.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**24, "MALLOC_MMAP_THRESHOLD_": 2**22}
_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"
_PRELOAD = "distributed.worker.preload"
_JOB_MODULES = ["daskcluster.base.storing", "daskcluster.io.formats.zarr_reading"]


def worker_preloads() -> list[str]:
    return [*dask.config.get(_PRELOAD), tls.__name__]


def worker_settings() -> dask.config.set:
    environment = dask.config.get(_ENVIRONMENT) | _MALLOC
    return dask.config.set({_ENVIRONMENT: environment, _PRELOAD: worker_preloads()})


def fork_from_one_import() -> dask.config.set:
    """Have workers forked from a process that imports the libraries once, starting now.

    Call it under `worker_settings`: the libraries read some of those as they load.
    """
    if multiprocessing.get_start_method() != "forkserver":  # Python finds it unsafe here
        return dask.config.set()
    for name, value in dask.config.get(_ENVIRONMENT).items():
        if value is not None:  # as a nanny would
            os.environ.setdefault(name, str(value))
    forkserver.set_forkserver_preload(["distributed.dashboard.worker", *_JOB_MODULES])
    forkserver.ensure_running()
    for name in _JOB_MODULES:  # meanwhile
        import_module(name)
    return dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})


def silence_dask() -> None:
    """Its failures reach the client as errors, and its log would bury ours."""
    for name in () if sys.flags.dev_mode else (*logging.root.manager.loggerDict, "dask_jobqueue"):
        if name.partition(".")[0] in ("distributed", "dask_jobqueue", "tornado", "asyncio"):
            logging.getLogger(name).handlers = [logging.NullHandler()]
            logging.getLogger(name).propagate = False


def each_worker(capacity: Capacity) -> dict[str, Any]:
    """Return the keywords for one of these workers."""
    n_threads = capacity.n_threads // capacity.n_workers
    return {"nthreads": n_threads, "memory_limit": capacity.worker_memory, **PRIVATE_DASHBOARD}


@contextmanager
def connected(cluster: Any, n_workers: int, launcher: Any = None) -> Iterator[Client]:
    """Connect to a scheduler that we have started, and wait for its workers."""
    with Client(cluster) as client:
        port = client.scheduler_info()["services"].get("dashboard")
        address = client.scheduler.address
        logger.info("scheduler at %s; dashboard at http://%s:%s/status", address, LOOPBACK, port)
        wait_for_workers(client, n_workers, launcher)
        threads = client.nthreads()
        logger.info("started %d workers with %d threads", len(threads), sum(threads.values()))
        yield client


@contextmanager
def local_cluster(
    n_workers: int, memory_limit: str | None = None, n_threads: int | None = None
) -> Iterator[LocalCluster]:
    """Run worker processes that share this machine's cores, with every port on loopback."""
    capacity = share_machine(n_workers, n_threads, memory_limit)
    with (
        worker_settings(),
        fork_from_one_import(),
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=capacity.n_threads // n_workers,
            memory_limit=capacity.worker_memory,
            host=LOOPBACK,
            env=dict(os.environ),  # the fork server's may be that of an earlier cluster
            worker_dashboard_address=f"{LOOPBACK}:0",
            silence_logs=logging.CRITICAL,  # a failed task's error reaches the client anyway
            **PRIVATE_DASHBOARD,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def local_workers(
    n_workers: int, memory_limit: str | None = None, n_threads: int | None = None
) -> Iterator[Client]:
    with (
        local_cluster(n_workers, memory_limit, n_threads) as cluster,
        connected(cluster, n_workers) as client,
    ):
        yield client


def _address_in(file: Path) -> str:
    """Wait for a scheduler, which may have been started a moment ago, to write its file."""
    deadline = time.monotonic() + patience()
    while time.monotonic() < deadline:
        try:
            return json.loads(file.read_bytes())["address"]
        except FileNotFoundError, ValueError, KeyError:
            time.sleep(0.1)
    raise InputError(
        f"No scheduler wrote its address to {file} in {patience():g} seconds. Check the path, or "
        "wait longer (--wait)."
    )


@contextmanager
def existing_cluster(address: str) -> Iterator[Client]:
    """Join the scheduler at an address, or the one that a scheduler file names."""
    if "://" not in address and (address.endswith(".json") or Path(address).is_file()):
        address = _address_in(Path(address))
    try:
        client = Client(address, timeout=10)
    except OSError, ValueError, TypeError:
        raise InputError(
            f"No Dask scheduler answers at {address}, or it refuses us. Check that it runs, that "
            "the address has the form tcp://host:port, and for tls:// that Dask's configuration "
            "names its certificates."
        ) from None
    with client:
        logger.info("connected to the scheduler at %s", address)
        wait_for_workers(client)
        yield client

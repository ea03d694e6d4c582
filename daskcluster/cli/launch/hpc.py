"""Workers on other machines: a Slurm allocation's nodes, a queue's jobs, or MPI ranks.

Whoever reaches a scheduler can run code as its user. So each of these makes a certificate of its
own, without which no client or worker is let in.
"""

import json
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster, Security, Status
from distributed.utils import get_ip, get_ip_interface

from daskcluster.cli.launch import tls
from daskcluster.cli.launch.local import (
    PRIVATE_DASHBOARD,
    connected,
    each_worker,
    worker_preloads,
    worker_settings,
)
from daskcluster.cli.launch.request import Request
from daskcluster.engine.resources import share_machine, slurm_count
from daskcluster.errors import ClusterError, InputError

_TASKS = re.compile("(SLURM|SRUN)_(CPUS_PER_TASK|TRES_PER_TASK|CPU_BIND|DISTRIBUTION|STEP|EXACT)")


def _extra(module: str) -> Any:
    # Importing dask_jobqueue makes an interrupt look like success.
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        return import_module(module)
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"Cannot load {module} ({error}). Install daskcluster's hpc extra; MPI also needs its "
            "own library."
        ) from None
    finally:
        signal.signal(signal.SIGINT, on_interrupt)


def _new_certificate() -> tuple[str, str]:
    """Return a self-signed certificate and its key, as PEM text."""
    _extra("cryptography")
    security: Any = Security.temporary()
    return security.tls_worker_cert, security.tls_worker_key


def _tls_settings(certificate: str, key: str) -> dict[str, Any]:
    """Return the Dask configuration under which every part uses this PEM text, or these files."""
    settings = {"require-encryption": True, "tls.ca-file": certificate}
    for role in ("client", "scheduler", "worker"):
        settings |= {f"tls.{role}.cert": certificate, f"tls.{role}.key": key}
    return {f"distributed.comm.{name}": value for name, value in settings.items()}


def _security(settings: dict[str, Any]) -> Security:
    with dask.config.set(settings):
        return Security()


def _host(interface: str | None) -> str:
    try:
        return get_ip_interface(interface) if interface else get_ip()
    except ValueError as error:
        raise InputError(f"--interface: {error}") from None


@contextmanager
def allocation_workers(request: Request) -> Iterator[Client]:
    """Keep the scheduler in this process, and have `srun` start workers on every node."""
    n_nodes = slurm_count("JOB_NUM_NODES")
    settings = _tls_settings(*_new_certificate())
    scheduler = LocalCluster(
        n_workers=0,
        host=_host(request.interface),
        security=_security(settings),
        silence_logs=logging.CRITICAL,
        **PRIVATE_DASHBOARD,
    )
    step = [f"--nodes={n_nodes}", f"--ntasks={n_nodes}", "--ntasks-per-node=1", "--export=ALL"]
    step += ["--whole", "--overlap", "--cpu-bind=none", "--mpi=none", "--quiet"]
    step += ["--no-kill", "--kill-on-bad-exit=0", "--wait=0"]  # a lost node costs only time
    command = ["srun", *step, sys.executable, "-m", "daskcluster.cli.launch.node"]
    # How the job, or a step that submitted it, deals CPUs to tasks does not hold for these.
    environment = {name: value for name, value in os.environ.items() if not _TASKS.match(name)}
    streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": sys.stderr}
    with scheduler, subprocess.Popen(command, env=environment, **streams) as srun:
        assert srun.stdin is not None
        orders = [scheduler.scheduler_address, settings, request._asdict()]
        try:
            with suppress(BrokenPipeError):  # then `connected` reports how srun ended
                # Standard input keeps the key off the disk and out of the process list.
                srun.stdin.write(json.dumps(orders).encode() + b"\n")
                srun.stdin.flush()
            with connected(scheduler, request.capacity().n_workers, srun) as client:
                yield client
        finally:
            with suppress(BrokenPipeError):
                srun.stdin.close()  # tells the nodes to stop
            try:
                srun.wait(10)
            except subprocess.TimeoutExpired:
                srun.kill()


@contextmanager
def queued_workers(request: Request) -> Iterator[Client]:
    """Submit a job for each worker, through dask-jobqueue."""
    jobqueue = _extra("dask_jobqueue")
    (kind,) = (
        getattr(jobqueue, n) for n in dir(jobqueue) if n.lower() == f"{request.cluster}cluster"
    )
    given = {
        "cores": request.threads,
        "memory": request.memory_limit,
        "interface": request.interface,
    }
    options = (
        {"processes": 1} | {k: v for k, v in given.items() if v} | dict(request.cluster_options)
    )

    def setting(name: str) -> Any:
        return options.get(name) or dask.config.get(f"jobqueue.{request.cluster}.{name}", None)

    if not (setting("cores") and setting("memory")):
        raise InputError(
            f"--cluster {request.cluster} needs each job's --threads and --memory-limit."
        )
    if {"security", "protocol"} & set(options):
        raise InputError("Workers always use TLS; leave out the security and protocol options.")
    with ExitStack() as stack:
        shared = setting("shared_temp_directory") or Path.cwd()
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(None, ".daskcluster-keys-", shared)
        )
        files = [Path(folder).absolute() / name for name in ("certificate.pem", "key.pem")]
        for file, text in zip(files, _new_certificate(), strict=True):
            file.write_text(text)  # in a folder that only this user can enter
        options["security"] = _security(_tls_settings(*map(str, files)))
        options["scheduler_options"] = (setting("scheduler_options") or {}) | PRIVATE_DASHBOARD
        options["worker_extra_args"] = [
            *(setting("worker_extra_args") or []),
            *("--dashboard-address", PRIVATE_DASHBOARD["dashboard_address"]),
            *(f"--preload={shlex.quote(preload)}" for preload in worker_preloads()),
            f"--preload-nanny={tls.__name__}",
        ]
        try:
            cluster = stack.enter_context(kind(silence_logs=logging.CRITICAL, **options))
        except (TypeError, ValueError) as error:
            raise InputError(f"dask-jobqueue refuses the cluster options: {error}") from None

        async def submit() -> None:  # in the cluster's own loop, or a refusal would only be logged
            cluster.scale(jobs=request.workers or 1)
            await cluster

        try:
            cluster.sync(submit)
        except (RuntimeError, OSError) as error:
            for job in cluster.workers.values():
                job.status = Status.failed  # or closing the cluster would fail an assertion
            raise ClusterError(f"Could not submit the workers' jobs: {error}") from None
        yield stack.enter_context(connected(cluster, len(cluster.plan)))


@contextmanager
def mpi_workers(request: Request) -> Iterator[Client]:
    """Make rank 0 the scheduler and ranks from 2 workers; they exit here. Rank 1 goes on."""
    mpi = _extra("mpi4py.MPI")
    dask_mpi = _extra("dask_mpi")
    world = mpi.COMM_WORLD
    if world.size < 3:
        raise InputError(
            f"--cluster mpi needs at least 3 ranks, but has {world.size}: one each for the "
            "scheduler and the client, and the rest for workers. Start it with mpirun -np 4."
        )
    _host(request.interface)
    if world.rank != 1:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # the client saves, and then stops the rest
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    n_here = world.Split_type(mpi.COMM_TYPE_SHARED).size
    n_threads = request.threads or slurm_count("CPUS_PER_TASK")
    options = each_worker(share_machine(n_here, n_threads, request.memory_limit))
    settings = world.bcast(_tls_settings(*_new_certificate()) if world.rank == 0 else None)
    with dask.config.set(settings), worker_settings():
        is_client = dask_mpi.initialize(
            interface=request.interface,
            protocol="tls",
            worker_class="distributed.Nanny",  # restarts a worker whose death would end the job
            worker_options=options | {"silence_logs": logging.CRITICAL},
            exit=False,
            **PRIVATE_DASHBOARD,
        )
        if not is_client:
            sys.exit(0)
        try:
            with connected(dask.config.get("scheduler_address"), world.size - 2) as client:
                yield client
        finally:
            Client(timeout=5).shutdown()
            mpi.Finalize()

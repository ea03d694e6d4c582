"""Which workers a command asks for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dask.utils import parse_bytes

from daskcluster.engine.resources import (
    Capacity,
    in_slurm_step,
    own_threads,
    share_machine,
    slurm_count,
    usable_cores,
)
from daskcluster.errors import InputError

_THREADS_EACH = 8  # more would wait for one another's turn in Python
_NODE_SHARE = 0.9  # of its memory; the rest is for the scheduler and the client


class Request(NamedTuple):
    """The command line's options for workers."""

    workers: int | None = None
    threads: int | None = None
    memory_limit: str | None = None
    scheduler: str | None = None
    cluster: str | None = None
    cluster_options: Sequence[tuple[str, Any]] = ()
    interface: str | None = None
    wait: float | None = None

    @property
    def is_queued(self) -> bool:
        return self.cluster not in (None, "local", "allocation", "mpi")

    def checked(self) -> Request:
        """Refuse options that contradict each other, and name the kind of cluster."""
        # A step is already one task of many.
        spans_nodes = slurm_count("JOB_NUM_NODES") > 1 and not in_slurm_step()
        default = "allocation" if spans_nodes and not self.scheduler else "local"
        cluster = self.cluster or default
        if self.scheduler and (self.workers or self.threads or self.memory_limit or self.cluster):
            raise InputError(
                "--scheduler joins a cluster, so it cannot go with options that start one, such as "
                "--workers; give only one."
            )
        if self.memory_limit and cluster == "local" and not self.workers:
            raise InputError("--memory-limit applies to each of --workers; give that too.")
        if self.cluster_options and not self.is_queued:
            raise InputError("--cluster-option is for a queue, such as --cluster slurm.")
        if cluster == "allocation" and not slurm_count("JOB_NUM_NODES"):
            raise InputError(
                "--cluster allocation works only inside a Slurm job. Use sbatch or salloc, or "
                "--cluster slurm."
            )
        if self.workers and cluster == "mpi":
            raise InputError("Under MPI the ranks set the number of workers; leave out --workers.")
        return self._replace(cluster=cluster)

    def on_this_node(self) -> Capacity:
        n_workers = self.workers or -(-usable_cores() // (self.threads or _THREADS_EACH))
        return share_machine(n_workers, self.threads, self.memory_limit, _NODE_SHARE)

    def capacity(self) -> Capacity:
        """Return the workers to expect, taking other nodes to be like this one."""
        if self.cluster == "allocation":
            n_workers, n_threads, _, memory = self.on_this_node()
            n_nodes = slurm_count("JOB_NUM_NODES")
            return Capacity.alike(n_nodes * n_workers, n_threads // n_workers, memory)
        if self.is_queued and self.threads and self.memory_limit:
            return Capacity.alike(self.workers or 1, self.threads, parse_bytes(self.memory_limit))
        if self.is_queued:
            raise InputError("A dry run needs each job's --threads and --memory-limit.")
        if self.workers:
            return share_machine(self.workers, self.threads, self.memory_limit)
        return own_threads()._replace(**{"n_threads": self.threads} if self.threads else {})

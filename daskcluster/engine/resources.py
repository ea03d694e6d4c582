"""The cores and memory that this process may use, under a container's or Slurm's limits."""

import functools
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import dask
import psutil
from dask.system import CPU_COUNT
from dask.utils import parse_bytes


class Capacity(NamedTuple):
    """What the work runs on. A machine's own threads count as one worker."""

    n_workers: int
    n_threads: int  # of all workers
    memory: int  # of all workers
    worker_memory: int  # of the smallest

    @classmethod
    def alike(cls, n_workers: int, threads_each: int, memory_each: int) -> Capacity:
        return cls(n_workers, n_workers * threads_each, n_workers * memory_each, memory_each)


def slurm_count(name: str) -> int:
    """Return a number that Slurm has set for this job, or 0."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else 0


@functools.cache
def in_slurm_step() -> bool:
    """Tell a task of `srun` from a job's own script, and from the shell of `salloc`."""
    if "SLURM_STEP_ID" not in os.environ or slurm_count("STEP_ID") >= 2**31:
        return False
    # A job that a step submitted inherits that step's variables, but not its daemon.
    with suppress(psutil.Error):
        for process in psutil.Process().parents():
            if "slurmstepd" in process.name():
                return ".batch]" not in " ".join(process.cmdline())
    return True


def usable_cores() -> int:
    # Slurm confines a job to its cores only where it is set up to.
    shares_node = slurm_count("STEP_NUM_TASKS") > slurm_count("STEP_NUM_NODES") and in_slurm_step()
    granted = shares_node * slurm_count("CPUS_PER_TASK") or slurm_count("CPUS_ON_NODE")
    return min(CPU_COUNT, granted or CPU_COUNT)


@functools.cache
def _control_group_limits(root: Path = Path("/")) -> list[int]:
    """Return the memory limits of this process's control group and of those above it."""
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("", "memory"):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                for group in (Path(path), *Path(path).parents):
                    with suppress(OSError, ValueError):
                        file = root / f"sys/fs/cgroup/{controllers}{group}" / name
                        limits.append(int(file.read_text()))
    return limits


def usable_memory(free_now: bool = False) -> int:
    by_cores = slurm_count("MEM_PER_CPU") * slurm_count("CPUS_ON_NODE")
    mebibytes = slurm_count("MEM_PER_NODE") or by_cores
    machine = psutil.virtual_memory()
    own = machine.available if free_now else machine.total
    return min([own, mebibytes * 2**20 or own, *_control_group_limits()])


def thread_count() -> int:
    return dask.config.get("num_workers", None) or usable_cores()


def own_threads() -> Capacity:
    return Capacity.alike(1, thread_count(), usable_memory(free_now=True))


def share_machine(
    n_workers: int, n_threads: int | None, memory_limit: str | None, share: float = 1.0
) -> Capacity:
    """Divide the cores and a share of the memory among workers, unless each one's are given."""
    memory = parse_bytes(memory_limit) if memory_limit else int(share * usable_memory() / n_workers)
    return Capacity.alike(n_workers, n_threads or max(usable_cores() // n_workers, 1), memory)


WAIT_SETTING = "daskcluster.wait"

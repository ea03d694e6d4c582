"""Run graphs on a `distributed` cluster, and turn its failures into one clear error."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import dask
from distributed import KilledWorker, as_completed, rejoin, secede, wait
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from daskcluster.engine.graphs import Graph, deal, large_graphs_allowed
from daskcluster.engine.local_scheduler import LocalScheduler, OnResult
from daskcluster.engine.progress import current_watcher, logger
from daskcluster.engine.resources import WAIT_SETTING, Capacity, usable_memory
from daskcluster.errors import ClusterError, InputError

_LATECOMER_SECONDS = 60


def patience() -> float:
    return dask.config.get(WAIT_SETTING, 300)


def wait_for_workers(client: Any, n_wanted: int = 1, launcher: Any = None) -> None:
    """Wait for a first worker, and a little longer for the rest. `launcher` is their process."""
    deadline = time.monotonic() + patience()
    n_joined = 0
    demand = None
    while (n_now := len(client.nthreads())) < n_wanted:
        if n_now and not n_joined:
            deadline = min(deadline, time.monotonic() + _LATECOMER_SECONDS)
        n_joined = n_now
        if launcher is not None and (status := launcher.poll()) is not None:
            raise ClusterError(f"{launcher.args[0]} ended with status {status}; see its message.")
        if time.monotonic() > deadline:
            if n_joined:
                logger.info("going on with %d of %d workers", n_joined, n_wanted)
                return
            raise InputError(
                f"No worker joined {client.scheduler.address} in {patience():g} seconds. Check "
                f"that they start and can reach it, or wait longer (--wait, or {WAIT_SETTING} in "
                "Dask's configuration)."
            )
        if demand is None:
            demand = client.submit(int, pure=False)  # an adaptive cluster grows only for a task
            logger.info("waiting up to %g s for workers", patience())
        time.sleep(0.1)


@contextmanager
def failures_explained() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(
            f"Workers died again and again in the task {error.task}, most likely for lack of "
            "memory. Give each more memory, or fewer threads."
        ) from None
    except (CancelledError, CommClosedError, ClosedClientError) as error:
        raise ClusterError(
            f"The Dask scheduler was lost, or dropped the work ({type(error).__name__}). Run the "
            "job again; with a checkpoint it carries on."
        ) from None


@contextmanager
def _thread_given_up() -> Iterator[None]:
    """A task that waits for others must free its thread, or there may be none left for them."""
    try:
        secede()
    except AttributeError, KeyError, ValueError:  # this is no task
        yield
        return
    try:
        yield
    finally:
        rejoin()


def _can_go_on(workers: list[dict[str, Any]]) -> bool:
    """A paused worker keeps the tasks that it was given, while the others stand idle."""
    running = [worker for worker in workers if worker["status"] != "paused"]
    is_busy = any(worker["metrics"].get("task_counts", {}).get("executing") for worker in running)
    return is_busy or 0 < len(running) == len(workers)


class ClusterScheduler(LocalScheduler):
    _round_work = 10**10
    bundles_tasks = True

    def __init__(self, client: Any) -> None:
        self._client = client
        self._get = client.get
        with failures_explained():
            wait_for_workers(client)
            workers = client.scheduler_info(n_workers=-1)["workers"]
        self._threads = {address: worker["nthreads"] for address, worker in workers.items()}
        share = usable_memory() // len(workers)  # for a worker with no limit
        limits = [worker["memory_limit"] or share for worker in workers.values()]
        self.capacity = Capacity(len(limits), sum(self._threads.values()), sum(limits), min(limits))

    def _submit(self, graph: Graph, keys: list[Any]) -> list[Any]:
        with large_graphs_allowed(), failures_explained():
            return self._client.get(graph, keys, sync=False)

    @contextmanager
    def _awaiting(self, futures: list[Any]) -> Iterator[None]:
        """Cancel the work if the wait is interrupted, or if every worker stays away or paused."""
        done = threading.Event()
        deserted = threading.Event()
        seconds = patience()

        def keep_watch() -> None:
            last_seen = time.monotonic()
            with suppress(Exception):  # the main thread reports a lost scheduler
                while not done.wait(min(seconds / 4, 10)):
                    workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
                    if _can_go_on(list(workers)):
                        last_seen = time.monotonic()
                    elif time.monotonic() - last_seen > seconds:
                        deserted.set()
                        self._client.cancel(futures, force=True)

        threading.Thread(target=keep_watch, daemon=True).start()
        try:
            with failures_explained(), _thread_given_up():
                yield
        except BaseException:
            if deserted.is_set():
                raise ClusterError(
                    f"The workers were lost, or paused for lack of memory, for {seconds:g} "
                    "seconds. Run the job again; with a checkpoint it carries on."
                ) from None
            if self._client.status == "running":
                with suppress(OSError):
                    self._client.cancel(futures)
            raise
        finally:
            done.set()

    def _watch(self, name: str, futures: list[Any], on_result: OnResult = None) -> None:
        """Report each future as it ends, and let go of it, so that its memory can be freed."""
        watcher = current_watcher() or (lambda *_: None)
        n_steps = len(futures)
        ending = as_completed(futures)
        futures.clear()
        watcher(name, 0, n_steps)
        for n_done, future in enumerate(ending, 1):
            if future.status == "error":
                future.result()
            if on_result:
                on_result(future.key, future.result())
            watcher(name, n_done, n_steps)

    def run(
        self,
        name: str,
        graph: Graph,
        keys: list[Any],
        steps: Sequence[Any] = (),
        on_result: OnResult = None,
    ) -> list[Any]:
        watched = list(steps or keys) if current_watcher() or on_result else []
        futures = self._submit(graph, keys + watched)
        results = futures[: len(keys)]
        futures = futures[len(keys) :]
        with self._awaiting(results):
            if watched:
                self._watch(name, futures, on_result)
            return self._client.gather(results)

    def hold(self, name: str, graph: Graph, keys: list[Any]) -> Graph:
        futures = self._submit(graph, keys)
        with self._awaiting(futures):
            if current_watcher():
                self._watch(name, futures.copy())
            wait(futures)
        return dict(zip(keys, futures, strict=True))

    def share_out(self, held: Graph) -> list[list[Any]]:
        """Group keys by the worker that has them, so that no block has to travel."""
        with failures_explained():
            holders = self._client.who_has(list(held.values()))
        by_worker = defaultdict(list)
        for key in held:
            by_worker[min(holders.get(key) or [""])].append(key)
        return [
            group
            for worker, keys in by_worker.items()
            for group in deal(keys, self._threads.get(worker, 1))
        ]

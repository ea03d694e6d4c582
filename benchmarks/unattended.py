"""What checkpoints cost, and how rounds grow with workers and chunks."""

import operator
import pickle
import shutil
import tempfile
import time
from collections import Counter
from functools import partial

import dask.array as da
import numpy as np
import zarr
from datasets import overlapping_groups
from distributed import SchedulerPlugin
from harness import US, main, race, warm_up

import daskcluster as dc
from daskcluster.cli.launch.local import local_workers
from daskcluster.engine.chunks import reduce_arrays
from daskcluster.engine.progress import watched_by


def _jobs(folder):
    path, rows = f"{folder}/rows.zarr", overlapping_groups(4_000_000, 32, 64)
    zarr.create_array(path, data=rows, chunks=(125_000, 32), compressors=None)
    lloyd = partial(dc.KMeans, 256, init="random", max_iter=30, tol=0, random_state=0)
    model, out = lloyd(max_iter=1).fit(path), {"path": f"{folder}/out.zarr", "overwrite": True}
    spectral = partial(dc.SubspaceClustering, 8, method="ssc", n_landmarks=4000, random_state=0)
    return {
        "30 iterations, k=256": lambda **kept: lloyd(**kept).fit(path),
        "select_k, k=2..20": partial(dc.select_k, path, range(2, 21), random_state=0),
        "subspace fit": lambda **kept: spectral(**kept).fit(path),
        "kernel of 12,000 rows": partial(dc.write_kernel, rows[:12_000], **out),
        "writing labels": partial(model.write_labels, path, **out),
    }


def checkpoints():
    with tempfile.TemporaryDirectory() as folder:

        def afresh(job):
            shutil.rmtree(f"{folder}/checkpoint", ignore_errors=True)
            job(checkpoint=f"{folder}/checkpoint")

        for title, job in _jobs(folder).items():
            seconds, _ = race({US: job, f"{US} saving": partial(afresh, job)}, repeats=5)
            cost = seconds[f"{US} saving"] / seconds[US] - 1
            print(f"{title}: {seconds[US]:.2f} s; a checkpoint adds {cost:+.1%}", flush=True)


def resume():
    """Interrupt a fit in its 20th pass of 30, and count the rounds of both tries."""
    rounds = Counter()

    def count(name, n_done, _):
        rounds[name] += n_done == 0
        if (name, rounds[name], n_done) == ("lloyd-step", 20, 1):
            raise KeyboardInterrupt

    with tempfile.TemporaryDirectory() as folder, watched_by(count):
        fit = partial(_jobs(folder)["30 iterations, k=256"], checkpoint=f"{folder}/checkpoint")
        rounds.clear()
        try:
            fit()
        except KeyboardInterrupt:
            fit()
    print(f"Rounds of both tries, for 30 iterations: {dict(rounds)}")


def two_workers():
    rows, seconds = overlapping_groups(400_000, 128, 64), {}
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/rows.zarr"
        zarr.create_array(path, data=rows, chunks=(50_000, 128), compressors=None)
        fit = partial(dc.KMeans(2048, init=rows[:2048], max_iter=20, tol=0).fit, path)
        for n_workers in (1, 2):
            with local_workers(n_workers, n_threads=1) as client:
                client.run(warm_up)
                seconds[n_workers] = race({US: fit})[0][US]
    times = f"{seconds[1]:.1f} s and {seconds[2]:.1f} s"
    print(f"400,000 x 128, k=2048, one worker and two: {times}; {seconds[1] / seconds[2]:.2f}x")


class Traffic(SchedulerPlugin):
    """Counts the tasks of Lloyd rounds, what the scheduler sends out, and what they return."""

    name = "traffic"

    def start(self, scheduler):
        self.scheduler, self.totals, self.counting = scheduler, Counter(), False

    def transition(self, key, start, finish, **_):
        task = self.scheduler.tasks.get(key)
        if self.counting and (start, finish) == ("processing", "memory"):
            self.totals["tasks"] += 1
            self.totals["bytes sent"] += len(pickle.dumps(task.run_spec))
            self.totals["bytes of results"] += task.nbytes


def _measure_rounds(client, path, start, n_rounds=3):
    traffic, marks = client.cluster.scheduler.plugins["traffic"], []

    def watch(name, n_done, _):
        if n_done == 0 and (name == "lloyd-step" or traffic.counting):
            marks.append(time.perf_counter())
            traffic.counting = 1 < len(marks) <= n_rounds + 1  # the first round packs the rows

    traffic.totals.clear()
    with watched_by(watch):
        dc.KMeans(len(start), init=start, max_iter=n_rounds + 2, tol=0).fit(path)
    each = ", ".join(f"{total // n_rounds:,} {name}" for name, total in traffic.totals.items())
    return f"{each}, {(marks[n_rounds + 1] - marks[1]) / n_rounds:.3f} s"


def rounds():
    rows = overlapping_groups(4_000_000, 32, 64)
    with tempfile.TemporaryDirectory() as folder:
        paths = {n_chunks: f"{folder}/{n_chunks}.zarr" for n_chunks in (100, 10_000)}
        for n_chunks, path in paths.items():
            zarr.create_array(path, data=rows, chunks=(len(rows) // n_chunks, 32))
        for n_workers, memory in [(2, "4GB"), (4, "1GB"), (16, "1GB"), (2, "1GB")]:
            with local_workers(n_workers, memory, n_threads=1) as client:
                client.register_plugin(Traffic())
                for n_chunks, path in paths.items():
                    found = _measure_rounds(client, path, rows[:64].astype(np.float64))
                    title = f"{n_workers} workers of {memory}, {n_chunks:,} chunks"
                    print(f"{title}, each round: {found}", flush=True)


def task_cost():
    with local_workers(2, n_threads=1):
        values = da.ones(10_000, chunks=1)
        seconds = race({US: partial(reduce_arrays, "count", len, [values], operator.add)})[0][US]
    print(f"A round over 10,000 empty blocks on two workers: {seconds / 10:.2f} ms a block")


if __name__ == "__main__":
    main(checkpoints, resume, two_workers, rounds, task_cost)

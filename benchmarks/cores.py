"""K-means on 1 to 16 threads, and on 4 workers of 4 threads, beside scikit-learn."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import dask
import dask.array as da
import numpy as np
import sklearn.cluster
from datasets import many_overlapping_groups
from distributed import wait
from harness import main
from threadpoolctl import threadpool_limits

import daskcluster as dc
from daskcluster.cli.launch.local import local_workers
from daskcluster.compute.cpu.assign import nearest_centers

THREADS = (1, 2, 4, 16)
groups = cache(many_overlapping_groups)


def median_seconds(work):
    """Run it up to five times, but not again once a second has passed."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def lloyd(n_clusters, n_iter, library, rows):
    settings = {"init": rows[:n_clusters], "n_init": 1, "max_iter": n_iter, "tol": 0}
    return library.KMeans(n_clusters, **settings).fit_predict


def default_fit(n_clusters, library, rows):
    return library.KMeans(n_clusters, random_state=0).fit_predict


def select_k(ks, library, rows):
    if library is dc:
        return lambda data: dc.select_k(data, ks, random_state=0).labels
    return lambda data: [library.KMeans(k, n_init=3, random_state=0).fit(data).inertia_ for k in ks]


def predict(n_clusters, library, rows):
    model = library.KMeans(n_clusters, init=rows[:n_clusters], n_init=1, max_iter=1)
    return model.fit(rows[: 4 * n_clusters]).predict


# Each is a function that prepares the work, and the rows' (number, features, groups).
JOBS = {
    "Lloyd, 10 iterations, k=1024": (partial(lloyd, 1024, 10), (800_000, 128, 1024)),
    "Lloyd, 20 iterations, k=64": (partial(lloyd, 64, 20), (4_000_000, 16, 64)),
    "Default fit, k=64": (partial(default_fit, 64), (1_000_000, 32, 64)),
    "select_k, k=2..12": (partial(select_k, range(2, 13)), (1_000_000, 16, 8)),
    "predict, k=1024": (partial(predict, 1024), (800_000, 128, 1024)),
    "predict, k=64": (partial(predict, 64), (4_000_000, 16, 64)),
}


def _listed(seconds):
    return " / ".join(f"{time:.3g}" for time in seconds.values())


def ceiling():
    """Show what the machine allows: independent threads, each with the same rows in its cache."""
    rows, seconds = groups(800_000, 128, 1024)[:40_000], {}
    label = partial(nearest_centers, centers=rows[:1024].astype(np.float64))
    for n_threads in THREADS:
        with ThreadPoolExecutor(n_threads) as pool:
            work = [rows] * n_threads
            seconds[n_threads] = median_seconds(lambda: list(pool.map(label, work)))  # noqa: B023
    print(
        "Bare kernel:", ", ".join(f"{n * seconds[1] / s:.1f}x on {n}" for n, s in seconds.items())
    )


def threads():
    print("Seconds on", " / ".join(map(str, THREADS)), "threads")
    for title, (prepare, shape) in JOBS.items():
        rows, ours, theirs = groups(*shape), {}, {}
        for library, seconds in [(dc, ours), (sklearn.cluster, theirs)]:
            work = partial(prepare(library, rows), rows)
            time.sleep(0.3)  # lets OpenMP's threads stop spinning
            for n_threads in THREADS:
                with dask.config.set(num_workers=n_threads), threadpool_limits(n_threads):
                    seconds[n_threads] = median_seconds(work)
        few, many = (theirs[n] / ours[n] for n in (2, 16))
        print(
            f"{title}, {rows.shape}: ours {_listed(ours)}, {ours[1] / ours[16]:.1f}x; scikit-learn "
            f"{_listed(theirs)}; lead {few:.1f}x on 2, {many:.1f}x on 16 ({many / few:.0%})",
            flush=True,
        )


def workers():
    """The rows are on the workers already, and the labels are brought to the client."""
    with local_workers(4, n_threads=4):
        for title, (prepare, shape) in JOBS.items():
            rows = groups(*shape)
            work = prepare(dc, rows)
            lazy = da.from_array(rows, (len(rows) // 16, -1), name=False).persist()
            wait(lazy)
            np.asarray(work(lazy))  # the workers load their kernels
            seconds = median_seconds(lambda: np.asarray(work(lazy)))  # noqa: B023
            print(f"{title}, {rows.shape}: {seconds:.3g} s on 4 workers of 4 threads", flush=True)


if __name__ == "__main__":
    main(ceiling, threads, workers)

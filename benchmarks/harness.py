"""Time contenders on the same data and cores, taking turns, and report ratios of medians."""

import argparse
import functools
import os
import platform
import statistics
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

US = "daskcluster"


class Timed(NamedTuple):
    """What a contender returns if it keeps its own clock."""

    seconds: float
    result: object


def timed(job):
    start = time.perf_counter()
    result = job()
    return result if isinstance(result, Timed) else Timed(time.perf_counter() - start, result)


def _out_of_the_running(name, seconds):
    fastest_peer = min((min(t) for n, t in seconds.items() if not n.startswith(US)), default=0)
    return not name.startswith(US) and min(seconds[name]) > 1.5 * fastest_peer


def race(contenders, repeats=3):
    """Return each contender's median seconds and last result. Slow peers run only once."""
    seconds, results = {name: [] for name in contenders}, {}
    for _ in range(repeats):
        for name, contender in contenders.items():
            if seconds[name] and _out_of_the_running(name, seconds):
                continue
            time.sleep(0.3)  # lets the last one's OpenMP threads stop spinning
            taken, results[name] = timed(contender)
            seconds[name].append(taken)
    return {name: statistics.median(times) for name, times in seconds.items()}, results


def report(title, seconds, remark=""):
    """Print one line, and return how many times faster we are than the fastest peer."""
    ratio = min(time for name, time in seconds.items() if not name.startswith(US)) / seconds[US]
    times = ", ".join(f"{name} {time:.3g} s" for name, time in seconds.items())
    print(f"{title}: {ratio:.2f}x ({times}){remark and '; '}{remark}", flush=True)
    return ratio


def sse(rows, centers):
    """Recompute the objective in float64, trusting nobody's own figure."""
    from sklearn.metrics import pairwise_distances_argmin_min

    centers = np.asarray(centers, np.float64)
    parts = (rows[i : i + 2**17].astype(np.float64) for i in range(0, len(rows), 2**17))
    return sum((pairwise_distances_argmin_min(part, centers)[1] ** 2).sum() for part in parts)


@functools.cache
def machine_limits():
    """Return the float32 FLOP/s of a large BLAS product, and the bytes/s that all cores read."""
    square, parts = np.ones((4096, 4096), np.float32), np.ones((os.cpu_count(), 2**26), np.uint32)
    with ThreadPoolExecutor(len(parts)) as pool:
        jobs = lambda: square @ square, lambda: list(pool.map(np.max, parts))
        product, read = (min(timeit.repeat(job, number=1)) for job in jobs)
    flops, bandwidth = 2 * 4096**3 / product, parts.nbytes / read
    print(f"BLAS: {flops / 1e9:.0f} GFLOP/s; reads: {bandwidth / 1e9:.0f} GB/s")
    return flops, bandwidth


def warm_up():
    """Compile, or load from the cache, outside the timings."""
    import daskcluster as dc

    start = time.perf_counter()
    for n_features in (3, 16):
        rows = np.random.default_rng(0).random((40_000, n_features), dtype=np.float32)
        dc.select_k(rows, [2, 400], n_init=1, max_iter=2).model.predict(rows)
    return time.perf_counter() - start


def main(*benchmarks):
    """Run the benchmarks named on the command line, or all of them."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(by_name))
    names = parser.parse_args().names or by_name
    if slowed := {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & set(os.environ):
        parser.error(f"unset {' and '.join(sorted(slowed))}, which can slow the peers")
    kernels = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    print(f"{platform.machine()}, {os.cpu_count()} cores, BLAS kernel {', '.join(kernels)}")
    print(f"Compiling or loading the kernels: {warm_up():.1f} s")
    for name in names:
        by_name[name]()

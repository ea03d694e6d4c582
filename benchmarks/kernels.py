"""Speed and memory of the kernel methods."""

import tempfile
import time
from functools import partial

import dask.array as da
import dask_ml.cluster
import numpy as np
from datasets import overlapping_groups
from harness import US, main, race, report
from public_data import load
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import rbf_kernel

import daskcluster as dc
from daskcluster.cli.launch.local import local_workers
from daskcluster.methods.max_margin.dual import Problem, solve_dual
from daskcluster.methods.max_margin.proxy import ProxyKernel
from daskcluster.methods.max_margin.sip import solve_sip


def solvers():
    rows = np.random.default_rng(0).permutation(load("image")[0])[:1000]
    matrix = dc.kernel_matrix(rows, noise=0.1).compute()
    model = dc.MaxMarginClustering(kernel="precomputed", balance=0.3, random_state=0).fit(matrix)
    problem = Problem(2.0 * model.labels_ - 1, model.C_, 0.3)
    contenders = {
        US: lambda: solve_dual(ProxyKernel(*np.linalg.eigh(matrix), model.rho_), problem, 1e-4),
        "SIP": lambda: solve_sip(matrix, model.rho_, problem, 1e-4),
    }
    seconds, found = race(contenders, repeats=2)
    difference = found[US].objective / found["SIP"].objective - 1
    report(
        "One solve, n = 1000, with its decomposition",
        seconds,
        f"objectives differ by {difference:.0e}",
    )


def matrix():
    for dtype in (np.float32, np.float64):
        rows = overlapping_groups(20_000, 32, 16, dtype=dtype)
        dc.kernel_matrix(rows[:99]).compute()
        lazy = partial(dc.kernel_matrix, rows, sigma=8)
        contenders = {
            US: lambda lazy=lazy: lazy().compute().shape,
            "scikit-learn": lambda rows=rows: rbf_kernel(rows, gamma=1 / 128).shape,
        }
        report(f"Gaussian kernel, 20,000 x 32 {dtype.__name__}", race(contenders)[0])


def stored_matrix():
    with tempfile.TemporaryDirectory() as folder, local_workers(2, "1GB") as client:
        workers, start = set(client.nthreads()), time.perf_counter()
        dc.write_kernel(overlapping_groups(50_000, 32, 16), f"{folder}/kernel.zarr")
        seconds, n_restarted = time.perf_counter() - start, len(workers - set(client.nthreads()))
    print(f"50,000^2 float32 to Zarr, 2 x 1 GB workers: {seconds:.0f} s, {n_restarted} restarted")


def max_margin():
    rng = np.random.default_rng(0)
    groups, rows = rng.integers(2, size=1_000_000), rng.standard_normal((1_000_000, 32), "f4")
    rows[:, :4] += 1.8 * groups[:, None]
    model = dc.MaxMarginClustering(random_state=0).fit(rows[:5000])

    def kernel_only():
        for start in range(0, len(rows), 20_000):
            rbf_kernel(rows[start : start + 20_000], model.landmarks_)

    seconds, _ = race({US: partial(model.fit, rows), "scikit-learn's kernel alone": kernel_only}, 2)
    errors = [
        dc.metrics.clustering_error(groups[picks], model.labels_[picks])
        for picks in (slice(None), model.landmark_rows_)
    ]
    report(
        "Max-margin, 1M x 32",
        seconds,
        "error {:.2%} on all rows, {:.2%} on landmarks".format(*errors),
    )


def spectral():
    rows, rings = make_circles(200_000, noise=0.05, factor=0.4, random_state=0)
    lazy = da.from_array(rows, (100_000, 2))
    theirs = dask_ml.cluster.SpectralClustering(2, gamma=20, random_state=0)
    models = {US: dc.SpectralClustering(2, kernel="rbf", random_state=0), "dask-ml": theirs}
    models[US].fit(rows[:5000])
    seconds, labels = race(
        {name: lambda m=m: np.asarray(m.fit(lazy).labels_) for name, m in models.items()}
    )
    errors = ", ".join(
        f"{name} {dc.metrics.clustering_error(rings, found):.3%}" for name, found in labels.items()
    )
    report("Spectral, 200,000 points in two rings", seconds, f"errors: {errors}")


if __name__ == "__main__":
    main(solvers, matrix, stored_matrix, max_margin, spectral)

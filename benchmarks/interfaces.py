"""Every method, score and command, through each interface, from tiny to beyond memory."""

import shutil
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir, nullcontext
from functools import partial

import dask.array as da
import zarr
from harness import main, timed
from workers import lazy_groups

import daskcluster as dc
from daskcluster.cli.launch.local import local_workers

ROWS, OUT = "rows.zarr", {"path": "out.zarr", "overwrite": True}


def fit(kind, first=8, **settings):
    return lambda: kind(first, random_state=0, **settings).fit(ROWS).write_labels(ROWS, **OUT)


def select_k():
    dc.select_k(ROWS, range(2, 13), random_state=0).save(**OUT)


def score():
    dc.metrics.internal_scores(ROWS, "run.zarr", sample_size=10_000)
    dc.metrics.external_scores("run.zarr", "run.zarr")


# Each command, with the same work in Python.
JOBS = {
    f"kmeans {ROWS} --k 8": fit(dc.KMeans),
    f"kmeans {ROWS} --k 8 --metric cosine": fit(dc.KMeans, metric="cosine"),
    f"kmeans {ROWS} --k 8 --metric manhattan": fit(dc.KMeans, metric="manhattan"),
    f"kmeans {ROWS} --k 8 --metric minkowski --p 3": fit(dc.KMeans, metric="minkowski", p=3),
    f"select-k {ROWS} --k 2:12": select_k,
    f"mixture {ROWS} --k 8": fit(dc.GaussianMixture),
    f"agglomerative {ROWS} --k 8": fit(dc.AgglomerativeClustering),
    f"dbscan {ROWS} --pca 3": fit(dc.DBSCAN, "auto", pca=3),
    f"hdbscan {ROWS} --pca 3": fit(dc.HDBSCAN, "auto", pca=3),
    f"spectral {ROWS} --k 8": fit(dc.SpectralClustering),
    f"kernel-kmeans {ROWS} --k 8": fit(dc.KernelKMeans),
    f"spectral {ROWS} --k 8 --kernel rbf": fit(dc.SpectralClustering, kernel="rbf"),
    f"max-margin {ROWS} --k 8": fit(dc.MaxMarginClustering),
    f"subspace {ROWS} --k 8": fit(dc.SubspaceClustering),
    f"predict run.zarr {ROWS}": lambda: dc.load("run.zarr").write_labels(ROWS, **OUT),
    f"convert {ROWS}": lambda: dc.convert(ROWS, **OUT),
    f"score run.zarr {ROWS} --truth run.zarr --sample-size 10000": score,
}


def _seconds(job):
    shutil.rmtree("out.zarr", ignore_errors=True)  # a run may not replace converted data
    return timed(job).seconds


def _command(line, *options):
    output = [] if line.startswith("score") else ["--out", "out.zarr", "--overwrite"]
    arguments = [sys.executable, "-m", "daskcluster", *line.split(), *output, *options]
    return partial(subprocess.run, arguments, check=True, capture_output=True, text=True)


def _write_rows(n_rows):
    stored = zarr.create_array(ROWS, shape=(n_rows, 32), chunks=(125_000, 32), dtype="f4")
    da.store(lazy_groups(n_rows, -(-n_rows // 125_000)), stored, lock=False)
    dc.KMeans(8, random_state=0).fit(ROWS).write_labels(ROWS, "run.zarr")


def _time_jobs(n_rows):
    """Commands include their start, and that of their workers."""
    warnings.filterwarnings("ignore", ".* approximate")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _write_rows(n_rows)
        table = {line: [] for line in JOBS}
        for cluster in (nullcontext, partial(local_workers, 2)):
            with cluster():
                for line, job in JOBS.items():
                    table[line].append(min(_seconds(job) for _ in range(1 + (n_rows < 10**5))))
        print(f"{n_rows:,} rows: Python on threads and on workers; the command on each")
        for line, seconds in table.items():
            seconds += [_seconds(_command(line)), _seconds(_command(line, "--workers", "2"))]
            print("  " + " ".join(f"{time:6.2f}" for time in seconds), line, flush=True)


def thousand():
    _time_jobs(1000)


def million():
    _time_jobs(1_000_000)


def beyond_memory():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _write_rows(16_000_000)
        print("16M rows (2 GB): the command on two workers of 800 MB")
        for line in JOBS:
            try:
                seconds = _seconds(_command(line, "--workers", "2", "--memory-limit", "800MB"))
                print(f"  {seconds:6.1f} {line}", flush=True)
            except subprocess.CalledProcessError as error:
                print(f"  status {error.returncode}: {line}: {error.stderr.splitlines()[-1]}")


if __name__ == "__main__":
    main(thousand, million, beyond_memory)

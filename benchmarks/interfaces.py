"""Every method, score, reader and command, through each interface, from tiny to beyond memory."""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir, nullcontext
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from datasets import overlapping_groups
from harness import US, main, race
from workers import lazy_groups

import daskcluster as dc
from daskcluster.cli.launch.local import local_workers

ROWS, OUT = "rows.zarr", {"path": "out.zarr", "overwrite": True}


def fit(kind, **settings):
    return lambda: kind(8, random_state=0, **settings).fit(ROWS).write_labels(ROWS, **OUT)


def score():
    dc.metrics.internal_scores(ROWS, "run.zarr", sample_size=10_000)
    dc.metrics.external_scores("run.zarr", "run.zarr")


# Each command, with the same work in Python.
JOBS = {
    f"kmeans {ROWS} --k 8": fit(dc.KMeans),
    f"kmeans {ROWS} --k 8 --metric cosine": fit(dc.KMeans, metric="cosine"),
    f"kmeans {ROWS} --k 8 --metric manhattan": fit(dc.KMeans, metric="manhattan"),
    f"kmeans {ROWS} --k 8 --metric minkowski --p 3": fit(dc.KMeans, metric="minkowski", p=3),
    f"select-k {ROWS} --k 2:12": lambda: dc.select_k(ROWS, range(2, 13), random_state=0).save(
        **OUT
    ),
    f"kernel-kmeans {ROWS} --k 8": fit(dc.KernelKMeans),
    f"spectral {ROWS} --k 8 --kernel rbf": fit(dc.SpectralClustering, kernel="rbf"),
    f"max-margin {ROWS} --k 8": fit(dc.MaxMarginClustering),
    f"subspace {ROWS} --k 8": fit(dc.SubspaceClustering),
    f"predict run.zarr {ROWS}": lambda: dc.load("run.zarr").write_labels(ROWS, **OUT),
    f"convert {ROWS}": lambda: dc.convert(ROWS, **OUT),
    f"score run.zarr {ROWS} --truth run.zarr --sample-size 10000": score,
}


def _seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _command(line, *options):
    output = [] if line.startswith("score") else ["--out", "out.zarr", "--overwrite"]
    arguments = [sys.executable, "-m", "daskcluster", *line.split(), *output, *options]
    return partial(subprocess.run, arguments, check=True, capture_output=True)


def _write_rows(n_rows):
    stored = zarr.create_array(ROWS, shape=(n_rows, 32), chunks=(125_000, 32), dtype="f4")
    da.store(lazy_groups(n_rows, -(-n_rows // 125_000)), stored, lock=False)
    dc.KMeans(8, random_state=0).fit(ROWS).write_labels(ROWS, "run.zarr")


def _time_jobs(n_rows):
    """Commands include their start, and that of their workers."""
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
            seconds = _seconds(_command(line, "--workers", "2", "--memory-limit", "800MB"))
            print(f"  {seconds:6.1f} {line}", flush=True)


def readers():
    """A fit of a few iterations straight from each file, against loading it and fitting NumPy."""
    rows = overlapping_groups(1_000_000, 32, 64)
    table, model = pd.DataFrame(rows).add_prefix("x"), dc.KMeans(8, init=rows[:8], max_iter=3)
    cube = xr.Dataset({"v": (("time", "y", "x"), rows.T.reshape(32, 1000, 1000))})

    def chunked(*chunks):
        return partial(zarr.create_array, data=rows, chunks=chunks), lambda p: zarr.open(p)[:]

    files = {
        "usual-chunks.zarr": chunked(125_000, 32),
        "tiny-chunks.zarr": chunked(100, 32),
        "one-chunk.zarr": chunked(1_000_000, 32),
        "column-chunks.zarr": chunked(1_000_000, 1),
        "cube-by-time.zarr": (
            lambda path: cube.chunk(time=1).to_zarr(path, zarr_format=2),
            lambda path: xr.open_zarr(path).v.values.reshape(32, -1).T,
        ),
        "rows.npy": (lambda path: np.save(path, rows), np.load),
        "rows.npz": (lambda path: np.savez(path, rows), lambda path: np.load(path)["arr_0"]),
        "rows.parquet": (table.to_parquet, lambda path: pd.read_parquet(path).to_numpy()),
        "rows.csv": (
            partial(table.to_csv, index=False),
            lambda path: pd.read_csv(path, engine="pyarrow").to_numpy(),
        ),
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for path, (write, load) in files.items():
            write(path)
            options = {"sample_dims": ["y", "x"]} if "cube" in path else {}
            seconds, _ = race(
                {
                    US: lambda p=path, o=options: model.fit(dc.open_samples(p, **o)),
                    "loaded": lambda p=path, load=load: model.fit(load(p)),
                }
            )
            print(
                f"{path}: {seconds[US]:.2f} s; loaded first {seconds['loaded']:.2f} s", flush=True
            )


if __name__ == "__main__":
    main(thousand, million, beyond_memory, readers)

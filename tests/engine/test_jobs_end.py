"""Jobs end, or are refused at once, wherever they are started from."""

import subprocess
import sys
import time
from contextlib import suppress

import dask
import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from distributed import Client, LocalCluster, Status
from helpers import command, make_blobs, recovered, run_cli, start_cli
from numpy.testing import assert_allclose, assert_array_equal

import daskcluster as dc
from daskcluster.cli.launch.local import LOOPBACK, PRIVATE_DASHBOARD

ROWS, GROUPS = make_blobs()


def test_a_fit_inside_each_workers_task(connect):
    def fit(seed, rows):
        import daskcluster as dc

        return dc.KMeans(3, random_state=seed).fit(rows).labels_

    with connect() as client:
        for future in client.map(fit, range(4), rows=ROWS):
            assert recovered(future.result(timeout=100), GROUPS)


def test_an_adaptive_cluster_grows_from_nothing():
    private = {"host": LOOPBACK, "worker_dashboard_address": f"{LOOPBACK}:0", **PRIVATE_DASHBOARD}
    with LocalCluster(n_workers=0, threads_per_worker=1, **private) as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=20)
        assert recovered(dc.KMeans(3, random_state=0).fit(ROWS).labels_, GROUPS)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_fork_after_a_fit(tmp_path):
    zarr.create_array(tmp_path / "rows.zarr", data=ROWS, chunks=(100, 4))
    pd.DataFrame(ROWS, columns=list("abcd")).to_parquet(tmp_path / "rows.parquet")
    script = """if True:
        import multiprocessing, numpy, daskcluster as dc
        def fit(path):
            return numpy.asarray(dc.KMeans(3, random_state=0).fit(path).labels_).tolist()
        before = list(map(fit, paths := ["rows.zarr", "rows.parquet"]))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(fit, paths).get(60) == before
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_distances_come_in_chunks_sized_for_them():
    model = dc.KMeans(500, init="random", max_iter=1).fit(ROWS)
    distances = model.transform(da.ones((1_000_000, 4), chunks=-1))
    assert np.prod(distances.chunksize) * 8 <= 2**26
    assert_allclose(distances[-1:], model.transform(np.ones((1, 4))))


def test_counts_past_a_limit_are_refused_at_once(tmp_path):
    for method in (dc.KMeans, dc.KernelKMeans, dc.SpectralClustering, dc.MaxMarginClustering):
        with pytest.raises(dc.InputError, match="the limit is 10,000"):
            method(3, n_init=10**9).fit(ROWS)
    with pytest.raises(dc.InputError, match="over 1,000 values"):
        dc.select_k(ROWS, range(2, 10**9))
    with pytest.raises(dc.InputError, match="the limit is 100,000"):
        dc.select_k(ROWS, range(2, 500), n_init=9000)
    done = run_cli("select-k", tmp_path, "--k", "2:1000000000", "--out", tmp_path / "run.zarr")
    assert (done.returncode, "over 1,000 values" in done.stderr) == (2, True)
    assert len(dc.KMeans(3).fit(ROWS).nearest_rows(ROWS, 10**12)) == 600


@pytest.mark.filterwarnings("ignore:Left out 'id'")
def test_wide_embeddings_fit_a_small_worker(here):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((1000, 384), "f4")[rng.integers(1000, size=50_000)]
    rows += rng.standard_normal(rows.shape, "f4")
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), 384)
    pq.write_table(pa.table({"id": np.arange(50_000), "vector": vectors}), "rows.parquet")
    job = ["kmeans", "rows.parquet", "--k", 1000, "--metric", "cosine", "--max-iter", 3]
    job += ["--workers", 1, "--memory-limit", "1GB", "--out", "run.zarr", "--table", "run.parquet"]
    plan = command(*job, "--dry-run")
    peaks = {}
    with start_cli(*job, "-q") as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    peaks[child.pid] = max(peaks.get(child.pid, 0), child.memory_info().rss)
            time.sleep(0.05)
        assert process.returncode == 0, process.stderr.read()
    assert max(peaks.values()) < plan["worker_bytes"] < 0.95e9


def test_workers_that_stay_paused_are_an_error(connect):
    def set_status(name, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = name == "running" and 0.8
        dask_worker.status = Status[name]

    with connect() as client, dask.config.set({"daskcluster.wait": 1}):
        client.run(set_status, "paused")
        try:
            with pytest.raises(dc.ClusterError, match="paused for lack of memory"):
                dc.KMeans(3).fit(ROWS)
        finally:
            client.run(set_status, "running")


def test_scikit_learns_ways_to_seed_and_to_weigh():
    seeds = []
    for seed in (0, 0, 1):
        np.random.seed(seed)  # noqa: NPY002
        seeds.append(dc.KMeans(3).fit(ROWS).seed_)
    assert seeds[0] == seeds[1] != seeds[2]
    model = dc.KMeans(2, random_state=0)
    weights = (GROUPS != 1) * 1.0
    expected = dc.KMeans(2, random_state=0).fit(ROWS, sample_weight=weights)
    assert_array_equal(model.fit_predict(ROWS, None, weights), expected.labels_)
    assert_array_equal(model.fit_transform(ROWS, None, weights), expected.transform(ROWS))

"""The same answer for any chunking and scheduler, in few reads and few tasks."""

import os
import signal
import sys
import tracemalloc

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
import zarr
from dask.callbacks import Callback
from distributed import Client
from helpers import assert_same_fit, counting_reads, make_blobs, overlapping, recovered, wait_until
from numpy.testing import assert_array_equal

import daskcluster as dc
from daskcluster.base import planning
from daskcluster.cli.launch.local import local_cluster, local_workers
from daskcluster.engine import blocking, dataset, resources
from daskcluster.engine.progress import watched_by


@pytest.fixture
def streaming(monkeypatch):
    monkeypatch.setattr(dataset, "_ROWS_SHARE", 0)


@pytest.mark.parametrize("init", ["auto", "k-means++", "k-means||", "random"])
@pytest.mark.parametrize("n_rows", [1500, 100_000])
def test_one_seed_gives_one_answer(init, n_rows, connect, monkeypatch):
    monkeypatch.setattr(blocking, "_SMALLEST_CHUNK", 1)  # or small chunks would all be joined
    rows = overlapping(n_rows, 2, 30, spread=14)

    def fit(data):
        return dc.KMeans(30, init=init, n_init=2, max_iter=12, random_state=3).fit(data)

    expected = fit(rows)
    for chunks in [-1, n_rows // 3, (n_rows // 11, 1)]:
        assert_same_fit(fit(da.from_array(rows, chunks)), expected)
    for setting in [{"scheduler": "synchronous"}, {"num_workers": 5}]:
        with dask.config.set(setting):
            assert_same_fit(fit(rows), expected)
    with connect():
        assert_same_fit(fit(rows), expected)
        assert_same_fit(fit(da.from_array(rows, n_rows // 9).persist()), expected)
    monkeypatch.setattr(dataset, "_ROWS_SHARE", 0)
    assert_same_fit(fit(da.from_array(rows, n_rows // 20)), expected)


def test_standardized_fits_do_not_depend_on_chunking(monkeypatch):
    monkeypatch.setattr(blocking, "_SMALLEST_CHUNK", 1)
    rows = overlapping(1500, 2, 30, spread=14)
    model = dc.KMeans(30, standardize=True, random_state=0)
    for chunks in (500, 333):
        assert_array_equal(model.fit_predict(da.from_array(rows, chunks)), model.fit_predict(rows))


def test_unknown_ragged_and_empty_chunks(blobs):
    rows, groups = blobs
    lazy = da.from_array(rows, 100)
    keep = rows[:, 3] < 1
    assert recovered(dc.KMeans(3, random_state=0).fit_predict(lazy[lazy[:, 3] < 1]), groups[keep])
    ragged = da.from_array(rows, ((0, 1, 2, 0, 597), -1))
    assert recovered(dc.KMeans(3, random_state=0).fit_predict(ragged), groups)


@pytest.mark.parametrize(
    "layout", [{"zarr_format": 2, "chunks": (200, 2)}, {"chunks": (20, 4), "shards": (200, 4)}]
)
def test_a_zarr_path_is_enough(blobs, tmp_path, layout):
    zarr.create_array(tmp_path / "rows.zarr", data=blobs[0], **layout)
    reads = []
    with Callback(pretask=lambda key, *_: reads.append(key) if "-rows" in str(key) else None):
        model = dc.KMeans(3, random_state=0).fit(tmp_path / "rows.zarr")
    assert len(reads) == 2  # one block is loaded, and then checked
    assert isinstance(model.labels_, da.Array)
    assert_same_fit(model, dc.KMeans(3, random_state=0).fit(blobs[0]))


def test_a_rewritten_store_is_read_afresh(blobs, tmp_path, connect):
    stored = zarr.create_array(tmp_path / "rows.zarr", data=blobs[0])
    with connect():
        old = dc.open_samples(tmp_path / "rows.zarr").data.persist()
        old.compute()
        stored[:] = blobs[0] + 100
        assert dc.KMeans(3, random_state=0).fit(tmp_path / "rows.zarr").cluster_centers_.min() > 90


def test_data_that_fits_is_read_once(blobs):
    lazy, reads = counting_reads(blobs[0], 200)
    dc.select_k(lazy, range(2, 6), random_state=0)
    assert len(reads) == 1


@pytest.mark.parametrize(("init", "extra"), [("auto", 3), ("random", 3), ("k-means||", 8)])
def test_streamed_data_is_read_once_an_iteration(streaming, init, extra):
    lazy, reads = counting_reads(overlapping(40_000, 4, 5), 10_000)
    model = dc.KMeans(5, init=init, random_state=0).fit(lazy)
    assert len(reads) == model.n_iter_ + extra


def test_restarts_and_values_of_k_share_reads(streaming):
    lazy, reads = counting_reads(overlapping(40_000, 4, 5), 10_000)
    dc.select_k(lazy, range(2, 9), n_init=4, init="random", max_iter=5, tol=0, random_state=0)
    assert len(reads) == 5 + 3


def test_streaming_holds_a_few_blocks_at_a_time(streaming):
    rows = da.random.default_rng(0).integers(
        200, size=(8_000_000, 16), chunks=(50_000, 16), dtype="u1"
    )
    dc.KMeans(4, random_state=0).fit(rows[:100_000])  # compile first
    tracemalloc.start()
    with dask.config.set(num_workers=2):
        dc.KMeans(4, max_iter=2, random_state=0).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.size * 4 / 6


def test_no_matrix_of_rows_by_centres():
    rows = overlapping(200_000, 8, 50).astype(np.float32)
    dc.KMeans(400, init=rows[:400], max_iter=1).fit(rows).predict(rows)  # compiles
    tracemalloc.start()
    dc.KMeans(2000, init=rows[:2000], max_iter=2).fit(da.from_array(rows, -1)).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 2000 * 4 / 20


def test_a_pass_is_one_task_for_each_worker_thread(connect):
    lazy = da.from_array(overlapping(1_000_000, 8, 3), (5000, 8))
    n_tasks = {}
    with connect(), watched_by(lambda name, _, total: n_tasks.update({name: total})):
        dc.KMeans(3, random_state=0).fit(lazy)
    assert n_tasks["lloyd-step"] <= max(2, os.cpu_count())


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_lost_worker_costs_only_time():
    rows = da.random.default_rng(0).normal(size=(300_000, 6), chunks=(40_000, 6))
    settings = {"init": "random", "max_iter": 8, "tol": 0, "random_state": 0}
    expected = dc.KMeans(10, **settings).fit(rows)
    steps = []
    with local_workers(2) as client:
        victim = next(iter(client.run(os.getpid).values()))

        def kill_in_the_third_step(name, n_done, _):
            steps.extend([name] * (name == "lloyd-step" and n_done == 0))
            if len(steps) == 3 and n_done == 0:
                os.kill(victim, signal.SIGKILL)

        with watched_by(kill_in_the_third_step):
            assert_same_fit(dc.KMeans(10, **settings).fit(rows), expected)
        assert victim not in client.run(os.getpid).values()


def test_started_workers_listen_on_loopback_only(connect):
    with connect():
        dc.KMeans(3, random_state=0).fit(make_blobs()[0])
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize(
    "model",
    [
        dc.KMeans(5),
        dc.KMeans(5, init="k-means||", metric="cosine", standardize=True),
        dc.KernelKMeans(n_landmarks=50),
    ],
    ids=str,
)
def test_a_plan_foretells_the_passes(streaming, model):
    lazy, reads = counting_reads(overlapping(40_000, 4, 5), 10_000)
    plan = model.set_params(random_state=0).plan(dc.open_samples(lazy))
    assert not reads
    np.asarray(model.fit_predict(lazy))
    assert len(reads) == plan.passes + plan.passes_each_iteration * getattr(model, "n_iter_", 0)


@pytest.mark.parametrize("share", [0, 0.22])
def test_a_plan_foretells_the_memory(share, monkeypatch):
    monkeypatch.setattr(dataset, "_ROWS_SHARE", share)
    monkeypatch.setattr(planning, "_PROCESS_BYTES", 0)
    rows = da.random.default_rng(0).random((2_000_000, 16), chunks=(250_000, 16), dtype="f4")
    model = dc.KMeans(20, random_state=0).fit(rows[:50_000])  # compile first
    tracemalloc.start()
    model.fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.plan(dc.open_samples(rows)).worker_bytes < 4 * peak


def test_a_control_group_limits_the_memory(tmp_path):
    limits = {"job": "3000", "job/step": "max"}
    for group, limit in limits.items():
        (tmp_path / "sys/fs/cgroup" / group).mkdir(parents=True)
        (tmp_path / "sys/fs/cgroup" / group / "memory.max").write_text(f"{limit}\n")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/job/step\n")
    assert resources._control_group_limits(tmp_path) == [3000]


def test_waiting_for_workers_ends():
    with local_cluster(1) as cluster, Client(cluster), dask.config.set({"daskcluster.wait": 0.3}):
        cluster.scale(0)
        wait_until(lambda: not cluster.scheduler.workers)
        with pytest.raises(dc.InputError, match="No worker joined"):
            dc.KMeans(3).fit(make_blobs()[0])

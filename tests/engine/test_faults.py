"""Whole commands under signals, kill -9, lost schedulers, full disks and rival jobs."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client
from helpers import invoke, labels_in, read_until, require, run_cli, start_cli, wait_until
from numpy.testing import assert_array_equal

import daskcluster as dc
from daskcluster.compute.simd.jit import compiled
from daskcluster.io.stores import claims
from daskcluster.io.stores.publishing import new_file

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")

N_KILLS = int(os.environ.get("DASKCLUSTER_KILLS", "3"))
ROWS = np.random.default_rng(0).random((200_000, 8))
JOB = shlex.split("select-k rows.zarr --k 10:13 --n-init 1 --init random --tol 0 --max-iter 100")
JOB += shlex.split("--checkpoint ck --out run.zarr --table run.parquet")


@pytest.fixture(scope="module")
def expected():
    settings = {"n_init": 1, "init": "random", "tol": 0, "max_iter": 100, "random_state": 0}
    return dc.select_k(ROWS, range(10, 14), **settings).labels


@pytest.fixture(autouse=True)
def _in_a_new_folder(here):
    zarr.create_array("rows.zarr", data=ROWS, chunks=(20_000, 8))


def assert_carries_on(expected):
    done = invoke(*JOB)
    assert_array_equal(labels_in("run.zarr"), expected)
    assert_array_equal(pd.read_parquet("run.parquet").label, expected)
    return done.stderr


def iterations(log):
    return list(map(int, re.findall(r"iteration (\d+):", log)))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1"])
def test_a_signal_saves_and_gives_status_75(name, expected):
    with start_cli(*JOB) as job:
        log = read_until(job, "iteration 5:")
        job.send_signal(getattr(signal, name))
        log += job.stderr.read()
    assert (job.returncode, f"Stopped by {name}" in log.splitlines()[-1]) == (75, True)
    assert iterations(assert_carries_on(expected))[0] > iterations(log)[-1]


def test_kill_9_at_random_moments(expected):
    with start_cli(*JOB) as job:
        read_until(job, "checked")
        start = time.monotonic()
        read_until(job, "writing run.parquet")
        seconds = 1.2 * (time.monotonic() - start)
        job.communicate()
    for moment in np.random.default_rng(0).random(N_KILLS) ** 0.5:  # more of them while it writes
        Path("run.parquet").unlink()
        for folder in ("ck", "run.zarr"):
            shutil.rmtree(folder)
        with start_cli(*JOB) as job:
            read_until(job, "checked")
            time.sleep(moment * seconds)
            job.kill()
        if Path("run.zarr").exists():
            assert_array_equal(labels_in("run.zarr"), expected)
        assert_carries_on(expected)
        assert not list(Path().glob(".*"))


def test_a_finished_job_is_found_done_but_another_result_needs_overwrite(expected):
    assert run_cli(*JOB).returncode == 0
    assert_array_equal(labels_in("run.zarr"), expected)
    assert "run.zarr is already written" in assert_carries_on(expected)
    wider = run_cli(*JOB, "--k", "10:14")
    assert (wider.returncode, wider.stderr.count("\n")) == (2, 1)
    assert "--overwrite" in wider.stderr


@contextmanager
def own_cluster():
    def start(*arguments):
        command = ["dask", *arguments, "--scheduler-file=scheduler.json", "--host=127.0.0.1"]
        return subprocess.Popen(
            [*command, "--dashboard-address=127.0.0.1:0"], stderr=subprocess.DEVNULL
        )

    processes = {
        "scheduler": start("scheduler", "--port=0"),
        "worker": start("worker", "--no-nanny"),
    }
    try:
        yield processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


@pytest.mark.parametrize(
    ("victim", "message"),
    [("scheduler", "scheduler was lost"), ("worker", "workers were lost")],
)
def test_a_lost_cluster_is_one_clear_line(victim, message, expected):
    with own_cluster() as processes:
        wait_until(lambda: Path("scheduler.json").exists())
        with Client(scheduler_file="scheduler.json") as client:
            client.wait_for_workers(1)
        with start_cli(*JOB, "--scheduler", "scheduler.json", "--wait", 2) as job:
            read_until(job, "iteration 5:")
            processes[victim].kill()
            log = job.stderr.read()
    assert (job.returncode, "Traceback" in log) == (1, False), log
    assert message in log.splitlines()[-1]
    assert iterations(assert_carries_on(expected))[0] > 5


@pytest.mark.parametrize("full", ["ck", "out"])
def test_a_full_disk(full, expected):
    require("mount", root=True)
    Path(full).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", full], check=True)
    try:
        done = run_cli(*JOB, "--out", "out/run.zarr", "--quiet")
        assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
        assert "No space left" in done.stderr
        assert not Path("out/run.zarr").exists()
        subprocess.run(["mount", "-o", "remount,size=50m", full], check=True)
        done = run_cli(*JOB, "--out", "out/run.zarr")
        assert "iteration 1:" not in done.stderr
        assert_array_equal(labels_in("out/run.zarr"), expected)
    finally:
        subprocess.run(["umount", full], check=True)


@pytest.mark.parametrize("overwrite", [False, True])
def test_rival_jobs_leave_one_whole_output(overwrite):
    models = [dc.KMeans(k, init=ROWS[:k], max_iter=1).fit(ROWS) for k in range(2, 6)]
    with ThreadPoolExecutor(4) as pool:
        jobs = [
            pool.submit(m.write_labels, "rows.zarr", "run.zarr", overwrite=overwrite)
            for m in models
        ]
    errors = [type(job.exception()) for job in jobs if job.exception()]
    assert errors == [FileExistsError] * (0 if overwrite else 3)
    winner = dc.load("run.zarr")
    assert_array_equal(winner.labels_, models[winner.n_clusters - 2].labels_)
    assert not list(Path().glob(".*"))


def test_a_live_claim_is_respected_and_a_silent_one_is_not(monkeypatch):
    monkeypatch.setattr(claims, "_RENEWAL_SECONDS", 0.05)
    monkeypatch.setattr(claims, "_SILENCE_SECONDS", 1)
    Path(".out.csv.partial").mkdir()
    Path(".out.csv.partial/othernode-1-0.claim").write_text("never renewed")

    def write_second():
        with new_file("out.csv", overwrite=True) as file:
            file.write(Path("out.csv").read_bytes() + b" second")

    with new_file("out.csv", overwrite=False) as file:
        (rival := threading.Thread(target=write_second)).start()
        rival.join(2.5)
        file.write(b"first")
    rival.join()
    assert Path("out.csv").read_text() == "first second"


def test_a_store_that_was_moved_aside_by_a_killed_job_comes_back():
    model = dc.KMeans(2, init=ROWS[:2], max_iter=1).fit(ROWS)
    model.save(".run.zarr.partial/replaced")
    with pytest.raises(FileExistsError):
        model.save("run.zarr")
    assert dc.load("run.zarr").n_clusters == 2


def test_a_read_only_install_without_a_home_compiles_once(tmp_path):
    require("unshare", root=True)
    package = Path(dc.__file__).parent
    shutil.copytree(package, "install/daskcluster", ignore=shutil.ignore_patterns("__pycache__"))
    Path("scratch").mkdir()
    script = """if True:
        import numpy as np
        from daskcluster.compute import distances
        print(distances.all_distances(np.eye(2) * 3, np.array([[3.0, 4]]))[0, 0])
        print(sum(distances._fill_all.stats.cache_hits.values()))
    """
    locked = 'mount --bind install install && mount -o remount,ro,bind install && exec "$@"'
    install = str(tmp_path / "install")
    settings = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": install,
        "HOME": install,
        "TMPDIR": str(tmp_path / "scratch"),
    }

    def run(**more):
        command = ["unshare", "--mount", "sh", "-c", locked, "sh", sys.executable, "-c", script]
        return subprocess.check_output(command, env=settings | more, text=True).split()

    other_cpu = {"NUMBA_CPU_NAME": "generic"}
    assert [run(), run(**other_cpu), run()] == [["4.0", "0"], ["4.0", "0"], ["4.0", "1"]]
    for file in Path("scratch").rglob("distances.*"):
        file.write_bytes(file.read_bytes()[:500])
    assert run() == ["4.0", "0"]


def test_a_kernel_in_any_folder_follows_the_helpers_that_it_imports(tmp_path):
    package = shutil.copytree(
        Path(dc.__file__).parent,
        tmp_path / "daskcluster",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    jit = f"from {compiled.__module__} import compiled, helper\n"
    (package / "outer.py").write_text(
        f"{jit}from daskcluster.inner import add\nrun = compiled(lambda x: add(x))"
    )
    for step in (1, 22):
        (package / "inner.py").write_text(f"{jit}add = helper(lambda x: x + {step})")
        script = "from daskcluster.outer import run; print(run(0))"
        assert (
            subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"%d\n" % step
        )

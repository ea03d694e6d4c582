import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import zarr
from helpers import command, invoke, labels_in, make_blobs, recovered, run_cli
from numpy.testing import assert_array_equal
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

import daskcluster as dc
from daskcluster.cli.options import parse_ks


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = make_blobs()[0]
    zarr.create_array("data.zarr", data=rows, chunks=(100, 4))
    rows[3, 1] = np.nan
    zarr.create_array("gaps.zarr", data=rows)
    return tmp_path


def test_demo_finds_the_three_cultivars(tmp_path):
    done = run_cli("demo", "--out", tmp_path)
    assert "Chosen k: 3" in done.stdout, done.stderr
    assert adjusted_rand_score(load_wine().target, labels_in(tmp_path / "run.zarr")) > 0.85


def test_select_k_on_threads_workers_and_a_scheduler(folder, scheduler_address):
    expected = dc.select_k("data.zarr", range(2, 7), random_state=0)
    for i, where in enumerate([[], ["--workers", 1], ["--scheduler", scheduler_address]]):
        done = run_cli("select-k", "data.zarr", "--k", "2:6", "--out", f"{i}.zarr", *where)
        assert done.stdout == f"{expected}\n", done.stderr
        assert "iteration 1" in done.stderr
        assert "\x1b" not in done.stderr
        assert "Traceback" not in done.stderr
        assert_array_equal(labels_in(f"{i}.zarr"), expected.labels)


def test_kmeans_then_predict(folder):
    done = run_cli("kmeans", "data.zarr", "--k", 3, "--out", "run.zarr", "--quiet")
    assert ("Clusters: 3, of 200 to 200 rows" in done.stdout, done.stderr) == (True, "")
    assert recovered(labels_in("run.zarr"), make_blobs()[1])
    invoke("predict", "run.zarr", "gaps.zarr", "--nan", "omit", "--out", "new.zarr")
    expected = np.where(np.arange(600) == 3, -1, labels_in("run.zarr"))
    assert_array_equal(labels_in("new.zarr"), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar(folder):
    import pty

    shown = []
    line = f"TERM=xterm {sys.executable} -m daskcluster kmeans data.zarr --k 3 --out run.zarr"
    pty.spawn(["sh", "-c", line], lambda fd: shown.append(os.read(fd, 9999)) or shown[-1])
    assert "━" in b"".join(shown).decode()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("kmeans absent.zarr --k 3 --out run.zarr", "absent.zarr does not exist"),
        ("kmeans gaps.zarr --k 3 --out run.zarr", "--nan omit"),
        ("kmeans gaps.zarr --k 3 --out run.zarr --workers 1", "--nan omit"),
        ("kmeans data.zarr --k 601 --out run.zarr", "fewer than n_clusters=601"),
        ("kmeans data.zarr --k 3 --out data.zarr --overwrite", "never replaced"),
        ("kmeans data.zarr --k 3 --out gaps.zarr/zarr.json/run", "Cannot write"),
        ("kmeans data.zarr --out run.zarr", "Missing option '--k'"),
        ("kmeans data.zarr --k 3 --out run.zarr --memory-limit 1GB", "--workers"),
        ("select-k data.zarr --k 9:2 --out run.zarr", "rising range"),
        ("predict data.zarr data.zarr --out run.zarr", "holds no model"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(folder, arguments, message):
    done = run_cli(*arguments.split(), "--quiet")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert message in done.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["data.zarr", "gaps.zarr"]


def test_ranges_of_k_include_their_end():
    assert parse_ks("2:4, 7,10:30:10") == [2, 3, 4, 7, 10, 20, 30]


def test_help_imports_nothing_heavy():
    done = run_cli("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "select-k" in done.stdout
    assert "numpy" not in done.stderr


def test_a_settings_file_and_json(folder):
    settings = 'input = "gaps.zarr"\nnan = "omit"\nlandmarks = 5\nna_values = [-999, "n/a"]\n'
    settings += 'standardize = false\n[kmeans]\nk = 2\nn-init = 2\n[select-k]\nk = "2:5"\n'
    (folder / "job.toml").write_text(settings, encoding="utf-8-sig", newline="\r\n")
    result = command("kmeans", "--config", "job.toml", "--k", 3, "--out", "run.zarr")
    model = dc.load("run.zarr")
    assert (result["n_clusters"], result["n_omitted"], model.n_init) == (3, 1, 2)
    assert (result["inertia"], model.standardize) == (model.inertia_, False)
    scores = command("score", "run.zarr", "gaps.zarr")
    assert scores["silhouette"] > 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [("n-inti = 2", "'n-inti', which is no option"), ("k = ", "line 1"), ("k = 2.5", "--k")],
)
def test_mistakes_in_a_settings_file(folder, text, message):
    (folder / "job.toml").write_text(text + "\n")
    done = run_cli("kmeans", "data.zarr", "--config", "job.toml", "--out", "run.zarr")
    assert (done.returncode, done.stderr.count("\n"), message in done.stderr) == (2, 1, True)


@pytest.mark.parametrize(
    "line", ["select-k", "subspace --k 2", "kernel", "convert", "kmeans --k 2 --cluster pbs"]
)
def test_a_dry_run_reads_and_writes_nothing(folder, line):
    shutil.rmtree("data.zarr/c")
    workers = "--workers 3 --threads 2 --memory-limit 2GiB --dry-run --out run.zarr"
    done = invoke(*line.split(), "data.zarr", *workers.split())
    assert "600 rows x 4 features" in done.stdout, done.stderr
    assert "3, with 6 threads" in done.stdout
    assert "of 2.00 GiB" in done.stdout
    assert sorted(path.name for path in folder.iterdir()) == ["data.zarr", "gaps.zarr"]


def test_a_command_does_without_scikit_learn(tmp_path):
    np.save(tmp_path / "rows.npy", make_blobs()[0])
    for line in ["select-k rows.npy --k 2:4 --out a.zarr", "predict a.zarr rows.npy --out b.csv"]:
        traced = [sys.executable, "-X", "importtime", "-m", "daskcluster", *line.split()]
        done = subprocess.run(traced, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert "numba" in done.stderr
        assert "sklearn" not in done.stderr

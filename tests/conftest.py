import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import make_blobs, unavailable

from daskcluster.cli.launch.local import local_cluster

DATA = Path(os.environ.get("DASKCLUSTER_DATA", Path(__file__).parents[2] / "shared" / "data"))


os.environ["MPLBACKEND"] = "Agg"
# Test processes share the cores, so the idle threads of those that we start must not spin.
os.environ |= {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "passive"}
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture
def page():
    """A page of a real Chromium."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        unavailable("Chromium is not on the PATH")
    flags = "gpu quic background-networking component-update sync"
    with sync_playwright() as playwright:
        arguments = ["--no-first-run", *(f"--disable-{flag}" for flag in flags.split())]
        yield playwright.chromium.launch(executable_path=program, args=arguments).new_page()


@pytest.fixture(scope="session")
def data_folder():
    if not DATA.is_dir():
        unavailable(f"the public data sets are not in {DATA}; set DASKCLUSTER_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def public(data_folder):
    return lambda name: np.load(data_folder / f"{name}.npz")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def blobs():
    return make_blobs()


@pytest.fixture(scope="session")
def scheduler_address():
    with local_cluster(2, "2GB") as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def connect(scheduler_address):
    """Call it for a client of two worker processes, active until it is closed."""
    from distributed import Client

    return lambda: Client(scheduler_address)

"""The examples, and what Jupyter and the dashboard show."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import dask.array as da
import nbformat
import pytest
from helpers import wait_until
from nbclient import NotebookClient

import daskcluster as dc

EXAMPLES = Path(__file__).parents[1] / "examples"
PRINTED = {
    "colour_compression": "720,000 bytes",
    "customers": "Chosen k: 4",
    "digits_pca": "21 components of 64 pixels",
    "every_night": "100% keep their number",
    "land_cover": "Chosen k: 4",
    "sample_files": "Wrote the sample files",
    "single_cells": "Chosen k: 5",
    "weather_regimes": "Chosen k: 3",
    "which_method": "Wrote which-method.png",
    "wines": "172 of 178 wines",
    "galaxies": "view 0.1",
    "kmeans_steps": "error against the species",
}


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_scripts(script, tmp_path):
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert PRINTED[script.stem] in done.stdout


def run_notebook(notebook, folder, monkeypatch, **options):
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    NotebookClient(notebook, resources={"metadata": {"path": folder}}, **options).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_the_notebook(tmp_path, monkeypatch):
    outputs = run_notebook(nbformat.read(EXAMPLES / "tour.ipynb", 4), tmp_path, monkeypatch)
    shown = [output.get("data", {}) for output in outputs]
    html = "".join(data.get("text/html", "") for data in shown)
    assert "Chosen k: 7" in html
    assert "Iterations on all rows" in html
    assert sum("image/png" in data for data in shown) == 3


INTERRUPTED = """
import os, signal, threading, time
import dask.array as da, numpy as np, IPython.display
import daskcluster as dc
from distributed import Client

client = Client({address!r})
rows = da.random.default_rng(0).random((400_000, 8), chunks=(50_000, 8))
bars, display = [], IPython.display.display

def interrupt_once_a_bar_shows(bar, **options):
    bars.append(bar.data)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    return display(bar, **options)

IPython.display.display = interrupt_once_a_bar_shows
try:
    dc.KMeans(300, init="random", n_init=5, tol=0, max_iter=10**6).fit(rows)
except KeyboardInterrupt:
    IPython.display.display = display
else:
    raise AssertionError("it was not interrupted")
assert "<progress" in bars[0]
"""
CARRIED_ON = """
deadline = time.monotonic() + 60
while any(client.processing().values()) or any(client.has_what().values()):
    assert time.monotonic() < deadline, client.has_what()
    time.sleep(0.1)
print(dc.KMeans(2).fit(rows).cluster_sizes_.sum())
"""


def test_an_interrupt_stops_the_work_and_frees_the_cluster(connect, tmp_path, monkeypatch):
    with connect() as client:
        address = client.scheduler.address
    cells = map(nbformat.v4.new_code_cell, [INTERRUPTED.format(address=address), CARRIED_ON])
    outputs = run_notebook(nbformat.v4.new_notebook(cells=list(cells)), tmp_path, monkeypatch)
    assert "400000\n" in [output.get("text") for output in outputs]


TASK_NAMES = """() => Bokeh.documents.flatMap(page => [...page.all_models])
    .filter(model => model.type == "ColumnDataSource" && model.data.name)
    .flatMap(model => [...model.data.name])"""


def test_the_dashboard_names_tasks_for_what_they_do(connect, page):
    rows = da.random.default_rng(0).random((400_000, 8), chunks=(100_000, 8))
    shown = set()

    def has_shown_all():
        shown.update(page.evaluate(TASK_NAMES))  # its panels are refreshed at different times
        return {"check-rows", "draw-sample", "search-sample", "lloyd-step"} <= shown

    with connect() as client:
        page.goto(client.dashboard_link)
        page.wait_for_selector("canvas")

        def fit():
            with client.as_current():
                dc.KMeans(30, tol=0, max_iter=60, random_state=0).fit(rows)

        fitting = threading.Thread(target=fit)
        fitting.start()
        wait_until(has_shown_all)
        page.screenshot(path=os.environ.get("DASHBOARD_PICTURE"))
        fitting.join()

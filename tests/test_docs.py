"""Run the manual's examples, each page in a folder that holds the files they name."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import make_blobs
from PIL import Image

import daskcluster as dc
from daskcluster.cli import commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    blocks = re.findall(r"```(python|sh)\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
    return [
        (kind, code) for kind, code in blocks if kind == "python" or code.startswith("daskcluster")
    ]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, groups = make_blobs()
    zarr.create_array("data.zarr", data=rows)
    np.save("truth.npy", groups)
    customers = pd.DataFrame({"customer_id": range(600), "spend": rows[:, 0], "visits": rows[:, 1]})
    customers.to_parquet("customers.parquet")
    customers.to_csv("customers.csv", index=False)
    sea = xr.Dataset({"sst": (("lat", "lon", "time"), rows.reshape(20, 30, 4))}, {"lat": range(20)})
    sea.to_zarr("sst.zarr", zarr_format=2)
    Image.effect_noise((40, 30), 50).save("picture.png")

    namespace = {}
    for kind, code in examples(page):
        if kind == "python":
            exec(code, namespace)
        else:
            done = subprocess.run(["sh", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr


def test_the_reference_names_everything():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    for name in [*dc.__all__, *commands.commands]:
        assert f"`{name}" in reference


@pytest.mark.parametrize("page", [*PAGES, ROOT / "deploy/README.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]

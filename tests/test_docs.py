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

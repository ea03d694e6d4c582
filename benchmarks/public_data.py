"""The public data sets, which are not part of this repository."""

import os
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("DASKCLUSTER_DATA", Path(__file__).parents[2] / "shared" / "data"))


def load(name):
    data = np.load(FOLDER / f"{name}.npz")
    return data["X"].astype(np.float64), data["y"]


def draw_from_classes(rows, classes, wanted, n_each, rng):
    picks = [rng.choice(np.flatnonzero(classes == one), n_each, replace=False) for one in wanted]
    return rows[np.concatenate(picks)], classes[np.concatenate(picks)]

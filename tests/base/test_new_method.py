"""A method that the core has never heard of: no k, noise, its own iteration, and narrower rows."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import daskcluster as dc
from daskcluster.base.estimator import Estimator
from daskcluster.base.method import Method, Solution
from daskcluster.base.preparing import Needs
from daskcluster.base.preprocessing import STEPS
from daskcluster.base.storing import read_result
from daskcluster.engine.journal import once

PASSES = []
ROWS = np.column_stack([np.tile([0.0, 5, 9, 0, 5, 9], 20), np.arange(120) % 2 / 1000, np.ones(120)])
ROWS[7, 0] = 30
ROWS[8, 1] = np.nan
EXPECTED = np.where(np.isin(range(120), [7, 8]), -1, np.arange(120) % 3)


class Varying(NamedTuple):
    """Drops the constant features."""

    varies: np.ndarray

    def apply(self, rows):
        return np.ascontiguousarray(rows[:, self.varies])


def within(leaders, reach, rows):
    near = np.linalg.norm(rows[:, None] - leaders, axis=2) < reach
    return np.where(near.any(axis=1), near.argmax(axis=1), -1).astype(np.int32)


def count_values(block):
    return np.bincount(block.rows[:, 0].astype(int), minlength=31)


@dataclass(eq=False, repr=False)
class LeadersMethod(Method):
    reach: float = 1.0

    name = "Leaders"
    finds_noise = True
    stored_arrays: ClassVar = {"leaders_": ("leaders", ("cluster", "feature"))}

    def learners(self, samples, metric):
        return {"varying": lambda _, seen, __: (Varying(seen.summary.std > 0), None)}

    def needs(self, samples):
        return Needs()

    def solve(self, prepared):
        def count():
            PASSES.append(prepared.n_features)
            return prepared.dataset.reduce("count-values", count_values)

        counts = sum(once(f"count-{step}", count) for step in range(3))
        leaders = np.outer(np.flatnonzero(counts > 10), [1.0, 0.0])
        return Solution({"leaders_": leaders}, len(leaders))

    def labeller(self, fitted):
        return partial(within, fitted["leaders_"], self.reach)

    def renumbered(self, fitted, order):
        return {"leaders_": fitted["leaders_"][order]}


class Leaders(LeadersMethod, Estimator):
    pass


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(STEPS, "varying", (Varying, {"varies_": ("varies", ("feature",))}))
    PASSES.clear()


@pytest.mark.parametrize("rows", [ROWS, da.from_array(ROWS, (7, 3))], ids=["memory", "lazy"])
def test_it_is_fitted_resumed_stored_and_applied(rows, tmp_path):
    for _ in range(2):
        model = Leaders(nan="omit", checkpoint=tmp_path / "ck").fit(rows)
        assert PASSES == [2, 2, 2]
        assert_array_equal(model.labels_, EXPECTED)
        assert (model.n_noise_, model.n_omitted_, model.n_features_in_) == (1, 1, 3)

    model.write_labels(rows, tmp_path / "run.zarr")
    model.write_labels(rows, tmp_path / "labels.csv")
    assert_array_equal(pd.read_csv(tmp_path / "labels.csv").label, EXPECTED)
    assert xr.open_zarr(tmp_path / "run.zarr").leaders.shape == (3, 2)
    result = read_result(tmp_path / "run.zarr", lambda name: LeadersMethod)
    assert result.facts()["Noise rows"] == "1"
    assert_array_equal(Leaders.from_result(result).predict(rows), EXPECTED)


def test_a_store_with_a_step_of_a_later_release_is_refused(tmp_path, monkeypatch):
    Leaders(nan="omit").fit(ROWS).save(tmp_path / "model.zarr")
    monkeypatch.delitem(STEPS, "varying")
    with pytest.raises(dc.InputError, match=r"unknown step, varying\. Upgrade"):
        read_result(tmp_path / "model.zarr", lambda name: LeadersMethod)


def test_predict_follows_centres_that_the_user_has_changed():
    model = dc.KMeans(3, nan="omit", random_state=0).fit(ROWS)
    before = model.predict(ROWS[:6])
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_array_equal(model.predict(ROWS[:6]), 2 - before)

"""EM against scikit-learn's, and the defaults where those go wrong."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
import xarray as xr
from family_data import mixed
from helpers import command, make_blobs, recovered
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import daskcluster as dc
from daskcluster.methods.mixture import COVARIANCE_TYPES


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("n_features", "spread"), [(1, 1), (5, 1), (18, 6)])
@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
def test_steps_equal_scikit_learns(kind, n_features, spread, tmp_path):
    rows = mixed(1111, n_features, spread)
    weights = np.random.default_rng(0).integers(3, size=len(rows))
    start = sklearn.mixture.GaussianMixture(6, covariance_type=kind, max_iter=1, random_state=0)
    start.fit(rows)
    settings = {
        f"{name}_init": getattr(start, f"{name}_") for name in ("weights", "means", "precisions")
    }
    settings |= {"covariance_type": kind, "max_iter": 3, "tol": 0, "reg_covar": 1e-6}
    peer = sklearn.mixture.GaussianMixture(6, **settings).fit(rows.repeat(weights, axis=0))
    fitted = dc.GaussianMixture(6, **settings).fit(da.from_array(rows, 300), sample_weight=weights)
    fitted.save(tmp_path / "model.zarr")
    model = dc.load(tmp_path / "model.zarr")
    for name in ("weights_", "means_", "covariances_", "precisions_"):
        assert_allclose(getattr(model, name), getattr(peer, name), rtol=1e-7, atol=1e-9)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(model, name)(rows), getattr(peer, name)(rows), rtol=1e-7, atol=1e-9)
    assert model.bic_ == pytest.approx(peer.bic(rows.repeat(weights, axis=0)))


def test_a_staged_fit_is_as_likely_as_scikit_learns():
    rows = mixed(40_000, 4, 3)
    model = dc.GaussianMixture(8, random_state=0).fit(rows)
    assert model.lower_bound_ == pytest.approx(model.score(rows))
    peers = [sklearn.mixture.GaussianMixture(8, random_state=i).fit(rows[::4]) for i in range(3)]
    assert model.lower_bound_ >= np.median([peer.score(rows) for peer in peers])


@pytest.mark.parametrize(
    "change",
    [
        lambda rows, groups: rows * 1e-8,
        lambda rows, groups: rows + 1e9,
        lambda rows, groups: rows * [1e-6, 1, 1e6, 1],
        lambda rows, groups: rows + 1e8 * groups[:, None],
    ],
    ids=["tiny", "offset", "mixed units", "far groups"],
)
def test_the_floor_follows_the_data(change, blobs):
    rows = change(*blobs)
    groups = blobs[1]
    model = dc.GaussianMixture(3, random_state=0).fit(rows)
    assert recovered(model.labels_, groups)
    expected = [rows[model.labels_ == label].var(axis=0) for label in range(3)]
    assert_allclose(model.covariances_.diagonal(axis1=1, axis2=2), expected, rtol=1e-3)


def test_collapsing_and_empty_components(blobs):
    rows = np.vstack([blobs[0], np.full((50, 4), 40.0)])
    model = dc.GaussianMixture(4, random_state=0).fit(rows)
    assert model.cluster_sizes_.tolist() == [200, 200, 200, 50]
    with pytest.raises(dc.InputError, match=r"collapsed.*reg_covar"):
        dc.GaussianMixture(4, reg_covar=0, random_state=0).fit(rows)
    with pytest.warns(ConvergenceWarning, match="Only 2 of the 3"):
        dc.GaussianMixture(3, random_state=0).fit(np.eye(2).repeat(9, axis=0))
    astray = dc.GaussianMixture(2, means_init=[[0.0], [1e6]], tol=1e-7, max_iter=999)
    assert recovered(astray.fit_predict(blobs[0][:, :1]), blobs[1] == 1)


def test_memberships_are_written(here, blobs):
    rows = blobs[0] / 6 + np.random.default_rng(0).normal(size=(600, 4))
    rows[3] = np.nan
    np.save("rows.npy", rows)
    command(
        "mixture", "rows.npy", "--k", 3, "--nan", "omit", "--out", "run.zarr", "--table", "a.csv"
    )
    command("predict", "run.zarr", "rows.npy", "--memberships", "--out", "all.parquet")
    model = dc.load("run.zarr")
    model.write_memberships(da.from_array(rows, 250), "all.zarr")
    expected = model.predict_proba(rows)
    assert np.isnan(expected[3]).all()
    assert_allclose(pd.read_csv("a.csv").probability, expected.max(axis=1))
    assert_allclose(pd.read_parquet("all.parquet").filter(like="probability_"), expected)
    assert_allclose(xr.open_zarr("all.zarr").probability_2, expected[:, 2])
    with pytest.raises(dc.InputError, match="--nearest"):
        command("predict", "run.zarr", "rows.npy", "--nearest", 2, "--out", "near.zarr")


def test_select_k_chooses_among_mixtures(here):
    rows, groups = make_blobs(900)
    choice = dc.select_k(rows, range(1, 6), method="mixture", random_state=0)
    assert (choice.best_k, choice.certainty) == (3, "clear")
    assert recovered(choice.labels, groups)
    assert_allclose(choice.scores.bic, [model.bic(rows) for model in choice.models.values()])
    assert choice.centers.shape == (3, 4)
    np.save("rows.npy", rows)
    sweep = "select-k", "rows.npy", "--method", "mixture", "--k", "1:5", "--out", "run.zarr"
    assert command(*sweep, "--dry-run")["passes_each_iteration"] == 1
    assert_allclose([row["bic"] for row in command(*sweep)["scores"]], choice.scores.bic)
    command("report", "run.zarr")
    assert "least BIC" in (here / "run.html").read_text()
    with pytest.raises(dc.InputError, match="are for k-means"):
        dc.select_k(rows, method="mixture", metric="cosine")


@pytest.mark.filterwarnings("ignore::daskcluster.InputWarning")
def test_published_tables(data_folder):
    geyser = data_folder / "files/geyser.csv"
    assert dc.select_k(geyser, range(1, 7), method="mixture", random_state=0).best_k == 2
    penguins = data_folder / "files/penguins.csv"  # grams beside millimetres
    labels = np.asarray(dc.GaussianMixture(3, nan="omit", random_state=0).fit_predict(penguins))
    species = pd.read_csv(penguins).species
    assert adjusted_rand_score(species[labels >= 0], labels[labels >= 0]) > 0.9

"""`describe` against pandas."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import make_documents
from numpy.testing import assert_allclose, assert_array_equal

import daskcluster as dc

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]


@pytest.fixture
def penguins(data_folder):
    table = pd.read_csv(data_folder / "files/penguins.csv")
    return table.assign(bird_id=[f"N{number}" for number in table.index])


@pytest.mark.parametrize("form", ["frame", "t.csv", "t.parquet"])
def test_every_column_is_what_pandas_finds(penguins, form, here, connect):
    penguins.to_csv("t.csv", index=False)
    penguins.to_parquet("t.parquet", row_group_size=70)
    source = penguins if form == "frame" else form
    rows = dc.open_samples(source, columns=MEASURES, id_column="bird_id")
    model = dc.KMeans(3, standardize=True, nan="omit", random_state=0).fit(rows)
    with connect():
        table = model.describe(source)
    labels = np.asarray(model.labels_)
    known = penguins[labels >= 0]
    groups = known.groupby(labels[labels >= 0])
    assert_array_equal(table["rows"], groups.size())
    assert_allclose(table["share"], groups.size() / len(known))
    assert_allclose(table["mean"], groups[MEASURES].mean())
    assert_allclose(table["std"], groups[MEASURES].std(ddof=0))
    effects = (table["mean"] - known[MEASURES].mean()) / known[MEASURES].std(ddof=0)
    assert_allclose(table["effect"], effects)
    distances = pd.Series(np.asarray(model.transform(source)).min(axis=1), penguins.bird_id)
    by_cluster = distances[labels >= 0].groupby(labels[labels >= 0])
    assert_allclose(table["spread"], by_cluster.mean())
    assert list(table["typical_rows"]) == [list(own.nsmallest(3).index) for _, own in by_cluster]
    assert_allclose(table["other"]["body_mass_g"], groups.body_mass_g.mean())
    species = pd.crosstab(labels[labels >= 0], known.species, normalize="index")
    assert_allclose(table["other"].filter(like="species="), species)
    gentoos = table["summary"][species.Gentoo.idxmax()]
    assert "much higher flipper_length_mm (217 against 201)" in gentoos.lower()
    assert "much lower bill_depth_mm" in gentoos.lower()
    for name in ("share", "spread", "mean", "effect"):
        assert_allclose(model.describe()[name], table[name], atol=0.01)


def test_weights_show_beside_the_rows(penguins):
    penguins = penguins.dropna()
    rows = dc.open_samples(penguins, columns=MEASURES, weights="body_mass_g")
    model = dc.KMeans(3, standardize=True).fit(rows)
    masses = penguins.body_mass_g.groupby(model.labels_).sum()
    for table in (model.describe(), model.describe(penguins), model.describe(rows)):
        assert_allclose(table["weighted_share"], masses / masses.sum())


def test_a_small_difference_is_not_called_one():
    rng = np.random.default_rng(0)
    side = np.arange(4000) % 2
    table = pd.DataFrame({"x": 8.0 * side, "y": 0.1 * side}) + rng.normal(size=(4000, 2))
    described = dc.KMeans(2).fit(table).describe(table)
    assert all(" x " in text and " y " not in text for text in described["summary"])
    assert dc.KMeans(1).fit(table).describe()["summary"][0] == "Close to the average in everything."


def test_a_method_without_centres_is_described_by_its_rows(blobs):
    model = dc.SpectralClustering(3, random_state=0).fit(blobs[0])
    assert_allclose(
        model.describe(blobs[0])["mean"], pd.DataFrame(blobs[0]).groupby(model.labels_).mean()
    )
    assert list(model.describe()["rows"]) == [200] * 3


def test_sparse_rows_and_cubes():
    rows = make_documents()[0]
    model = dc.KMeans(3, metric="cosine", random_state=0).fit(rows)
    sparse, dense = model.describe(rows), model.describe(rows.toarray())
    for name in ("mean", "std", "effect", "spread"):
        assert_allclose(sparse[name], dense[name], atol=1e-6)

    values = np.random.default_rng(0).normal(size=(12, 4, 10))
    values[6, 0] += 30
    cube = xr.DataArray(values, {"month": range(1, 13), "lat": range(4), "lon": range(10)})
    cells = dc.open_samples(cube.assign_attrs(units="K"), sample_dims=["lat", "lon"])
    hot = dc.KMeans(2).fit(cells).describe(cells).loc[1]
    assert "month 7" in hot["summary"].item()
    assert all(place.startswith("lat 0, lon") for place in hot["typical_rows"].item())

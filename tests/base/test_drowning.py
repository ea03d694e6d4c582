"""One column must not decide a clustering by accident."""

import numpy as np
import pandas as pd
import pytest
from helpers import labels_in, make_blobs, recovered, run_cli

import daskcluster as dc

ROWS, GROUPS = make_blobs()
RNG = np.random.default_rng(0)
ACCIDENTS = {
    "Customer Key": RNG.permutation(600) * 3 + 11_000,
    "when": 1.7e9 + RNG.uniform(0, 1e7, 600),
    "grams": RNG.normal(4200, 800, 600),
}


def table(*names):
    return pd.DataFrame(ROWS, columns=list("abcd")).assign(**{n: ACCIDENTS[n] for n in names})


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("name", ACCIDENTS)
def test_a_file_is_refused_until_an_option_settles_it(tmp_path, name, ending):
    getattr(table(name), f"to_{ending}")(path := tmp_path / f"t.{ending}", index=False)
    share = table(name).var()[name] / table(name).var().sum()
    with pytest.raises(dc.InputError, match=rf"^'{name}' \({min(share, 0.9999):.2%}\) holds"):
        dc.KMeans(3).fit(path)
    assert recovered(dc.KMeans(3, standardize=True, random_state=0).fit_predict(path), GROUPS)
    assert recovered(dc.KMeans(3).fit_predict(dc.open_samples(path, columns=list("abcd"))), GROUPS)
    assert not recovered(dc.KMeans(3, standardize=False).fit_predict(path), GROUPS)
    dc.KMeans(3).fit(dc.open_samples(path, columns=["a", "b", name]))


@pytest.mark.parametrize("names", [("when", "grams"), ("grams", "Customer Key")])
def test_two_columns_are_both_named(names):
    with pytest.warns(dc.InputWarning, match="'{}' .* and '{}' .* hold nearly all".format(*names)):
        dc.KMeans(3).fit(table(*names))


@pytest.mark.parametrize(
    "fit",
    [
        dc.select_k,
        dc.KMeans(3, metric="cosine").fit,
        dc.KernelKMeans(3).fit,
        dc.SpectralClustering(3).fit,
        dc.MaxMarginClustering(3).fit,
        dc.SubspaceClustering(3).fit,
    ],
)
def test_every_method_refuses(tmp_path, fit):
    table("when").to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(dc.InputError, match=r"'when'.*--standardize.*--columns.*--no-standardize"):
        fit(path)


def test_frames_and_converted_tables_get_a_warning(tmp_path):
    dc.convert(table("grams"), tmp_path / "t.zarr")
    for source in (table("grams"), tmp_path / "t.zarr", pd.DataFrame(table("grams").to_numpy())):
        with pytest.warns(dc.InputWarning, match="holds nearly all of the variance"):
            dc.KMeans(3).fit(source)
    dc.KMeans(3).fit(table("grams").to_numpy())


@pytest.mark.parametrize(
    "columns",
    [
        {"x": ROWS[:, 0] * 15, "y": ROWS[:, 1]},
        {"x": ROWS[:, 0] * 1e3 + 5e5, "y": ROWS[:, 1] * 1e3 + 4e6, "z": ROWS[:, 2]},
        {"x": ROWS[:, 0], "constant": 0.1},
        {"x": ROWS[:, 0]},
        {f"e{i}": RNG.normal(size=600) / (1 + i) for i in range(50)},
        {"embedding": list(ROWS * [1000, 1, 1, 1])},
    ],
    ids=["a long strip", "flat ground", "a constant", "one column", "components", "a vector"],
)
def test_coordinates_and_embeddings_pass(tmp_path, columns):
    pd.DataFrame(columns).to_parquet(tmp_path / "t.parquet")
    assert dc.KMeans(3).fit(tmp_path / "t.parquet").cluster_sizes_.sum() == 600


@pytest.mark.filterwarnings("ignore:Left out")
def test_standardised_penguins_offer_their_three_species(data_folder):
    source = data_folder / "files/penguins.csv"
    choice = dc.select_k(source, nan="omit", standardize=True, random_state=0)
    assert 3 in [choice.best_k, *choice.other_ks]


def test_penguins_on_the_command_line(data_folder, tmp_path):
    command = "kmeans", data_folder / "files/penguins.csv", "--k", 3, "--nan", "omit", "--out"
    done = run_cli(*command, tmp_path / "run.zarr")
    assert done.returncode == 2
    assert "'body_mass_g' (99.96%)" in done.stderr
    assert not (tmp_path / "run.zarr").exists()
    (tmp_path / "job.toml").write_text("standardize = false")
    assert run_cli(*command, tmp_path / "a.zarr", "--no-standardize").returncode == 0
    assert run_cli(*command, tmp_path / "b.zarr", "--config", tmp_path / "job.toml").returncode == 0
    assert (labels_in(tmp_path / "a.zarr") == labels_in(tmp_path / "b.zarr")).all()

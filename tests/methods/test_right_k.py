"""With defaults, `select_k` gives the k that the data's owner would, and says how sure it is."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from choosing_k import Case, generated_cases, is_called_one_cloud, picks, public_cases
from helpers import command, make_blobs, recovered
from k_families import CLOUDS, HELD_OUT, TUNED, Family
from numpy.testing import assert_allclose

import daskcluster as dc
from daskcluster.methods.select_k.profiles import PLACES, profiles

NEVER_MISSED = ["s1", "s2", "s3", "a1", "a2", "a3", "r15", "d31"]


def assert_mostly_right(cases, least_cases):
    """Return the names of the cases that it gets right."""
    results = [(case, picks(case)[0]) for case in filter(Case.suits_kmeans, cases)]
    ours, silhouette = (
        [case.name for case, chosen in results if chosen[name] == case.true_k]
        for name in ("daskcluster", "silhouette")
    )
    assert len(results) >= least_cases
    assert len(ours) / len(results) >= 0.9
    assert len(ours) > len(silhouette)
    return ours


def test_public_sets(data_folder):
    assert set(NEVER_MISSED) <= set(assert_mostly_right(public_cases(data_folder), 15))


@pytest.mark.parametrize("name", ["s4", "unbalance"])
def test_much_overlap_and_unequal_sizes(public, name):
    data = public(f"sipu/{name}")
    true_k = int(data["y"].max()) + 1
    assert dc.select_k(data["X"], range(1, true_k + 11), random_state=0).best_k == true_k


@pytest.mark.parametrize("families", [TUNED, HELD_OUT], ids=["tuned", "held out"])
def test_generated_families(families):
    assert_mostly_right(generated_cases(families, range(100, 104)), 55)


def test_a_million_rows():
    rows, _ = Family(n_rows=(10**6, 10**6), n_groups=(5, 5), size_ratio=4).draw(0)
    assert dc.select_k(rows, range(1, 9), random_state=0).best_k == 5


@pytest.mark.parametrize("name", CLOUDS)
def test_one_cloud_is_called_that(name):
    right = (seed for seed in range(100, 110) if is_called_one_cloud(name, seed))
    assert len(list(islice(right, 9))) == 9  # nine of the ten


@pytest.mark.parametrize("n_rows", [200, 2000])
@pytest.mark.parametrize("n_features", [2, 8, 32, 128])
def test_two_gaussians_five_deviations_apart(n_rows, n_features):
    rows = np.random.default_rng(0).normal(size=(n_rows, n_features))
    rows[::2] += 5 / np.sqrt(n_features)
    choice = dc.select_k(rows, range(1, 21), random_state=0)
    assert (choice.best_k, choice.has_structure) == (2, True)


@pytest.mark.parametrize(("name", "k"), [("dense", 2), ("chameleon_t5_8k", 6)])
def test_uneven_and_hollow_shapes(public, name, k):
    assert dc.select_k(public(f"shapes/{name}")["X"], random_state=0).best_k == k


@pytest.mark.filterwarnings("ignore::daskcluster.InputWarning")
@pytest.mark.parametrize("on_workers", [False, True], ids=["threads", "workers"])
@pytest.mark.parametrize(
    ("file", "options", "k"),
    [
        ("geyser.csv", (), 2),
        ("geyser.csv", ("--standardize",), 2),
        ("mall_customers.csv", ("--columns", "IngresosAnuales,PuntajeGasto"), 5),
    ],
)
def test_real_files(data_folder, tmp_path, file, options, k, on_workers, scheduler_address):
    run = tmp_path / "run.zarr"
    workers = ["--scheduler", scheduler_address] if on_workers else []
    result = command("select-k", data_folder / "files" / file, "--out", run, *options, *workers)
    assert (result["best_k"], result["has_structure"]) == (k, True)
    assert result["certainty"] == xr.open_zarr(run).certainty != "unsure"


@pytest.mark.parametrize("seed", range(3))
def test_the_end_of_the_range_does_not_matter(seed):
    rows, groups = Family(n_features=(1, 2), n_groups=(3, 7)).draw(seed)
    k = groups.max() + 1
    for ks in [range(2, k + 1), range(1, k + 2), range(k, 41)]:
        assert dc.select_k(rows, ks, random_state=0).best_k == k


def test_the_automatic_view_is_one_from_which_the_choice_wins(blobs):
    automatic = dc.select_k(blobs[0], random_state=0)
    given = dc.select_k(blobs[0], view_distance=automatic.view_distance, random_state=0)
    assert automatic.best_k == given.best_k == automatic.scores.view_field.idxmax() == 3


def test_a_clear_choice_and_a_coarser_one():
    rows, groups = make_blobs()
    choice = dc.select_k(np.vstack([rows, rows + 100]), random_state=0)
    assert (choice.best_k, choice.certainty, choice.other_ks[0]) == (6, "clear", 2)
    assert recovered(choice.labels, np.append(groups, groups + 3))
    assert choice.notes[0].startswith("A clear choice")
    assert choice.notes[1].startswith("Also worth a look: k = 2")


def test_a_range_past_the_groups_is_unsure(blobs):
    choice = dc.select_k(blobs[0], range(8, 14), random_state=0)
    assert (choice.best_k, choice.has_structure, choice.certainty) == (8, True, "unsure")
    assert "8 is the smallest k tried" in repr(choice)


@pytest.mark.parametrize("name", ["a2", "a3", "d31"])
def test_a_range_short_of_the_groups_asks_for_more(public, name):
    choice = dc.select_k(public(f"sipu/{name}")["X"], random_state=0)
    assert "largest k tried" in repr(choice)


def test_no_structure_is_claimed_only_for_the_range_tried(public):
    rows = public("sipu/birch2")["X"]
    assert "up to k = 20" in dc.select_k(rows, random_state=0).notes[0]
    assert dc.select_k(rows, [1, 20, 99, 100, 101], random_state=0).best_k == 100


def test_the_edge_is_pointed_out_without_structure_too():
    rows = np.random.default_rng(0).normal(size=(500, 3))
    assert "2 is the smallest k tried" in repr(dc.select_k(rows, range(2, 7), random_state=0))
    by_inertia = dc.select_k(rows, range(2, 7), criterion="inertia", random_state=0)
    assert not by_inertia.has_structure
    assert "6 is the largest k tried" in repr(by_inertia)


def test_stray_rows_are_named_and_hide_no_group(blobs):
    strays = np.array([[900, 0, 0, 0], [901, 0, 0, 1], [0, 0, -700, 0]])
    choice = dc.select_k(np.vstack([blobs[0], strays]), random_state=0)
    assert choice.best_k == 5
    assert recovered(choice.labels[:600], blobs[1])
    assert choice.stray_clusters == sorted(set(choice.labels[600:]))
    assert "only 3 stray rows in all" in repr(choice)


def test_stray_rows_beside_one_cloud_are_no_structure():
    rows = np.vstack([np.random.default_rng(0).normal(size=(500, 2)), [[90, 0], [91, 1]]])
    assert dc.select_k(rows, range(1, 9), random_state=0).best_k == 1


def test_a_few_rows_can_be_groups_too():
    rows = np.array([[0, 0], [0, 1], [1, 0], [30, 30], [31, 30], [30, 32]])
    assert dc.select_k(rows, range(1, 5), random_state=0).best_k == 2


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_units_and_weights_of_any_size(blobs, scale):
    weights = np.random.default_rng(0).uniform(1, 2, 600) * 1e-9
    choice = dc.select_k(blobs[0] * scale, range(1, 7), sample_weight=weights, random_state=0)
    assert (choice.best_k, choice.certainty) == (3, "clear")


def test_profiles_count_the_rows_that_slide_to_the_pairs_own_border():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 3))
    means = rng.normal(size=(6, 3))
    weights = rng.random((400, 1))
    between = ((means[:, None] - means) ** 2).sum(axis=2)
    pairs = np.array([[0, 1], [2, 5], [3, 4]])
    _, (totals,) = profiles(rows, weights, means, np.full(6, 1e15), between, pairs)
    edges = np.append(PLACES - 1 / 80, PLACES[-1] + 1 / 80)
    for (a, b), found in zip(pairs, totals, strict=True):
        line = means[b] - means[a]
        places = (rows - means[a]) @ line / between[a, b]
        slid = rows + np.outer(0.5 - places, line)
        own = np.isin(((slid[:, None] - means) ** 2).sum(axis=2).argmin(axis=1), [a, b])
        assert_allclose(
            found, np.histogram(places[own], edges, weights=weights[own, 0])[0], atol=1e-12
        )
    assert totals.any()


def test_a_table_of_ratings_is_not_split_at_its_whole_numbers():
    ratings = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (20_000, 2)), columns=["a", "b"])
    assert dc.select_k(ratings, range(1, 26), random_state=0).best_k == 1


@pytest.mark.parametrize("n_features", [1, 2, 3])
def test_heavy_rows_are_not_many_rows(n_features):
    rng = np.random.default_rng(0)
    towns = rng.normal(size=(300, n_features))
    people = rng.lognormal(8, 0.7, 300).round()
    assert dc.select_k(towns, range(1, 21), sample_weight=people, random_state=0).best_k == 1


def test_a_histogram_counts_as_its_rows():
    values = np.arange(16.0)
    counts = (1000 * (np.exp(-((values - 4) ** 2) / 6) + np.exp(-((values - 11) ** 2) / 6))).round()
    choice = dc.select_k(values[:, None], range(1, 6), sample_weight=counts, random_state=0)
    assert (choice.best_k, choice.certainty) == (2, "clear")

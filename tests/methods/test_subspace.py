from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from helpers import invoke, recovered
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, orthogonal_mp
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks
from subspace_accuracy import error, sequences

import daskcluster as dc
from daskcluster.methods.spectral import graph_cut
from daskcluster.methods.subspace import CODINGS, self_expression
from daskcluster.methods.subspace.coupled import laplacian
from daskcluster.methods.subspace.dense_codes import least_squares, low_rank
from daskcluster.methods.subspace.second_stage import Relation
from daskcluster.methods.subspace.sparse_coding import Coding, code_rows


def subspaces(ranks=(4,) * 5, n_each=60, n_features=30, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    bases = [np.linalg.qr(rng.normal(size=(n_features, rank)))[0].T for rank in ranks]
    rows = normalize(np.vstack([rng.normal(size=(n_each, len(basis))) @ basis for basis in bases]))
    rows += rng.normal(0, noise / n_features**0.5, rows.shape)
    order = rng.permutation(len(rows))
    return rows[order], np.repeat(range(len(ranks)), n_each)[order]


ROWS, GROUPS = subspaces()
NOISY = normalize(subspaces(noise=0.3, n_each=30)[0]).astype(np.float32)
VARIANTS = [{"method": method} for method in CODINGS]
VARIANTS += [{"n_rounds": 2}, {"method": "srr", "n_rounds": 2}, {"method": "ssc", "loss": "robust"}]
VARIANTS += [{"loss": "robust", "n_rounds": 1}]


def fit(rows, n_clusters=5, **settings):
    return dc.SubspaceClustering(n_clusters, random_state=0, **settings).fit(rows)


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_clean_independent_subspaces(settings):
    rows, groups = subspaces(n_each=80)
    model = fit(rows[:300], **settings)
    assert recovered(np.append(model.labels_, model.predict(rows[300:])), groups)
    assert list(model.ranks_) == [4] * 5
    assert model.affinity_.shape == model.coefficients_.shape == (300, 300)
    assert np.isfinite(model.objective_history_).all()


@pytest.mark.parametrize("method", ["dessc", "srr", "ssc"])
def test_the_sparse_path(method, monkeypatch):
    monkeypatch.setattr(self_expression, "DENSE_ROWS", 0)
    monkeypatch.setattr(graph_cut, "DENSE_GRAPH_ROWS", 0)
    model = fit(ROWS, method=method)
    assert sparse.issparse(model.relations_)
    assert recovered(model.labels_, GROUPS)


@pytest.mark.parametrize("dense_rows", [0, 2000])
def test_dessc_has_empty_diagonals_and_no_weight_between_clusters(dense_rows, monkeypatch):
    monkeypatch.setattr(self_expression, "DENSE_ROWS", dense_rows)
    model = fit(ROWS, tau=1, whiten=0)
    relations = sparse.csr_array(model.relations_).toarray()
    assert not model.coefficients_.diagonal().any()
    assert not relations.diagonal().any()
    assert relations.any(axis=1).all()
    assert not relations[GROUPS[:, None] != GROUPS].any()


@pytest.mark.parametrize("tau", [1, 0.3])
def test_sparse_codes_agree_with_scikit_learn(tau):
    codes = code_rows(NOISY, 0, 150, Coding(20, tau))
    for row in range(0, 150, 15):
        others = np.delete(NOISY, row, axis=0).astype(float)
        alpha = abs(others @ NOISY[row]).max() / (20 * tau * 30)
        net = ElasticNet(alpha, l1_ratio=tau, fit_intercept=False, tol=1e-12, max_iter=10**6)
        expected = np.insert(net.fit(others.T, NOISY[row].astype(float)).coef_, row, 0)
        assert_allclose(codes.matrix[[row]].toarray()[0], expected, atol=2e-3)


def test_greedy_codes_agree_with_scikit_learn():
    expected = orthogonal_mp(NOISY[1:].T.astype(float), NOISY[0].astype(float), n_nonzero_coefs=5)
    assert_allclose(
        code_rows(NOISY, 0, 9, Coding(10, 1, 5)).matrix.toarray()[0, 1:], expected, atol=1e-4
    )


@pytest.mark.parametrize("n_rows", [150, 20], ids=["tall", "wide"])
def test_lsr_is_a_ridge_regression_on_the_other_rows(n_rows):
    others = NOISY[1:n_rows].astype(float)
    expected = np.linalg.solve(others @ others.T + 0.5 * np.eye(n_rows - 1), others @ NOISY[0])
    assert_allclose(least_squares(NOISY[:n_rows], 0.5).codes[0, 1:], expected, atol=1e-8)


def test_lrr_against_its_closed_form():
    expected = ROWS @ np.linalg.pinv(ROWS, rcond=1e-8)
    assert_allclose(low_rank(ROWS, 100, 200).codes, expected, atol=1e-4)


def test_the_z_step():
    codes = code_rows(NOISY, 0, 150, Coding(10)).matrix.toarray().astype(float)
    assert_allclose(
        Relation(2, 0, False).solve_dense(codes), least_squares(codes, 2).codes, atol=1e-4
    )

    relations = Relation(2, 0.02, False).solve_dense(codes)
    distances = ((codes[:, None] - codes) ** 2).sum(axis=2)
    slopes = 2 * (relations @ codes - codes) @ codes.T + 2 * 2 * relations
    excess = np.where(
        relations,
        abs(slopes + 0.02 * distances * np.sign(relations)),
        abs(slopes) - 0.02 * distances,
    )
    assert excess[~np.eye(150, dtype=bool)].max() < 1e-3
    links = abs(relations.astype(float))
    assert (links * distances).sum() == pytest.approx(
        np.trace(codes.T @ laplacian(links + links.T) @ codes)
    )


@pytest.mark.parametrize("settings", [{}, {"method": "srr"}, {"loss": "robust"}], ids=str)
@pytest.mark.parametrize("n_steps", [8, 60])
def test_joint_rounds_lower_the_objective(settings, n_steps):
    history = fit(NOISY, n_rounds=3, n_steps=n_steps, **settings).objective_history_
    assert (np.diff(history) <= 1e-4 * history[0]).all()
    assert history[-1] < history[0]


def test_scale_and_chunks_and_workers_do_not_matter(connect, tmp_path):
    rows, groups = subspaces(n_each=2000, noise=0.1)
    expected = fit(rows, n_landmarks=700)
    assert recovered(expected.labels_, groups)
    scaled = rows * 10 ** np.random.default_rng(0).uniform(-3, 3, (len(rows), 1))
    with connect():
        model = fit(da.from_array(scaled, 1234), n_landmarks=700)
        assert_array_equal(model.labels_, expected.labels_)
    model.save(tmp_path / "model.zarr")
    assert_array_equal(dc.load(tmp_path / "model.zarr").predict(rows), expected.labels_)


@pytest.mark.parametrize(
    ("ranks", "n_features", "noise"), [((6,) * 5, 9, 0), ((2, 5, 11), 40, 0.1)]
)
def test_ranks_come_from_the_data(ranks, n_features, noise):
    rows, groups = subspaces(ranks, 1500, n_features, noise)
    model = fit(rows, len(ranks), n_landmarks=2500, method="ssc", gamma=100 if noise == 0 else 10)
    assert dc.metrics.clustering_error(groups, model.labels_) < 0.005
    assert sorted(model.ranks_) == list(ranks)


def test_zero_duplicate_and_isolated_rows():
    lone = np.eye(31)[30]
    rows = np.pad(ROWS, ((0, 0), (0, 1)))
    rows = np.vstack(
        [rows, *[rows[:40] * factor for factor in (1, 1, -2, 3, 1, 1, 7, 1)], 0 * lone, lone]
    )
    with pytest.warns(dc.InputWarning, match="all zeros"):
        model = fit(rows)
    assert recovered(model.labels_[:-2], np.append(GROUPS, np.tile(GROUPS[:40], 8)))
    assert model.labels_[-2] == model.predict(rows[-2:])[0] == -1
    assert model.labels_[-1] >= 0
    with pytest.raises(dc.InputError, match="only 2 line"):
        fit(np.tile(ROWS[:2], (9, 1)))


def test_limits_are_reported():
    with pytest.warns(ConvergenceWarning, match="lrr reached its iteration limit"):
        assert not fit(NOISY, method="lrr", max_iter=3).converged_
    with pytest.raises(dc.InputError, match=r"200,000 rows needs .*n_landmarks="):
        fit(da.zeros((200_000, 8)), method="lsr", n_landmarks=200_000)
    for settings in [
        {"method": "pca"},
        {"gamma": 1},
        {"method": "lsr", "loss": "robust"},
        {"tau": 2},
    ]:
        with pytest.raises(dc.InputError, match=list(settings)[-1]):
            fit(ROWS, **settings)


@pytest.mark.filterwarnings("ignore::daskcluster.InputWarning")
@parametrize_with_checks([dc.SubspaceClustering()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("method", "most"), [("dessc", 3), ("ssc", 5), ("lrr", 5), ("lsr", 5)])
@pytest.mark.usefixtures("data_folder")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_motion_on_the_videos_held_out(method, most):
    errors = [error(X, y, method=method) for X, y, is_held_out in sequences() if is_held_out]
    assert np.mean(errors) <= most


@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_three_noisy_lines(draw):
    scores = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        groups = np.arange(300) % 3
        rows = np.eye(3, 30)[groups] * (
            rng.normal(size=(300, 1)) if draw == "normal" else rng.uniform(-1, 1, (300, 1))
        )
        rows += rng.normal(0, 0.01, (300, 30))
        model = fit(rows, 3)
        assert not hasattr(model, "offsets_")
        scores.append(adjusted_rand_score(groups, model.labels_))
    assert np.mean(scores) >= 0.93


@pytest.mark.parametrize(
    ("n_features", "rank", "settings"),
    [(2, 1, {}), (3, 2, {}), (40, 2, {"method": "ssc"}), (40, 2, {"affine": True, "whiten": 0})],
)
def test_parallel_flats_far_from_the_origin(n_features, rank, settings, tmp_path):
    rng = np.random.default_rng(0)
    groups = np.arange(600) % 3
    flats = np.column_stack([rng.uniform(-1, 1, (600, rank)), groups + rng.normal(0, 0.005, 600)])
    rows = flats @ np.linalg.qr(rng.normal(size=(n_features, rank + 1)))[0].T + 1000
    fit(da.from_array(rows[:450], 100), 3, **settings).save(tmp_path / "model.zarr")
    model = dc.load(tmp_path / "model.zarr")
    assert recovered(np.append(model.landmark_labels_, model.predict(rows[450:])), groups)
    assert model.offsets_.shape == (3, n_features)
    assert not hasattr(fit(rows[:150], 3, affine=False), "offsets_")


def test_an_affine_store_of_format_1_opens():
    model = dc.load(Path(__file__).parents[1] / "fixtures/affine-format-1.zarr")
    assert recovered(model.labels_, np.arange(90) % 3)
    assert_array_equal(model.predict([[-40, 10], [10, 11], [60, 12]]), model.labels_[:3])


def test_all_of_yale_b(public):
    faces = public("yaleb_32x32")
    assert dc.metrics.clustering_error(faces["y"], fit(faces["X"], 38).labels_) <= 0.15


def test_robust_ssc_on_three_faces(public):
    faces = public("yaleb_32x32")
    rows = faces["X"]
    people = faces["y"]
    errors = []
    for seed in range(11, 21):
        chosen = np.isin(people, np.random.default_rng(seed).choice(38, 3, replace=False))
        model = fit(rows[chosen], 3, method="ssc", loss="robust")
        errors.append(dc.metrics.clustering_error(people[chosen], model.labels_))
    assert np.mean(errors) <= 0.03


def test_the_plot_and_the_command(here):
    ax = dc.plots.affinity(fit(ROWS, method="ssc"))
    assert "100.0%" in ax.get_title("left")
    assert not ax.images[0].get_array()[:40, 40:].any()
    np.save("rows.npy", ROWS)
    done = invoke("subspace", "rows.npy", "--k", 5, "--out", "run.zarr")
    assert "Basis ranks: 4" in done.stdout, done.stderr
    assert recovered(xr.open_zarr("run.zarr").labels, GROUPS)


@pytest.mark.parametrize("seed", range(4))
def test_clean_planes_in_few_features_are_found_whole(seed):
    rng = np.random.default_rng(seed)
    sizes = [120, 100, 80]
    rows = np.concatenate([rng.normal(size=(n, 2)) @ rng.normal(size=(2, 10)) for n in sizes])
    model = dc.SubspaceClustering(3, random_state=0).fit(rows + rng.normal(0, 0.001, rows.shape))
    assert_array_equal(model.labels_, np.repeat(range(3), sizes))
    assert_array_equal(model.ranks_, 2)

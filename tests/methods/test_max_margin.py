import numpy as np
import pytest
from helpers import overlapping, recovered
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

import daskcluster as dc
from daskcluster.methods.max_margin.dual import Problem, solve_dual
from daskcluster.methods.max_margin.proxy import FixedKernel, ProxyKernel, dense_proxy
from daskcluster.methods.max_margin.sip import solve_sip

ROWS = overlapping(120, 4, 2, seed=3)


@pytest.fixture(scope="module")
def noisy():
    return np.asarray(dc.kernel_matrix(ROWS, noise=0.1))


def fit(matrix, n_clusters=2, **settings):
    return dc.MaxMarginClustering(n_clusters, kernel="precomputed", random_state=0, **settings).fit(
        matrix
    )


@pytest.mark.parametrize("rank", [120, 15])
@pytest.mark.parametrize("rho", [0.01, 1, 100])
def test_the_proxy_matches_a_dense_decomposition(noisy, rank, rho):
    values, vectors = np.linalg.eigh(noisy)
    kept = np.argsort(-abs(values))[:rank]
    values = np.where(np.isin(range(120), kept), values, 0)
    v = np.random.default_rng(0).normal(size=120)
    base = vectors * values @ vectors.T
    proxy = dense_proxy(base, v, rho)
    product, h = ProxyKernel(values, vectors, rho).apply(v)
    assert np.linalg.norm(product - proxy @ v) < 1e-6 * np.linalg.norm(proxy @ v)
    penalty = rho * (((proxy - base) ** 2).sum() - (values.clip(max=0) ** 2).sum())
    assert h == pytest.approx(v @ proxy @ v / 2 - penalty, rel=1e-6)


@pytest.mark.parametrize(("slack", "offset"), [(0.3, 0), (0.01, 0), (0.1, -0.3)])
def test_sip_bounds_are_monotone_and_bracket_the_fast_solver(noisy, slack, offset):
    problem = Problem(np.where(ROWS[:, 0] > 0, 1.0, -1.0), 1.5, slack, offset)
    fast = solve_dual(ProxyKernel(*np.linalg.eigh(noisy), 20), problem, 1e-8)
    lower, upper = solve_sip(noisy, 20, problem, 1e-5).bounds.T
    assert len(lower) > 2
    assert (np.diff(lower) >= 0).all()
    assert (np.diff(upper) <= 0).all()
    assert (
        lower[-1] * (1 - 1e-7) <= fast.objective <= upper[-1] * (1 + 1e-7) <= lower[-1] * (1 + 2e-5)
    )
    assert -1e-9 <= fast.gap <= 1e-8
    assert abs(fast.scores.mean() - offset) <= slack + 1e-12


def test_limits_are_clip_and_a_standard_svm(noisy):
    values, vectors = np.linalg.eigh(noisy)
    y = np.where(ROWS[:, 0] > 0, 1.0, -1.0)
    stiff = solve_dual(ProxyKernel(values, vectors, 1e9), Problem(y, 1.5, 0.01), 1e-11)
    clipped = solve_dual(FixedKernel(values.clip(0), vectors), Problem(y, 1.5, 0.01), 1e-11)
    assert_allclose(stiff.scores, clipped.scores, atol=1e-5)

    free = solve_dual(ProxyKernel(values, vectors, 20), Problem(y, 1.5, 1e4), 1e-11)
    proxy = dense_proxy(noisy, free.beta - free.beta.mean(), 20)
    svm = SVC(C=1.5, kernel="precomputed", tol=1e-9).fit(proxy, y)
    assert_allclose(free.scores, svm.decision_function(proxy), atol=1e-5)


@pytest.mark.parametrize("method", ["ikmmc", "clip", "flip", "shift"])
def test_the_label_loop_never_raises_the_objective(noisy, method):
    model = fit(noisy, method=method, init="random", c=3, balance=0.03, rho=1e4, tol=1e-7)
    assert (np.diff(model.objective_history_) <= 1e-6 * model.objective_history_[0]).all()
    assert model.n_iter_ > 1 or method == "shift"
    assert model.converged_
    assert -1e-9 <= model.duality_gap_ <= 1e-7
    assert_array_equal(model.landmark_scores_[0] > 0, model.labels_)
    assert (model.dual_coef_[0] * (2 * model.labels_ - 1) >= 0).all()


def test_the_paper_s_solver_reaches_the_same_labels(noisy):
    fast = fit(noisy)
    sip = fit(noisy, solver="sip")
    assert_array_equal(sip.labels_, fast.labels_)
    assert sip.objective_history_[-1] == pytest.approx(fast.objective_history_[-1], rel=3e-4)
    assert sip.sip_bounds_[-1, 0] == sip.objective_history_[-1]


def test_scores_do_not_depend_on_the_kernel_s_scale(noisy):
    model = fit(noisy, tol=1e-10)
    scaled = fit(noisy * 50, tol=1e-10)
    assert (scaled.C_, scaled.rho_) == pytest.approx((model.C_ / 50, model.rho_ / 50**3))
    assert_allclose(scaled.landmark_scores_, model.landmark_scores_, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "n_clusters"), [("wdbc", 2), ("diabetis", 2), ("ionosphere", 2), ("wine", 3)]
)
def test_the_rule_for_new_rows_returns_the_fitted_labels(public, name, n_clusters):
    matrix = dc.kernel_matrix(public(name)["X"], noise=0.1, standardize=True).compute()
    model = fit(matrix, n_clusters)
    assert np.mean(model.predict(matrix) == model.labels_) >= 0.99


def mean_error(rows, classes, **settings):
    models = (dc.MaxMarginClustering(noise=0.1, random_state=seed, **settings) for seed in range(5))
    return 100 * np.mean(
        [dc.metrics.clustering_error(classes, m.fit_predict(rows)) for m in models]
    )


@pytest.mark.parametrize(("name", "limit"), [("ionosphere", 26), ("wdbc", 9), ("diabetis", 31)])
def test_default_errors(public, name, limit):
    assert mean_error(public(name)["X"], public(name)["y"], standardize=True) <= limit


@pytest.mark.parametrize(("pair", "limit"), [((3, 8), 5.5), ((8, 9), 6.5)])
def test_default_errors_on_digit_pairs(pair, limit):
    rows, digits = load_digits(return_X_y=True)
    assert mean_error(rows[np.isin(digits, pair)], digits[np.isin(digits, pair)]) <= limit


@pytest.mark.parametrize("sizes", [(450, 50), (300, 280, 20)])
def test_clear_groups_of_unequal_size(sizes):
    groups = np.repeat(range(len(sizes)), sizes)
    rows = np.eye(3)[groups] * 10 + np.random.default_rng(0).normal(size=(len(groups), 3))
    assert recovered(dc.MaxMarginClustering(len(sizes), random_state=0).fit_predict(rows), groups)


def test_a_noisy_kernel_among_several_gets_little_weight(blobs):
    clean, noisy = (dc.kernel_matrix(blobs[0], noise=noise) for noise in (0.01, 20))
    model = dc.MaxMarginClustering(3, kernel=["precomputed"] * 2, random_state=0).fit(
        [clean, noisy]
    )
    assert model.kernel_weights_[1] < 1e-3 * model.kernel_weights_[0]
    assert recovered(model.labels_, blobs[1])
    assert recovered(model.predict([clean[:50], noisy[:50]]), blobs[1][:50])


def test_naturally_indefinite_matrices(public):
    cortex = public("catcortex")
    globins = public("protein")
    assert dc.metrics.clustering_error(cortex["y"], fit(cortex["S"], 4).labels_) < 0.1
    model = dc.MaxMarginClustering(4, kernel="dissimilarity", random_state=0).fit(globins["S"])
    assert dc.metrics.clustering_error(globins["y"], model.labels_) < 0.02
    with pytest.raises(dc.InputError, match="not symmetric"):
        model.fit(public("coilyork")["S"])


def test_one_cluster_outcomes_and_limits_are_reported(noisy):
    with pytest.raises(dc.InputError, match=r"every row in one cluster.*raise c or C"):
        fit(noisy, C=1e-5)
    with pytest.raises(dc.InputError, match="one cluster"):
        dc.MaxMarginClustering().fit(np.ones((30, 2)))
    with pytest.warns(ConvergenceWarning, match="after 1 round"):
        assert not fit(noisy, init="random", c=3, balance=0.03, rho=1e4, max_iter=1).converged_


@pytest.mark.parametrize(
    ("name", "value"), [("C", "auto"), ("rho", "auto"), ("tol", "auto"), ("tol", None)]
)
def test_what_cannot_be_left_to_the_data_is_refused(noisy, name, value):
    with pytest.raises(dc.InputError, match=f"{name} is {value!r}; give a finite number"):
        fit(noisy, **{name: value})

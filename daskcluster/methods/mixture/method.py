"""A Gaussian mixture, as a method."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from daskcluster.base.method import Columns, Fitted, Method, RowFunction, Solution
from daskcluster.base.planning import Plan, plan_passes
from daskcluster.base.preparing import Needs, Prepared
from daskcluster.compute.block import Block
from daskcluster.compute.distances import nearest_directly
from daskcluster.compute.ties import first_least, largest_first
from daskcluster.engine.dataset import would_hold
from daskcluster.engine.gather import check_fits
from daskcluster.engine.scheduler import active_scheduler
from daskcluster.engine.tasks import run_each_helped
from daskcluster.errors import (
    MOST_RESTARTS,
    InputError,
    check_amount,
    check_choice,
    check_count,
    warn_unconverged,
)
from daskcluster.io.samples import Samples
from daskcluster.methods.kmeans.restarts import sample_of
from daskcluster.methods.mixture import COVARIANCE_TYPES, shapes
from daskcluster.methods.mixture.em import Mixture
from daskcluster.methods.mixture.kernels import Gaussians, memberships
from daskcluster.methods.mixture.passes import Run, measure, polish
from daskcluster.methods.mixture.starts import (
    FEW_FEATURES,
    Recipe,
    around,
    stage_sizes,
    start_on_samples,
)
from daskcluster.methods.select_k.valleys import grid_steps

_COPIES = 10  # of the covariances, in a task
_ANY_SHAPE = ("axis_0", "axis_1", "axis_2")


def _labels(gaussians: Gaussians, rows: np.ndarray) -> np.ndarray:
    return memberships(rows, gaussians)[:, 0].astype(np.int32)


def _columns(gaussians: Gaussians, of_all: bool, rows: np.ndarray) -> np.ndarray:
    found = memberships(rows, gaussians, of_all)
    return np.delete(found, [1, 2], axis=1) if of_all else found


@dataclass(eq=False, repr=False)
class GaussianMixtureMethod(Method):
    """See `GaussianMixture`."""

    n_components: int = 1
    _: KW_ONLY
    covariance_type: str = "full"
    reg_covar: float | str = "auto"
    n_init: int = 1
    max_iter: int = 100
    tol: float = 1e-3
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None

    name = "GaussianMixture"
    stored_arrays: ClassVar = {
        "cluster_centers_": ("centers", ("cluster", "feature")),
        "weights_": ("mixture_weights", ("cluster",)),
        "means_": ("means", ("cluster", "feature")),
        "covariances_": ("covariances", _ANY_SHAPE),
        "feature_std_": ("feature_std", ("feature",)),
    }
    stored_values: ClassVar = ("lower_bound_", "bic_", "aic_", "n_iter_", "converged_")
    array_settings: ClassVar = {
        "weights_init": ("cluster",),
        "means_init": ("cluster", "feature"),
        "precisions_init": _ANY_SHAPE,
    }

    def needs(self, samples: Samples, ks: list[int] | None = None) -> Needs:
        """With `ks`, here and in `plan`, it is for a sweep over those."""
        check_count("n_components", self.n_components)
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        check_count("n_init", self.n_init, most=MOST_RESTARTS)
        check_count("max_iter", self.max_iter)
        check_amount("tol", self.tol)
        if self.reg_covar != "auto":
            check_amount('reg_covar, unless "auto",', self.reg_covar)
        d = self.width(samples)
        self._given(d)
        k = sum(ks or [self.n_components])
        capacity = active_scheduler().capacity
        size = 8 * k * d * (d if self.covariance_type in ("full", "tied") else 1)
        workspace = size * (_COPIES + self.n_init + 2 * capacity.n_threads // capacity.n_workers)
        remedy = 'Pass covariance_type="diag" (--covariance diag), or pca.'
        check_fits(f"A mixture of {k:,} components in {d:,} features", workspace, remedy)
        feels_units = self.covariance_type == "spherical" or d > FEW_FEATURES
        return Needs(self.n_components, workspace=workspace, feels_units=feels_units)

    def _given(self, d: int) -> list[Any]:
        """Return the checked starting weights, means and covariances; None for those not given."""
        k = self.n_components
        wanted = (k,), (k, d), shapes.shape_of(self.covariance_type, k, d)
        given = []
        for name, shape in zip(self.array_settings, wanted, strict=True):
            value = getattr(self, name)
            value = None if value is None else np.array(value, np.float64)
            if value is not None and (value.shape != shape or not np.isfinite(value).all()):
                raise InputError(f"{name} has shape {value.shape}; give {shape} finite numbers.")
            given.append(value)
        weights, means, precisions = given
        if means is None and (weights is not None or precisions is not None):
            raise InputError("weights_init and precisions_init need means_init too.")
        if weights is not None and (weights.min() < 0 or abs(weights.sum() - 1) > 1e-6):
            raise InputError("weights_init must be shares that sum to 1.")
        if precisions is None:
            return given
        has_matrices = self.covariance_type in ("full", "tied")
        if (np.linalg.eigvalsh(precisions) if has_matrices else precisions).min() <= 0:
            raise InputError("precisions_init must be positive definite.")
        covariances = shapes.inverse(self.covariance_type, precisions)
        return [weights, means, shapes.expanded(self.covariance_type, covariances, k, d)]

    def plan(self, samples: Samples, ks: list[int] | None = None) -> Plan:
        needs = self.needs(samples, ks)
        n_bytes = samples.shape[0] * self.held_row_bytes(samples, needs.metric)
        workspace = needs.workspace or 0
        held = would_hold(n_bytes, workspace) * n_bytes / active_scheduler().capacity.n_workers
        passes = self.count_passes(samples, needs.metric) + 3  # sampling, measuring and labelling
        return plan_passes(samples, passes, workspace, held)._replace(passes_each_iteration=1)

    def solve(self, prepared: Prepared) -> Solution:
        (fitted,) = self.fit_each(prepared, [self.n_components])
        warn_of_flaws(fitted)
        return Solution(fitted, self.n_components)

    def fit_each(self, prepared: Prepared, ks: list[int]) -> list[Fitted]:
        runs = self._starts(prepared, ks)
        polish(prepared, runs, self.max_iter, self.tol)
        tallies = measure(prepared, runs)
        pairs = zip(runs, tallies, strict=True)
        return [self._attributes(prepared, run, *tally) for run, tally in pairs]

    def _starts(self, prepared: Prepared, ks: list[int]) -> list[Run]:
        summary = prepared.summary
        variances = np.where(summary.high > summary.low, summary.variance, 0)
        settings = self.covariance_type, self.reg_covar, self.max_iter, self.tol
        recipe = Recipe(*settings, variances, grid_steps(prepared.pilot))
        given = self._given(prepared.n_features)
        if (means := given[1]) is not None:
            labels = nearest_directly(prepared.pilot, means)
            own, form = around(Block(prepared.pilot), labels, means, recipe)
            parts = (a if a is not None else b for a, b in zip(given, own, strict=True))
            return [Run(Mixture(*parts), form)]
        sizes = {k: stage_sizes(k, summary.n_rows, prepared.n_features) for k in ks}
        sample = sample_of(prepared, [size for own in sizes.values() for size in own])
        units = {
            f"{k}-{i}": (sizes[k], recipe, prepared.seed, k, i)
            for k in ks
            for i in range(self.n_init)
        }
        found = run_each_helped("start-mixture", start_on_samples, sample, units)
        tries = [found[i : i + self.n_init] for i in range(0, len(found), self.n_init)]
        return [Run(*own[first_least([-level for *_, level in own])][:2]) for own in tries]

    def _attributes(
        self, prepared: Prepared, run: Run, likelihood: float, sizes: np.ndarray, won: np.ndarray
    ) -> Fitted:
        order = largest_first(won) if self.means_init is None else np.arange(len(sizes))
        weights, means, covariances = run.mixture.take(order)
        weight = prepared.summary.weight
        k, d = means.shape
        return {
            "weights_": weights,
            "means_": means,
            "covariances_": shapes.compact(self.covariance_type, covariances),
            "cluster_centers_": prepared.preprocessing.undo(means),
            "cluster_sizes_": sizes[order],
            "feature_std_": prepared.feature_std,
            "lower_bound_": likelihood / weight,
            **shapes.criteria(self.covariance_type, k, d, likelihood, weight),
            "n_iter_": run.n_iter,
            "converged_": run.converged,
        }

    def _gaussians(self, fitted: Fitted) -> Gaussians:
        means = fitted["means_"]
        covariances = shapes.expanded(self.covariance_type, fitted["covariances_"], *means.shape)
        return Mixture(fitted["weights_"], means, covariances).gaussians()

    def labeller(self, fitted: Fitted) -> RowFunction:
        return partial(_labels, self._gaussians(fitted))

    def table_columns(self, fitted: Fitted, of_all: bool = False) -> Columns:
        """With `of_all`, every component's probability follows the label."""
        each = [f"probability_{component}" for component in range(len(fitted["weights_"]))]
        names = ["label", *(each if of_all else ["probability", "log_density"])]
        return Columns(partial(_columns, self._gaussians(fitted), of_all), names)

    def facts(self, fitted: Fitted) -> dict[str, str]:
        ending = "converged" if fitted["converged_"] else "not converged"
        return {
            "Covariances": self.covariance_type,
            "Log likelihood": f"{fitted['lower_bound_']:.8g} a row; BIC {fitted['bic_']:.8g}",
            "Iterations on all rows": f"{fitted['n_iter_']} ({ending})",
        }


def warn_of_flaws(fitted: Fitted) -> None:
    if not fitted["converged_"]:
        warn_unconverged(f"EM has not converged in {fitted['n_iter_']} steps. Raise max_iter.")
    elif (n_won := np.count_nonzero(fitted["cluster_sizes_"])) < len(fitted["weights_"]):
        warn_unconverged(
            f"Only {n_won} of the {len(fitted['weights_'])} components are the likeliest for any "
            "row. Ask for fewer."
        )

"""Exact k-means, as a method."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from daskcluster.base.checking import check_enough_rows
from daskcluster.base.method import Columns, Fitted, Method, RowFunction, Solution
from daskcluster.base.planning import Plan
from daskcluster.base.preparing import Needs, Prepared
from daskcluster.base.preprocessing import Preprocessing
from daskcluster.compute.block import Block
from daskcluster.compute.metric import Metric
from daskcluster.errors import (
    MOST_RESTARTS,
    InputError,
    check_amount,
    check_count,
    warn_unconverged,
)
from daskcluster.io.samples import Samples
from daskcluster.methods.kmeans import INITS, capping
from daskcluster.methods.kmeans.given_starts import given_centers
from daskcluster.methods.kmeans.lloyd import TRACED_VALUES
from daskcluster.methods.kmeans.numbering import by_size, by_size_with_ties
from daskcluster.methods.kmeans.planning import plan_kmeans, search_bytes
from daskcluster.methods.kmeans.restarts import (
    Recipe,
    Restart,
    best_restart,
    run_restarts,
)
from daskcluster.methods.kmeans.rule import CenterRule


@dataclass(eq=False, repr=False)
class KMeansMethod(Method):
    """See `KMeans`."""

    n_clusters: int = 8
    _: KW_ONLY
    metric: str = "euclidean"
    p: float | None = None
    max_size: int | None = None
    init: Any = "auto"
    n_init: Any = 1
    max_iter: int = 300
    tol: float = 1e-4

    name = "KMeans"
    stored_arrays: ClassVar = {
        "cluster_centers_": ("centers", ("cluster", "feature")),
        "cluster_weights_": ("cluster_weights", ("cluster",)),
        "cluster_distances_": ("cluster_distances", ("cluster",)),
        "feature_std_": ("feature_std", ("feature",)),
        "center_history_": ("center_history", ("iteration", "cluster", "feature")),
        "restart_inertias_": ("restart_inertias", ("restart",)),
    }
    stored_values: ClassVar = ("inertia_", "n_iter_", "converged_")
    newer_names = ("pca", "max_size", "cluster_weights_", "cluster_distances_", "feature_std_")
    array_settings: ClassVar = {"init": ("cluster", "feature")}

    @property
    def distance(self) -> Metric:
        return Metric.named(self.metric, self.p)

    @property
    def labels_sparse_rows(self) -> bool:
        return self.distance.p == 2

    def needs(self, samples: Samples, ks: list[int] | None = None) -> Needs:
        """With `ks`, here and in `plan`, it is for a sweep over those."""
        recipe = self.recipe(samples)
        check_enough_rows(samples.shape[0], 0, self.n_clusters)
        workspace = search_bytes(samples, ks or [self.n_clusters], recipe, self.distance, self)
        return Needs(self.n_clusters, self.distance, workspace, takes_sparse=True)

    def plan(self, samples: Samples, ks: list[int] | None = None) -> Plan:
        recipe = self.recipe(samples)
        return plan_kmeans(samples, ks or [self.n_clusters], recipe, self.distance, self)

    def solve(self, prepared: Prepared) -> Solution:
        k = self.n_clusters
        if self.max_size is not None:
            capping.check_room(prepared.summary.n_rows, k, self.max_size)
        recipe = self.recipe(prepared.samples)
        restarts = run_restarts(prepared, [k], recipe)[k]
        kept = best_restart(restarts)
        if not prepared.frame.has_ties:  # the blocks remember labels under the present numbers
            kept = with_labels(prepared, kept)
        is_renumbered = recipe.start != "given"
        if is_renumbered:
            (kept,) = by_size_with_ties(prepared, [kept])
        if self.max_size is None or kept.partition.scatter.sizes.max() <= self.max_size:
            warn_of_empty_clusters(kept)
            return solution_of(prepared, kept, restarts)
        kept = capping.cap_sizes(prepared, kept, self.max_size, self.tol)
        kept = by_size(kept) if is_renumbered else kept
        return Solution(attributes_of(prepared, kept, restarts), k, kept.labels)

    def rule(self, fitted: Fitted) -> CenterRule:
        centers = np.ascontiguousarray(fitted["cluster_centers_"], np.float64)
        return CenterRule(Preprocessing.of(fitted).apply(centers), self.distance)

    def labeller(self, fitted: Fitted) -> RowFunction:
        return self.rule(fitted).labels

    def table_columns(self, fitted: Fitted, n_nearest: int = 1) -> Columns:
        check_count(
            "The number of nearest centres", n_nearest, most=len(fitted["cluster_centers_"])
        )
        ranks = ["", *(f"_{rank}" for rank in range(2, n_nearest + 1))]
        names = [name + rank for rank in ranks for name in ("label", "distance")]
        return Columns(partial(self.rule(fitted).nearest, n=n_nearest), names)

    def facts(self, fitted: Fitted) -> dict[str, str]:
        ending = "converged" if fitted["converged_"] else "not converged"
        return {
            "Inertia": f"{fitted['inertia_']:.8g}",
            "Iterations on all rows": f"{fitted['n_iter_']} ({ending})",
        }

    def _check_cap(self, samples: Samples) -> None:
        if self.max_size is None:
            return
        check_count("max_size", self.max_size)
        if self.distance.p != 2:
            raise InputError('max_size goes only with metric="euclidean" or "cosine".')
        samples.rows.check_order("labels under max_size")
        if self.nan == "raise":  # or rows may yet be left out
            capping.check_room(samples.shape[0], self.n_clusters, self.max_size)
        capping.check_memory(samples.shape[0])

    def recipe(self, samples: Samples) -> Recipe:
        """Check the settings."""
        check_count("n_clusters", self.n_clusters)
        check_count("max_iter", self.max_iter)
        check_amount("tol", self.tol)
        self._check_cap(samples)
        n_init = 1 if self.n_init == "auto" else self.n_init  # scikit-learn's spelling
        check_count("n_init", n_init, most=MOST_RESTARTS)
        if self.pca is None and (self.distance.p != 2 or self.max_size is not None):
            samples.check_dense("max_size" if self.distance.p == 2 else f"metric={self.metric!r}")
        if isinstance(self.init, str) and self.init in INITS:
            return Recipe(self.init, n_init, self.max_iter, self.tol)
        centers = given_centers(self.init, self.n_clusters, samples)
        return Recipe(centers, 1, self.max_iter, self.tol)


def masses_of(means: np.ndarray, weights: np.ndarray, metric: Metric) -> np.ndarray:
    """Return what each centre must be multiplied by to give the sum of its rows."""
    return weights * np.linalg.norm(means, axis=1) if metric.cosine else weights.copy()


def attributes_of(prepared: Prepared, kept: Restart, restarts: Sequence[Restart]) -> Fitted:
    run, partition, _ = kept
    undo = prepared.preprocessing.undo
    objective = prepared.frame.metric.objective
    own = partition.own_scatter
    metric = prepared.frame.metric
    weights = np.where(own.weights > 0, own.weights, np.nan)
    distances = objective(own.costs) if metric.is_of_directions else own.distances
    means = distances / weights
    fitted = {
        "cluster_distances_": metric.of_lengths(means) if metric.radius else means,
        "feature_std_": prepared.feature_std,
        "cluster_centers_": undo(partition.centers),
        "cluster_sizes_": partition.scatter.sizes.astype(np.int64),
        "cluster_weights_": masses_of(partition.means, partition.scatter.weights, metric),
        "inertia_": objective(partition.inertia),
        "n_iter_": run.n_iter,
        "converged_": run.converged,
        "restart_inertias_": objective(np.array([each.partition.inertia for each in restarts])),
    }
    if run.history and fitted["cluster_centers_"].size <= TRACED_VALUES:
        fitted["center_history_"] = undo(np.array([*run.history[: run.n_iter], partition.centers]))
    return fitted


def warn_of_empty_clusters(kept: Restart) -> None:
    run, partition, _ = kept
    n_clusters = len(partition.centers)
    if (n_found := np.count_nonzero(partition.scatter.weights)) < n_clusters:
        cause = "the data has no more distinct rows" if run.converged else "max_iter is too low"
        warn_unconverged(f"Only {n_found} of the {n_clusters} clusters have any rows: {cause}.")


def with_labels(prepared: Prepared, kept: Restart) -> Restart:
    """Add the labels of rows that are in memory."""
    run, partition, labels = kept
    if labels is not None or not prepared.samples.in_memory:
        return kept
    centers = prepared.as_stored(partition.centers)
    nearest = partial(Block.nearest, centers=centers, frame=prepared.frame, run=run.key)
    return Restart(run, partition, prepared.dataset.collect("label-rows", nearest, missing=-1))


def solution_of(prepared: Prepared, kept: Restart, restarts: Sequence[Restart]) -> Solution:
    fitted = attributes_of(prepared, kept, restarts)
    labels = with_labels(prepared, kept).labels
    return Solution(fitted, len(kept.run.centers), labels, follows_labeller=True)

"""Exact k-means, as a method."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from daskcluster.base.method import Fitted, Method, RowFunction, Solution
from daskcluster.base.planning import Plan
from daskcluster.base.preparing import Needs, Prepared
from daskcluster.base.preprocessing import Preprocessing
from daskcluster.compute.block import Block
from daskcluster.compute.metric import Metric
from daskcluster.errors import (
    MOST_RESTARTS,
    InputError,
    check_amount,
    check_choice,
    check_count,
    warn_unconverged,
)
from daskcluster.io.samples import Samples
from daskcluster.methods.kmeans import INITS
from daskcluster.methods.kmeans.planning import plan_kmeans
from daskcluster.methods.kmeans.restarts import (
    Recipe,
    Restart,
    best_restart,
    run_restarts,
    search_bytes,
)
from daskcluster.methods.kmeans.rule import CenterRule


@dataclass(eq=False, repr=False)
class KMeansMethod(Method):
    """See `KMeans`."""

    n_clusters: int = 8
    _: KW_ONLY
    metric: str = "euclidean"
    p: float | None = None
    init: Any = "auto"
    n_init: Any = 1
    max_iter: int = 300
    tol: float = 1e-4

    name = "KMeans"
    stored_arrays: ClassVar = {
        "cluster_centers_": ("centers", ("cluster", "feature")),
        "center_history_": ("center_history", ("iteration", "cluster", "feature")),
        "restart_inertias_": ("restart_inertias", ("restart",)),
    }
    stored_values: ClassVar = ("inertia_", "n_iter_", "converged_")
    array_settings: ClassVar = {"init": ("cluster", "feature")}

    @property
    def distance(self) -> Metric:
        return Metric.named(self.metric, self.p)

    def needs(self, samples: Samples, ks: list[int] | None = None) -> Needs:
        """With `ks`, here and in `plan`, it is for a sweep over those."""
        workspace = search_bytes(samples, ks or [self.n_clusters], self.recipe(samples))
        return Needs(self.n_clusters, self.distance, workspace)

    def plan(self, samples: Samples, ks: list[int] | None = None) -> Plan:
        recipe = self.recipe(samples)
        return plan_kmeans(samples, ks or [self.n_clusters], recipe, self.distance, self)

    def solve(self, prepared: Prepared) -> Solution:
        k = self.n_clusters
        restarts = run_restarts(prepared, [k], self.recipe(prepared.samples))[k]
        return solution_of(prepared, best_restart(restarts), restarts)

    def rule(self, fitted: Fitted) -> CenterRule:
        centers = np.ascontiguousarray(fitted["cluster_centers_"], np.float64)
        return CenterRule(Preprocessing.of(fitted).apply(centers), self.distance)

    def labeller(self, fitted: Fitted) -> RowFunction:
        return self.rule(fitted).labels

    def table_columns(self, fitted: Fitted) -> tuple[RowFunction, list[str]]:
        return self.rule(fitted).labels_and_distances, ["label", "distance"]

    def facts(self, fitted: Fitted) -> dict[str, str]:
        ending = "converged" if fitted["converged_"] else "not converged"
        return {
            "Inertia": f"{fitted['inertia_']:.8g}",
            "Iterations on all rows": f"{fitted['n_iter_']} ({ending})",
        }

    def recipe(self, samples: Samples) -> Recipe:
        """Check the settings."""
        check_count("n_clusters", self.n_clusters)
        check_count("max_iter", self.max_iter)
        check_amount("tol", self.tol)
        n_init = 1 if self.n_init == "auto" else self.n_init  # scikit-learn's spelling
        check_count("n_init", n_init, most=MOST_RESTARTS)
        if isinstance(self.init, str) or np.ndim(self.init) == 0:
            check_choice("init", self.init, INITS)
            return Recipe(self.init, n_init, self.max_iter, self.tol)
        n_features = samples.shape[1]
        names = samples.features.names
        by_name = names and sorted(map(str, getattr(self.init, "columns", ()))) == sorted(names)
        given = self.init.rename(columns=str)[names] if by_name else self.init
        centers = np.array(given, np.float64, order="C")
        if centers.shape != (self.n_clusters, n_features):
            raise InputError(
                f"init has shape {centers.shape}; give one starting centre for each cluster, "
                f"shape ({self.n_clusters}, {n_features})."
            )
        if not np.isfinite(centers).all():
            raise InputError("init holds NaN or infinity; give finite starting centres.")
        return Recipe(centers, 1, self.max_iter, self.tol)


def attributes_of(prepared: Prepared, kept: Restart, restarts: Sequence[Restart]) -> Fitted:
    run, partition = kept
    undo = prepared.preprocessing.undo
    objective = prepared.frame.metric.objective
    fitted = {
        "cluster_centers_": undo(partition.centers),
        "cluster_sizes_": partition.scatter.sizes.astype(np.int64),
        "inertia_": objective(partition.inertia),
        "n_iter_": run.n_iter,
        "converged_": run.converged,
        "restart_inertias_": objective(np.array([each.partition.inertia for each in restarts])),
    }
    if run.history:
        fitted["center_history_"] = undo(np.array([*run.history[: run.n_iter], partition.centers]))
    return fitted


def solution_of(prepared: Prepared, kept: Restart, restarts: Sequence[Restart]) -> Solution:
    run, partition = kept
    n_clusters = len(partition.centers)
    if (n_found := np.count_nonzero(partition.scatter.weights)) < n_clusters:
        cause = "the data has no more distinct rows" if run.converged else "max_iter is too low"
        warn_unconverged(f"Only {n_found} of the {n_clusters} clusters have any rows: {cause}.")
    labels = None
    if prepared.samples.in_memory:  # its blocks remember them
        nearest = partial(
            Block.nearest, centers=partition.centers, frame=prepared.frame, run=run.key
        )
        labels = prepared.dataset.collect("label-rows", nearest, missing=-1)
    return Solution(attributes_of(prepared, kept, restarts), n_clusters, labels)

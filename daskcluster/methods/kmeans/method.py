"""The k-means estimator."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from daskcluster.base.estimator import Clusterer, RowFunction
from daskcluster.base.planning import Plan
from daskcluster.base.preparing import Prepared, prepare, refuse_flaws
from daskcluster.compute.block import Block
from daskcluster.compute.conversion import unit_rows, working_type
from daskcluster.compute.cpu.assign import nearest_centers
from daskcluster.compute.cpu.minkowski import nearest_and_costs
from daskcluster.compute.distances import all_distances, assigned_squares
from daskcluster.compute.metric import Metric
from daskcluster.compute.scaling import scale_block
from daskcluster.compute.summary import Summary, summarize
from daskcluster.engine.chunks import reduce_arrays
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.progress import shown_in_notebooks
from daskcluster.errors import (
    MOST_RESTARTS,
    InputError,
    check_amount,
    check_choice,
    check_count,
    warn_unconverged,
)
from daskcluster.io.paths import AnyPath
from daskcluster.io.readers import open_samples
from daskcluster.io.samples import Samples
from daskcluster.io.stores.checkpoint import Checkpoint
from daskcluster.methods.kmeans.nearest_rows import Leaders, find_leaders
from daskcluster.methods.kmeans.planning import plan_kmeans
from daskcluster.methods.kmeans.restarts import (
    INITS,
    Recipe,
    Restart,
    best_restart,
    run_restarts,
    search_bytes,
)


class _Rule(NamedTuple):
    """How fitted centres treat new rows, which are already standardised if need be."""

    centers: np.ndarray
    metric: Metric

    def labels(self, rows: np.ndarray) -> np.ndarray:
        if self.metric.p != 2:
            return nearest_and_costs(rows, self.centers, self.metric.p)[0]
        return nearest_centers(self._as_fitted(rows), self.centers)

    def costs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels, and each row's cost: NaN where the label is -1."""
        if self.metric.p != 2:
            labels, costs = nearest_and_costs(rows, self.centers, self.metric.p)
            return labels, costs[:, 0]
        rows = self._as_fitted(rows)
        labels = nearest_centers(rows, self.centers)
        return labels, assigned_squares(rows, labels, self.centers)

    def labels_and_distances(self, rows: np.ndarray) -> np.ndarray:
        labels, costs = self.costs(rows)
        return np.column_stack([labels, self.metric.distance(costs)])

    def distances(self, rows: np.ndarray) -> np.ndarray:
        distances = all_distances(self._as_fitted(rows), self.centers, self.metric.p)
        return distances**2 / 2 if self.metric.cosine else distances

    def score(self, block: Block) -> tuple[Summary, float]:
        costs = self.costs(block.rows)[1]
        return summarize(block), float(np.nansum(costs * block.full_weights()))

    def _as_fitted(self, rows: np.ndarray) -> np.ndarray:
        return unit_rows(rows) if self.metric.cosine else rows


def _merge_scores(left: Any, right: Any) -> tuple[Summary, float]:
    return left[0].merge(right[0]), left[1] + right[1]


def _nearest_of_block(shape: tuple[int, int], results: np.ndarray, numbers: np.ndarray) -> Leaders:
    return find_leaders(results[:, 0], results[:, 1], int(numbers[0]) if len(numbers) else 0, shape)


@dataclass(eq=False, repr=False)
class KMeans(Clusterer):
    """Exact k-means on data of any size.

    Parameters
    ----------
    n_clusters : int
    metric : "euclidean", "cosine", "manhattan" or "minkowski"
        Centres minimise it: they are means, unit means, medians, or minimise sum |x - c| ** p.
    p : float
        The power for "minkowski", from 1 to 16.
    init : "auto", "k-means++", "k-means||", "random", or (n_clusters, n_features) array
        "auto" searches weighted samples for a good optimum and then polishes it on all rows.
        The others give a start for plain Lloyd on all rows.
    n_init : int
        Complete restarts, which share their passes. The one of least inertia is kept.
    max_iter : int
        The most iterations on all rows, and in each descent on a sample.
    tol : float
        With "auto", stop once a pass lowers the inertia by at most this share. Otherwise stop
        once the centres' squared shifts sum to at most this share of the mean feature variance.
    nan : "raise" or "omit"
        "omit" leaves out rows with a missing value, and labels them -1.
    standardize : True, False or None
        Cluster features scaled to unit variance. Centres stay in the original units; inertia
        and distances are in the scaled ones. None keeps the units as False does, but objects if
        one or two of a table's columns would drown the rest.
    random_state : int, NumPy generator or None
        A number gives the same labels for any chunking, scheduler and number of workers.
    checkpoint : path, URL or None
        A folder for finished work. The same fit, if it was stopped, carries on from there.

    Attributes
    ----------
    cluster_centers_ : (n_clusters, n_features) float64
    labels_ : (n_samples,) int32; NumPy for input in memory and otherwise lazy, and as a
        Series on a table's index or a DataArray on a cube's grid
    inertia_ : the weighted sum over all rows, under the final centres, of the squared distance;
        or for the other metrics of 1 - cos, or of sum |x - c| ** p
    cluster_sizes_ : (n_clusters,) rows in each cluster
    center_history_ : (n_iter_ + 1, n_clusters, n_features), if k x features is at most 16,384
    restart_inertias_ : (n_init,) each restart's inertia
    n_iter_ : iterations on all rows
    converged_ : False if `max_iter` ended them
    n_omitted_ : rows left out for missing values
    seed_ : the `random_state` that repeats this fit
    """

    n_clusters: int = 8
    _: KW_ONLY
    metric: str = "euclidean"
    p: float | None = None
    init: Any = "auto"
    n_init: Any = 1
    max_iter: int = 300
    tol: float = 1e-4
    nan: str = "raise"
    standardize: bool | None = None
    random_state: Any = None
    checkpoint: AnyPath | None = None

    _stored_arrays: ClassVar = Clusterer._stored_arrays | {
        "cluster_centers_": ("centers", ("cluster", "feature")),
        "center_history_": ("center_history", ("iteration", "cluster", "feature")),
        "restart_inertias_": ("restart_inertias", ("restart",)),
    }
    _stored_values: ClassVar = (*Clusterer._stored_values, "inertia_", "n_iter_", "converged_")

    @shown_in_notebooks
    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Cluster `X`, which is anything that `open_samples` takes."""
        samples = open_samples(X, weights=sample_weight)
        self._widen_counts()
        ks, recipe = [self.n_clusters], self._recipe(samples)
        with self._checkpointed(samples) as checkpoint:
            prepared = self._survey(samples, ks, recipe, checkpoint)
            restarts = run_restarts(prepared, ks, recipe)
        kept = best_restart(restarts[self.n_clusters])
        self._adopt(prepared, kept, restarts[self.n_clusters])
        self._label_fitted_rows(prepared, kept)
        return self

    @property
    def centers(self) -> Any:
        """`cluster_centers_` under the table's column names, or on the cube's feature axes."""
        return self._features.wrap_centers(self.cluster_centers_)

    def transform(self, X: Any) -> Any:
        """Return each row's distance to each centre, lazily unless the rows are in memory."""
        samples, rule = self._open_new(X), self._rule()
        samples.rows.check_order("transform")
        dtype = working_type(samples.data.dtype)
        return self._map(samples, "measure-distances", rule.distances, dtype, len(rule.centers))

    def nearest_rows(self, X: Any, n: int = 5, **reading: Any) -> Any:
        """Return a table of each cluster's `n` rows nearest its centre, with their ids."""
        import dask
        import dask.array as da
        import pandas as pd

        check_count("n", n)
        samples = self._open_new(X, **reading)
        samples.rows.check_identified()
        shape = self.n_clusters, min(n, samples.shape[0])
        results = self._label_columns(samples)[0]
        numbers = (
            np.arange(len(results))
            if samples.in_memory
            else da.arange(len(results), chunks=results.chunks[:1])
        )
        find = partial(_nearest_of_block, shape)
        distances, rows = reduce_arrays(
            "find-nearest-rows", find, [results, numbers], Leaders.merge
        )
        found = rows >= 0
        (ids,) = dask.compute(samples.rows.describe(rows[found]))
        columns = {
            "row": rows[found],
            **ids,
            "distance": distances[found],
        }
        return pd.DataFrame(
            columns, pd.MultiIndex.from_arrays(found.nonzero(), names=["cluster", "rank"])
        )

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X` under the fitted centres, so that higher is better."""
        samples, rule = self._open_new(X, weights=sample_weight), self._rule()
        dataset = Dataset(samples.data, samples.weights, self.nan == "omit", passes=False)
        if self._scaling is not None:
            dataset.transform("standardize", scale_block, self._scaling)
        summary, inertia = dataset.reduce("score-rows", rule.score, combine=_merge_scores)
        refuse_flaws(summary)
        return -rule.metric.objective(inertia)

    @property
    def _metric(self) -> Metric:
        return Metric.named(self.metric, self.p)

    def _survey(
        self, samples: Samples, ks: list[int], recipe: Recipe, checkpoint: Checkpoint | None
    ) -> Prepared:
        preparing = self.nan, self.standardize, self.random_state, self._metric
        return prepare(
            samples,
            self.n_clusters,
            *preparing,
            workspace=search_bytes(samples, ks, recipe),
            checkpoint=checkpoint,
        )

    def _plan(self, samples: Samples, ks: list[int] | None = None) -> Plan:
        recipe = self._recipe(samples)
        return plan_kmeans(samples, ks or [self.n_clusters], recipe, self._metric, self.standardize)

    def _recipe(self, samples: Samples) -> Recipe:
        """Check the settings."""
        check_count("n_clusters", self.n_clusters)
        check_count("max_iter", self.max_iter)
        check_amount("tol", self.tol)
        n_init = 1 if self.n_init == "auto" else self.n_init  # scikit-learn's spelling
        check_count("n_init", n_init, most=MOST_RESTARTS)
        if isinstance(self.init, str) or np.ndim(self.init) == 0:
            check_choice("init", self.init, INITS)
            return Recipe(self.init, n_init, self.max_iter, self.tol)
        n_features, names = samples.shape[1], samples.features.names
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

    def _adopt(self, prepared: Prepared, kept: Restart, restarts: Sequence[Restart]) -> Self:
        """Set every fitted attribute but the labels."""
        self._note_input(prepared)
        run, partition = kept
        undo = np.asarray if prepared.scaling is None else prepared.scaling.undo
        objective = prepared.frame.metric.objective
        self.cluster_centers_ = undo(partition.centers)
        if run.history:
            self.center_history_ = undo(np.array([*run.history[: run.n_iter], partition.centers]))
        self.cluster_sizes_ = partition.scatter.sizes.astype(np.int64)
        self.inertia_, self.n_iter_, self.converged_ = (
            objective(partition.inertia),
            run.n_iter,
            run.converged,
        )
        self.restart_inertias_ = objective(
            np.array([restart.partition.inertia for restart in restarts])
        )
        return self

    def _label_fitted_rows(self, prepared: Prepared, kept: Restart) -> None:
        samples, (run, partition) = prepared.samples, kept
        if samples.in_memory:
            assignment = partition.centers, prepared.frame, run.key
            labels = prepared.dataset.collect("label-rows", Block.nearest, *assignment, missing=-1)
            self._labelling = labels, samples.rows
        else:
            self._labelling = self._label(samples)
        if (n_found := np.count_nonzero(partition.scatter.weights)) < self.n_clusters:
            cause = "the data has no more distinct rows" if run.converged else "max_iter is too low"
            warn_unconverged(
                f"Only {n_found} of the {self.n_clusters} clusters have any rows: {cause}.",
            )

    def _rule(self) -> _Rule:
        centers = np.ascontiguousarray(self.cluster_centers_, np.float64)
        scaled = centers if self._scaling is None else self._scaling.apply(centers)
        return _Rule(scaled, self._metric)

    def _labeller(self) -> RowFunction:
        return self._rule().labels

    def _label_columns(self, samples: Samples, labelling: Any = None) -> tuple[Any, list[str]]:
        describe = self._rule().labels_and_distances
        return self._map(samples, "label-rows", describe, np.float64, 2), ["label", "distance"]

    def _facts(self) -> dict[str, str]:
        ending = "converged" if self.converged_ else "not converged"
        own = {
            "Inertia": f"{self.inertia_:.8g}",
            "Iterations on all rows": f"{self.n_iter_} ({ending})",
        }
        return super()._facts() | own

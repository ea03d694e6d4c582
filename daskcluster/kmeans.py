"""The k-means estimator."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from daskcluster.blocks.assign import nearest_centers
from daskcluster.blocks.block import Block, working_type
from daskcluster.blocks.distances import all_distances, assigned_squares, scatter
from daskcluster.blocks.scaling import scale_block
from daskcluster.blocks.summary import Summary, summarize
from daskcluster.engine.dataset import Dataset
from daskcluster.errors import InputError, check_amount, check_choice, check_count
from daskcluster.estimator import Clusterer, RowFunction
from daskcluster.io.readers import open_samples
from daskcluster.restarts import INITS, Recipe, Restart, best_restart, run_restarts, sample_sizes
from daskcluster.survey import Survey, refuse_flaws, survey


def _score_block(block: Block, centers: np.ndarray) -> tuple[Summary, float]:
    labels = nearest_centers(block.rows, centers)
    return summarize(block), scatter(block.rows, block.weights, labels, centers).squares.sum()


def _label_with_distance(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    labels = nearest_centers(rows, centers)
    return np.column_stack([labels, np.sqrt(assigned_squares(rows, labels, centers))])


def _merge_scores(left: Any, right: Any) -> tuple[Summary, float]:
    return left[0].merge(right[0]), left[1] + right[1]


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Exact k-means on data of any size.

    Parameters
    ----------
    n_clusters : int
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
    standardize : bool
        Cluster features scaled to unit variance. Centres stay in the original units; inertia
        and distances are in the scaled ones.
    random_state : int, NumPy generator or None
        A number gives the same labels for any chunking, scheduler and number of workers.

    Attributes
    ----------
    cluster_centers_ : (n_clusters, n_features) float64
    labels_ : (n_samples,) int32; NumPy for input in memory and otherwise lazy, and as a
        Series on a table's index or a DataArray on a cube's grid
    inertia_ : the weighted sum of squared distances from all rows to the final centres
    cluster_sizes_ : (n_clusters,) rows in each cluster
    restart_inertias_ : (n_init,) each restart's inertia
    n_iter_ : iterations on all rows
    converged_ : False if `max_iter` ended them
    n_omitted_ : rows left out for missing values
    seed_ : the `random_state` that repeats this fit
    """

    _stored_arrays: ClassVar = Clusterer._stored_arrays | {
        "cluster_centers_": ("centers", ("cluster", "feature")),
        "cluster_sizes_": ("cluster_sizes", ("cluster",)),
        "restart_inertias_": ("restart_inertias", ("restart",)),
    }
    _stored_values: ClassVar = (*Clusterer._stored_values, "inertia_", "n_iter_", "converged_")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        n_init: Any = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        nan: str = "raise",
        standardize: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.nan = nan
        self.standardize = standardize
        self.random_state = random_state

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Cluster `X`, which is anything that `open_samples` takes."""
        samples = open_samples(X, weights=sample_weight)
        ks, recipe = [self.n_clusters], self._recipe(samples.shape[1])
        surveyed = survey(samples, self.n_clusters, self.nan, self.standardize, self.random_state)
        sizes = sample_sizes(surveyed, ks, recipe)
        restarts = run_restarts(surveyed, surveyed.sample(sizes) if sizes else None, ks, recipe)
        kept = best_restart(restarts[self.n_clusters])
        self._adopt(surveyed, kept, restarts[self.n_clusters])
        self._label_fitted_rows(surveyed, kept)
        return self

    @property
    def centers(self) -> Any:
        """`cluster_centers_` under the table's column names, or on the cube's feature axes."""
        return self._features.wrap_centers(self.cluster_centers_)

    def transform(self, X: Any) -> Any:
        """Return each row's distance to each centre, lazily unless the rows are in memory."""
        samples, centers = self._open_new(X), self._centers()
        measure, dtype = partial(all_distances, centers=centers), working_type(samples.data.dtype)
        return self._map(samples, "measure-distances", measure, dtype, width=len(centers))

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X` under the fitted centres, so that higher is better."""
        samples = self._open_new(X, weights=sample_weight)
        dataset = Dataset(samples.data, samples.weights, self.nan == "omit", passes=False)
        if self._scaling is not None:
            dataset.transform("standardize", scale_block, self._scaling)
        summary, inertia = dataset.reduce(
            "score-rows", _score_block, self._centers(), combine=_merge_scores
        )
        refuse_flaws(summary)
        return -float(inertia)

    def _recipe(self, n_features: int) -> Recipe:
        """Check the settings."""
        check_count("n_clusters", self.n_clusters)
        check_count("max_iter", self.max_iter)
        check_amount("tol", self.tol)
        n_init = 1 if self.n_init == "auto" else self.n_init  # scikit-learn's spelling
        check_count("n_init", n_init)
        if isinstance(self.init, str) or np.ndim(self.init) == 0:
            check_choice("init", self.init, INITS)
            return Recipe(self.init, n_init, self.max_iter, self.tol)
        centers = np.array(self.init, np.float64, order="C")
        if centers.shape != (self.n_clusters, n_features):
            raise InputError(
                f"init has shape {centers.shape}; give one starting centre for each cluster, "
                f"shape ({self.n_clusters}, {n_features})."
            )
        if not np.isfinite(centers).all():
            raise InputError("init holds NaN or infinity; give finite starting centres.")
        return Recipe(centers, 1, self.max_iter, self.tol)

    def _adopt(self, surveyed: Survey, kept: Restart, restarts: Sequence[Restart]) -> Self:
        """Set every fitted attribute but the labels."""
        self._note_input(surveyed)
        run, partition = kept
        scaling, centers = surveyed.scaling, partition.centers
        self.cluster_centers_ = centers if scaling is None else scaling.undo(centers)
        self.cluster_sizes_ = partition.scatter.sizes.astype(np.int64)
        self.inertia_, self.n_iter_, self.converged_ = partition.inertia, run.n_iter, run.converged
        self.restart_inertias_ = np.array([restart.partition.inertia for restart in restarts])
        return self

    def _label_fitted_rows(self, surveyed: Survey, kept: Restart) -> None:
        samples, (run, partition) = surveyed.samples, kept
        if samples.in_memory:
            assignment = partition.centers, surveyed.frame, run.key
            labels = surveyed.dataset.collect("label-rows", Block.nearest, *assignment, missing=-1)
            self._labelling = labels, samples.rows
        else:
            self._labelling = self._label(samples)
        if (n_found := np.count_nonzero(partition.scatter.weights)) < self.n_clusters:
            cause = "the data has no more distinct rows" if run.converged else "max_iter is too low"
            warnings.warn(
                f"Only {n_found} of the {self.n_clusters} clusters have any rows: {cause}.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _centers(self) -> np.ndarray:
        """Return the centres in the units that distances are measured in."""
        centers = np.ascontiguousarray(self.cluster_centers_, np.float64)
        return centers if self._scaling is None else self._scaling.apply(centers)

    def _labeller(self) -> RowFunction:
        return partial(nearest_centers, centers=self._centers())

    def _describer(self) -> tuple[list[str], RowFunction]:
        return ["label", "distance"], partial(_label_with_distance, centers=self._centers())

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan == "omit"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

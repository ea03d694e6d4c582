"""`dc.KMeans`."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from daskcluster.base.checking import refuse_flaws
from daskcluster.base.confirming import Cleaning
from daskcluster.base.estimator import WeightedEstimator
from daskcluster.base.preprocessing import Preprocessing
from daskcluster.compute.conversion import working_type
from daskcluster.compute.leaders import Leaders, find_leaders
from daskcluster.compute.summary import Summary
from daskcluster.engine.chunks import reduce_arrays
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.progress import shown_in_notebooks
from daskcluster.errors import check_count
from daskcluster.methods.kmeans.method import KMeansMethod
from daskcluster.methods.kmeans.updating import updated


def _merge_scores(left: Any, right: Any) -> tuple[Summary, float]:
    return left[0].merge(right[0]), left[1] + right[1]


def _nearest_of_block(shape: tuple[int, int], results: np.ndarray, numbers: np.ndarray) -> Leaders:
    return find_leaders(results[:, 0], results[:, 1], int(numbers[0]) if len(numbers) else 0, shape)


class KMeans(KMeansMethod, ClassNamePrefixFeaturesOutMixin, TransformerMixin, WeightedEstimator):
    """Exact k-means on data of any size.

    Parameters
    ----------
    n_clusters : int
    metric : "euclidean", "cosine", "manhattan", "minkowski", "haversine" or "haversine-km"
        Centres minimise it: they are means, unit means, medians, or minimise sum |x - c| ** p.
        The last two take (latitude, longitude) in radians or in degrees, and minimise 1 - cos.
    p : float
        The power for "minkowski", from 1 to 16.
    max_size : int or None
        The most rows in a cluster of `labels_`. `predict` still gives the nearest centre.
    init : "auto", "k-means++", "k-means||", "random", an array, or the path of a run
        "auto" searches weighted samples for a good optimum and then polishes it on all rows.
        From 1,000 clusters it splits the rows into groups, solves each, and mends the seams.
        The others give a start for plain Lloyd on all rows. Given centres, or those of a run,
        keep their numbers; otherwise clusters are numbered from the largest to the smallest.
    n_init : int
        Complete restarts, which share their passes. The one of least inertia is kept.
    max_iter : int
        The most iterations on all rows, and in each descent on a sample.
    tol : float
        With "auto", stop once a pass lowers the inertia by at most this share, or by 20 times
        that from 1,000 clusters. Otherwise stop once the centres' squared shifts sum to at most
        this share of the mean feature variance.
    nan : "raise", "omit" or "impute"
        "omit" leaves out rows with a missing value, and labels them -1. "impute" gives a gap its
        feature's mean, and leaves out only rows without any value.
    standardize : True, False or None
        Cluster features scaled to unit variance. Centres stay in the original units; inertia
        and distances are in the scaled ones. None keeps the units as False does, but objects if
        one or two of a table's columns would drown the rest.
    pca : int, float or None
        Cluster so many principal components, or enough for this share of the variance.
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
    cluster_weights_ : (n_clusters,) their weight, against which `partial_fit` weighs new rows
    cluster_distances_ : (n_clusters,) their mean distance from the centre
    feature_std_ : (n_features,) the standard deviation of all fitted rows
    components_, explained_variance_ratio_ : with `pca`, as in scikit-learn's PCA
    center_history_ : (n_iter_ + 1, n_clusters, n_features), if k x features is at most 16,384
    restart_inertias_ : (n_init,) each restart's inertia
    n_iter_ : iterations on all rows
    converged_ : False if `max_iter` ended them
    n_omitted_ : rows left out for missing values
    seed_ : the `random_state` that repeats this fit
    """

    cluster_centers_: np.ndarray

    @shown_in_notebooks
    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Move the centres by these rows, weighed against all seen so far; or fit, if unfitted.

        Cluster numbers are kept. `labels_` and `inertia_` are then those of these rows.
        """
        if not hasattr(self, "cluster_centers_"):
            return self.fit(X, sample_weight=sample_weight)
        return self._adopt(updated(self.bare(), self.result_, X, sample_weight))

    def fit_transform(self, X: Any, y: None = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @property
    def centers(self) -> Any:
        """`cluster_centers_` under the table's column names, or on the cube's feature axes."""
        return self.result_.features.wrap_centers(self.cluster_centers_)

    def transform(self, X: Any) -> Any:
        """Return each row's distance to each centre, lazily unless the rows are in memory."""
        result = self.result_
        samples = result.open_new(X)
        rule = self.rule(result.fitted)
        samples.rows.check_order("transform")
        dtype = working_type(samples.data.dtype)
        return result.map(samples, "measure-distances", rule.distances, dtype, len(rule.centers))

    @shown_in_notebooks
    def nearest_centers(self, X: Any, n: int = 8, **reading: Any) -> tuple[Any, Any]:
        """Return the labels and distances of each row's `n` nearest centres, each (n_rows, n).

        They are lazy unless the rows are in memory; `dask.compute` gets both from one pass.
        """
        result = self.result_
        columns = self.table_columns(result.fitted, n)
        samples = result.open_new(X, **reading)
        samples.rows.check_order("nearest_centers")
        values = result.map(
            samples, "find-nearest-centers", columns.function, np.float64, 2 * int(n)
        )
        return values[:, ::2].astype(np.int32), values[:, 1::2]

    def nearest_rows(self, X: Any, n: int = 5, **reading: Any) -> Any:
        """Return a table of each cluster's `n` rows nearest its centre, with their ids."""
        import dask
        import dask.array as da
        import pandas as pd

        check_count("n", n)
        result = self.result_
        samples = result.open_new(X, **reading)
        samples.rows.check_identified()
        shape = self.n_clusters, min(n, samples.shape[0])
        describe = self.table_columns(result.fitted).function
        results = result.map(samples, "label-rows", describe, np.float64, 2)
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
        columns = {"row": rows[found], **ids, "distance": distances[found]}
        return pd.DataFrame(
            columns, pd.MultiIndex.from_arrays(found.nonzero(), names=["cluster", "rank"])
        )

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X` under the fitted centres, so that higher is better."""
        result = self.result_
        samples = result.open_new(X, weights=sample_weight)
        rule = self.rule(result.fitted)
        dataset = Dataset(samples.data, samples.weights, passes=False)
        cleaning = Cleaning(Preprocessing.of(result.fitted), self.nan != "raise", normalises=False)
        dataset.transform("preprocess", cleaning.apply)
        summary, inertia = dataset.reduce("score-rows", rule.score, combine=_merge_scores)
        refuse_flaws(summary)
        return -rule.metric.objective(inertia)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        is_plain = self.metric in ("euclidean", "cosine") and self.max_size is None
        tags.input_tags.sparse |= is_plain and not self.standardize and self.nan != "impute"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

"""`dc.AgglomerativeClustering`."""

from typing import Self

import numpy as np

from daskcluster.base.estimator import Estimator
from daskcluster.methods.agglomerative.method import AgglomerativeClusteringMethod, cut_again


class AgglomerativeClustering(AgglomerativeClusteringMethod, Estimator):
    """Merge the nearest clusters, again and again, into a tree that can be cut at any k.

    Parameters
    ----------
    n_clusters : int or None
    linkage : "ward", "single", "genie", "average" or "complete"
        What is merged next: the pair that adds least to the squared error; the pair with the
        nearest rows; the same, unless sizes grow too unequal; or the pair of least mean or least
        greatest distance.
    distance_threshold : float or None
        With `n_clusters=None`, merge only below this height.
    gini_threshold : float
        For "genie": above this Gini index of the sizes, a smallest cluster must merge.
    n_landmarks : int or None
        The most leaves. Fewer than the rows is approximate: they are then k-means clusters, or
        for "single" and "genie" random rows. By default all rows are leaves if they fit in one
        worker; for "average" and "complete", up to 25,000, and for "ward" in over 8 features,
        up to 100,000.
    metric : as for `DBSCAN`. Ward's heights are always of straight lines between the rows.
    nan, standardize, pca, random_state, checkpoint : as for `KMeans`

    Attributes
    ----------
    linkage_matrix_ : (n_leaves - 1, 4) the whole tree, as `scipy.cluster.hierarchy` takes it
    children_, distances_, n_clusters_ : as in scikit-learn
    is_exact_ : whether every row is a leaf
    landmarks_, landmark_labels_, landmark_sizes_ : the leaves, and the rows that each stands for.
        `predict` goes by the nearest.
    labels_, cluster_sizes_, n_omitted_, seed_ : as for `KMeans`
    """

    linkage_matrix_: np.ndarray
    cluster_sizes_: np.ndarray

    def cut(self, n_clusters: int | None = None, distance_threshold: float | None = None) -> Self:
        """Return a fitted copy whose tree is cut elsewhere, without reading a row."""
        return self.from_result(cut_again(self.result_, n_clusters, distance_threshold))

    @property
    def children_(self) -> np.ndarray:
        return self.linkage_matrix_[:, :2].astype(np.intp)

    @property
    def distances_(self) -> np.ndarray:
        return self.linkage_matrix_[:, 2]

    @property
    def n_clusters_(self) -> int:
        return len(self.cluster_sizes_)

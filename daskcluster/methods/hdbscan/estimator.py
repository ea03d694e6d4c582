"""`dc.HDBSCAN`."""

from typing import Any

from daskcluster.base.estimator import Estimator
from daskcluster.base.landmarks import values_of_all
from daskcluster.methods.hdbscan.method import HDBSCANMethod


class HDBSCAN(HDBSCANMethod, Estimator):
    """Clusters of any shape and of unequal density, among noise.

    Parameters
    ----------
    min_cluster_size : "auto" or int
        "auto" is the square root of the number of rows, and at least 5.
    min_samples : int or None
        Density is measured to this neighbour, counting the row itself. By default it is a
        `min_cluster_size` that you give, and otherwise 3.
    cluster_selection_method : "eom" or "leaf"
        Keep the clusters that last longest, or the finest ones.
    allow_single_cluster : bool
        Let all rows be one cluster.
    noise : "keep" or "nearest"
        Label noise -1, or give it to the cluster of the nearest clustered row.
    n_landmarks : int or None
        Solve so many random rows, and label the rest by them, which is approximate. By default
        all rows are solved if they fit in one worker.
    metric : as for `DBSCAN`
    nan, standardize, pca, random_state, checkpoint : as for `KMeans`

    Attributes
    ----------
    labels_ : as for `KMeans`, with -1 for noise
    probabilities_ : how strongly each row belongs to its cluster, from 0 to 1; 0 for noise
    is_exact_ : whether all rows were solved
    min_cluster_size_ : the one in use
    cluster_levels_ : (n_clusters, 2) one over the distances at which each appears and ends
    landmarks_, landmark_rows_, landmark_labels_, landmark_strengths_ : the rows solved
    cluster_sizes_, n_noise_, n_omitted_, seed_ : as for `DBSCAN`
    """

    def strengths(self, X: Any, **reading: Any) -> Any:
        """Return how strongly each row belongs to the cluster that `predict` gives it."""
        result = self.result_
        samples = result.open_new(X, **reading)
        samples.rows.check_order("strengths")
        return result.table(samples, self.table_columns(result.fitted))[:, 1]

    @property
    def probabilities_(self) -> Any:
        result = self.result_
        if result.labels is not None and result.fitted["is_exact_"]:
            result.labels.rows.check_order("probabilities_")
            n_rows = len(result.labels.values)
            return values_of_all(result.fitted, "landmark_strengths_", n_rows, 0.0)
        if result.lazy_rows is None:
            raise AttributeError("This model holds no probabilities_ for all rows. Use strengths.")
        return self.strengths(result.lazy_rows)

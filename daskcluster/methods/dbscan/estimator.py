"""`dc.DBSCAN`."""

import numpy as np

from daskcluster.base.estimator import WeightedEstimator
from daskcluster.methods.dbscan.method import DBSCANMethod


class DBSCAN(DBSCANMethod, WeightedEstimator):
    """Exact clusters of any shape among noise, at any size (Ester and others 1996).

    Parameters
    ----------
    eps : "auto" or float
        Rows at most this far apart are neighbours. "auto" takes it from a sample.
    min_samples : int
        A core row has so many neighbours, or so much weight among them, counting itself.
    metric : "euclidean", "cosine", "haversine" or "haversine-km"
        The last two take (latitude, longitude): in radians; or in degrees, with eps in km.
    nan, standardize, pca, random_state, checkpoint : as for `KMeans`

    Attributes
    ----------
    labels_ : as for `KMeans`, with -1 for noise. A border row goes with its nearest core row.
    eps_ : the one in use
    n_core_, n_noise_, n_omitted_ : core rows, noise rows, and rows left out for missing values
    landmarks_, landmark_rows_, landmark_labels_ : the core rows that `predict` goes by. From
        an input that is not in memory, at most about 4 million values of them are kept.
    cluster_sizes_, seed_ : as for `KMeans`
    """

    landmark_rows_: np.ndarray
    n_core_: int

    @property
    def core_sample_indices_(self) -> np.ndarray:
        if len(self.landmark_rows_) < self.n_core_:
            raise AttributeError("This model keeps only a sample of its core rows: landmark_rows_.")
        return self.landmark_rows_

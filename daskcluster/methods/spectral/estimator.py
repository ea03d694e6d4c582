"""`dc.SpectralClustering`."""

from daskcluster.methods.kernel.estimator import KernelEstimator
from daskcluster.methods.spectral.method import SpectralClusteringMethod


class SpectralClustering(SpectralClusteringMethod, KernelEstimator):
    """Cut the graph that a kernel makes of the rows (Ng, Jordan and Weiss 2001).

    Parameters
    ----------
    n_clusters : int
    n_components : int or None
        How many eigenvectors to use; by default `n_clusters`.
    n_init : int
        Restarts of k-means on them.
    kernel, sigma, degree, coef0, noise, n_landmarks, nan, standardize, random_state, checkpoint
        See `KernelEstimator`. The default width comes from distances between near neighbours.

    Attributes
    ----------
    labels_, cluster_sizes_, n_omitted_, seed_ : as for `KMeans`
    eigenvalues_ : the normalised graph's leading ones, with one more to show the gap
    landmark_rows_, landmark_labels_, kernels_ : as for `KernelKMeans`
    """

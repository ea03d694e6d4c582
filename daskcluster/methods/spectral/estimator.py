"""`dc.SpectralClustering`."""

from daskcluster.methods.kernel.estimator import KernelEstimator
from daskcluster.methods.spectral.method import SpectralClusteringMethod


class SpectralClustering(SpectralClusteringMethod, KernelEstimator):
    """Cut a graph of the rows where it is thinnest (Ng, Jordan and Weiss 2001).

    Parameters
    ----------
    n_clusters : int
    kernel : "auto", "nearest_neighbors", or as for `KernelEstimator`
        "auto" is the neighbour graph; or "rbf", if `sigma` or `noise` is given. A kernel links
        all pairs, by default with a width from the distances between near neighbours.
    n_neighbors : int or None
        A row's links in the neighbour graph; by default 15, or fewer if clusters are small.
    n_landmarks : int or None
        The rows to solve on. For the neighbour graph, by default 10,000 or 100 a cluster.
    n_components : int or None
        How many eigenvectors to use; by default `n_clusters`.
    n_init : int
        Restarts of k-means on them.
    sigma, degree, coef0, noise, nan, standardize, random_state, checkpoint
        See `KernelEstimator`.

    Attributes
    ----------
    labels_, cluster_sizes_, n_omitted_, seed_ : as for `KMeans`
    eigenvalues_ : the normalised graph's leading ones, with one more to show the gap
    landmark_rows_, landmark_labels_, kernels_ : as for `KernelKMeans`
    """

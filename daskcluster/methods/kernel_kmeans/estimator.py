"""`dc.KernelKMeans`."""

from daskcluster.methods.kernel.estimator import KernelEstimator
from daskcluster.methods.kernel_kmeans.method import KernelKMeansMethod


class KernelKMeans(KernelKMeansMethod, KernelEstimator):
    """k-means in a kernel's feature space, by single-row moves, so the kernel may be indefinite.

    Parameters
    ----------
    n_clusters : int
    n_init : int
        Restarts, spread over the workers. The one of least inertia is kept.
    kernel, sigma, degree, coef0, noise, n_landmarks, nan, standardize, random_state, checkpoint
        See `KernelEstimator`.

    Attributes
    ----------
    labels_, cluster_sizes_, n_omitted_, seed_ : as for `KMeans`
    inertia_, restart_inertias_ : in the feature space, over the landmarks
    landmark_rows_, landmark_labels_ : which rows were solved, and their labels
    kernels_ : each kernel's settings, with the width that was used
    """

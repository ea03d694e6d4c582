"""`dc.MaxMarginClustering`."""

from daskcluster.methods.kernel.estimator import KernelEstimator
from daskcluster.methods.max_margin.method import MaxMarginClusteringMethod


class MaxMarginClustering(MaxMarginClusteringMethod, KernelEstimator):
    """Find the labels that a support vector machine separates by the widest margin.

    Parameters
    ----------
    n_clusters : int
    method : "ikmmc", "clip", "flip" or "shift"
        IKMMC (Li and Xue 2016) learns a positive semidefinite proxy for the kernel. The others
        fix one by changing its negative eigenvalues.
    solver : "fast" or "sip"
        "sip" is the paper's semi-infinite program: the same optimum, far more slowly.
    init : "search", "kernel-kmeans" or "random"
        The starting labels. The paper's are random, which the label loop seldom leaves.
    c : float or "auto"
        Large values look for a gap, and small ones for compact clusters. "auto" searches both ways.
    C, rho : float or None
        The weights of the hinge loss and of the proxy's distance from the kernel. By default
        C = c / e1 and rho = 2.5 n C^2 / e1, where e1 is the centred kernel's top eigenvalue.
    balance : float or "auto"
        Bounds the mean score, and in the search |sum(y)| / n. "auto" is 0.3, unless clusters of
        more unequal size are much cleaner.
    n_init : int or None
        Starts of the search, spread over the workers; by default 100, or 30 for more than two.
    max_iter, tol : int, float
        The most rounds of the label loop, and the relative duality gap that ends each.
    kernel, sigma, degree, coef0, noise, n_landmarks, nan, standardize, random_state, checkpoint
        See `KernelEstimator`.

    Attributes
    ----------
    labels_, cluster_sizes_, n_omitted_, seed_ : as for `KMeans`
    landmark_rows_, landmark_labels_, kernels_ : as for `KernelKMeans`
    duality_gap_ : the relative gap of the last round, which certifies it for the final labels
    objective_history_ : the dual objective of each round
    dual_coef_, landmark_scores_ : (n_problems, n_landmarks), y * alpha and the scores
    sip_bounds_ : (n_steps, 2), the lower and upper bounds in the last solve, with "sip"
    c_, C_, rho_, n_iter_, converged_
    """

"""`dc.SubspaceClustering`."""

from daskcluster.base.estimator import Estimator
from daskcluster.methods.subspace.method import SubspaceClusteringMethod


class SubspaceClustering(SubspaceClusteringMethod, Estimator):
    """Write each row as a combination of the others, and cut the graph of the coefficients.

    Parameters
    ----------
    n_clusters : int
    method : "dessc", "srr", "ssc", "ensc", "omp", "lsr", "lrr" or "bdr"
    loss : "squared" or "robust"
        "robust" (absolute errors) suits sparse corruption such as shadows; for dessc, srr and ssc.
    gamma : float
        How closely sparse codes fit, as a multiple of the least that gives any coefficient.
    tau : float or None
        The lasso's share in the elastic net: by default 0.1 for dessc, 0.9 for ensc, otherwise 1.
    n_nonzero : int
        Coefficients in each row, for omp.
    alpha : float or None
        The weight in lsr (by default n / 300), lrr (1) and bdr (50).
    rho, eta, beta : float
        The second stage's ridge (by default 5 for dessc, 1 for srr), distance penalty and weight.
    n_rounds, n_steps : int
        Rounds that solve both stages jointly, and C-steps in each. 0 rounds is the two-stage form.
    max_iter : int
        The most steps of lrr and bdr.
    whiten : "auto", "cap" or float from 0 to 1
        Evens out the singular values first. "auto" whitens rows that lie near a few dimensions up
        to a rank that it chooses, and refines their labels. For other rows it is "cap" for
        squared-loss dessc, and else 0.
    affine : "auto", True or False
        Whether subspaces may miss the origin. "auto" decides that along with the rank, and is
        otherwise False.
    n_neighbors : int
        Coefficients of each row that enter the graph.
    n_components : int or None
        Eigenvectors to cut it by; by default `n_clusters`. One more can help on large sets.
    n_landmarks : int or None
        The rows to solve on; by default all, or as many as the method solves in about a minute.
    nan, standardize, random_state, checkpoint : as for `KMeans`

    Attributes
    ----------
    labels_, cluster_sizes_, n_omitted_, seed_ : as for `KMeans`
    landmark_rows_, landmark_labels_ : which rows were solved, and their labels
    coefficients_, relations_, affinity_ : square matrices among those rows; they are not saved
        Row i of the first writes landmark i by the others. The second is the second stage's Z.
    objective_history_, n_iter_, converged_ : the objective at each check, and how many there were
    bases_, ranks_ : each cluster's orthonormal rows, stacked, and how many it has
    offsets_ : a point on each subspace, if they are affine
    """

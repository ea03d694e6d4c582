"""The base of the estimators that see rows through a kernel."""

from typing import Any

from daskcluster.base.estimator import Estimator
from daskcluster.methods.kernel.functions import GIVEN


class KernelEstimator(Estimator):
    """Parameters that the kernel methods share.

    kernel : str, callable, dict, or a list of them
        "rbf", "laplacian", "linear", "polynomial", "tanh", "truncated-l1"; a function of two
        arrays of rows; or "precomputed" or "dissimilarity" if X is that square matrix. A dict has
        its own `kernel`, `sigma`, `degree` and `coef0`. Several are combined by how clean each is.
    sigma : float or None
        The kernel's width; by default from the data.
    degree, coef0 : float
        For "polynomial" and "tanh".
    noise : float
        Perturb the kernel among the landmarks by this much symmetric Gaussian noise.
    n_landmarks : int or None
        The rows to solve on. By default all of up to 3,000, and otherwise 2,000 or 50 a cluster.
    nan, standardize, random_state, checkpoint : as for `KMeans`
    """

    kernel: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel in GIVEN
        return tags

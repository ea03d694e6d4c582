"""The base of the estimators that see rows through a kernel."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from daskcluster.base.estimator import RowFunction
from daskcluster.base.landmarks import LandmarkClusterer, draw_landmarks, landmark_numbers
from daskcluster.base.preparing import OMISSION, Prepared
from daskcluster.compute.draws import Purpose, stream
from daskcluster.compute.ties import by_first_row
from daskcluster.engine.tasks import run_one
from daskcluster.errors import InputError, check_amount
from daskcluster.io.axes import Axes
from daskcluster.io.readers import open_samples
from daskcluster.io.samples import Samples
from daskcluster.methods.kernel.block import KernelBlock, KernelRule
from daskcluster.methods.kernel.functions import GIVEN, Kernel

_LANDMARKS, _SOLVED_WHOLE = 2000, 3000


class KernelClusterer(LandmarkClusterer):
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

    _stored_arrays: ClassVar = LandmarkClusterer._stored_arrays | {
        "landmarks_": ("landmarks", ("landmark", "feature")),
        "coef_": ("coefficients", ("landmark", "cluster")),
        "intercept_": ("intercepts", ("cluster",)),
    }
    _stored_values: ClassVar = (*LandmarkClusterer._stored_values, "kernels_", "kernel_weights_")
    _n_matrices = 6  # of landmarks x landmarks, in the solver's workspace
    _local_width = False
    kernel: Any
    sigma: float | None
    degree: float
    coef0: float | None
    noise: float

    def _solve_block(self, block: KernelBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the landmarks' labels, and the coefficients and intercepts of `KernelRule`."""
        raise NotImplementedError

    def _kernels(self) -> list[Kernel]:
        several = self.kernel if isinstance(self.kernel, list | tuple) else [self.kernel]
        shared = {"sigma": self.sigma, "degree": self.degree, "coef0": self.coef0}
        kernels = [Kernel.checked(kernel, **shared) for kernel in several]
        if len({kernel.is_given for kernel in kernels}) != 1:
            raise InputError("kernel must list either precomputed matrices or kernels on features.")
        return kernels

    def _side_by_side(self, X: Any) -> Any:
        """Join the matrices of several precomputed kernels."""
        kernels = self._kernels()
        if len(kernels) == 1 or not kernels[0].is_given or isinstance(X, Samples):
            return X
        if not isinstance(X, list | tuple) or len(X) != len(kernels):
            raise InputError(
                f"With {len(kernels)} precomputed kernels, X must list as many matrices."
            )
        parts = [open_samples(matrix) for matrix in X]
        if len({part.shape for part in parts}) > 1:
            raise InputError(
                f"The matrices have shapes {[part.shape for part in parts]}; they must agree."
            )
        return replace(
            Samples.of_matrix(np.concatenate([part.data for part in parts], axis=1)),
            rows=parts[0].rows,
        )

    def _open_fitted(self, X: Any) -> Samples:
        samples = open_samples(self._side_by_side(X))
        if self._kernels()[0].is_given:  # its columns are rows, whatever they are called
            return replace(samples, features=Axes(("feature",), samples.shape[1:]))
        return samples

    def _open_new(self, X: Any, **reading: Any) -> Samples:
        return super()._open_new(self._side_by_side(X), **reading)

    def _check_settings(self, samples: Samples) -> None:
        check_amount("noise", self.noise)
        kernels, (n_rows, n_columns) = self._kernels(), samples.shape
        if kernels[0].is_given:
            samples.rows.check_order("a square matrix")
        if kernels[0].is_given and n_columns != n_rows * len(kernels):
            raise InputError(
                f"A precomputed matrix must be square, but X is {n_rows:,} x "
                f"{n_columns // len(kernels):,}. For rows of features, name a kernel such as 'rbf'."
            )
        if kernels[0].is_given and (self.standardize or self.nan != "raise"):
            raise InputError(
                'standardize and nan="omit" apply to features, not to a precomputed matrix.'
            )

    def _omission(self) -> str:
        return "drop those rows and their columns" if self._kernels()[0].is_given else OMISSION

    def _default_landmarks(self, n_rows: int, n_features: int) -> int:
        return n_rows if n_rows <= _SOLVED_WHOLE else max(_LANDMARKS, 50 * self.n_clusters)

    def _workspace(self, n_landmarks: int, n_features: int) -> float:
        width = n_landmarks if self._kernels()[0].is_given else n_features
        return 8.0 * n_landmarks * (self._n_matrices * n_landmarks + 3 * width)

    def _solve(self, prepared: Prepared, n_landmarks: int) -> None:
        kernels, n_rows, columns = self._kernels(), prepared.samples.shape[0], None
        if kernels[0].is_given:
            numbers = landmark_numbers(n_rows, n_landmarks, self.seed_)
            columns = np.concatenate([numbers + i * n_rows for i in range(len(kernels))])
        _, _, numbers, rows = draw_landmarks(prepared, n_landmarks, columns)
        if (n_distinct := len({row.tobytes() for row in rows})) < self.n_clusters:
            found = "one cluster" if n_distinct == 1 else f"{n_distinct} clusters"
            raise InputError(
                f"The rows solved are copies of so few that they form only {found}, not "
                f"n_clusters={self.n_clusters}. Ask for fewer."
            )
        block = KernelBlock(
            rows, numbers, kernels, noise=self.noise, noise_key=stream(self.seed_, Purpose.NOISE)
        )
        if len(kernels) > 1 or (kernels[0].sigma is None and kernels[0].kernel not in GIVEN):
            block = run_one("fit-kernel", KernelBlock.completed, block, self._local_width)
        labels, coefficients, intercepts = self._solve_block(block)

        order = by_first_row(labels, self.n_clusters)
        self.landmark_rows_, self.landmark_labels_ = (
            numbers,
            np.argsort(order).astype(np.int32)[labels],
        )
        self.coef_, self.intercept_ = coefficients[:, order], intercepts[order]
        self.kernels_ = [kernel._asdict() for kernel in block.kernels]
        self.kernel_weights_ = list(block.weights)
        if not kernels[0].is_given:
            self.landmarks_ = rows

    def _labeller(self) -> RowFunction:
        kernels = [Kernel(**fields) for fields in self.kernels_]
        landmarks = getattr(self, "landmarks_", None), self.landmark_rows_, self.landmark_labels_
        return KernelRule(
            *landmarks, kernels, self.kernel_weights_, self.coef_, self.intercept_
        ).label

    def _facts(self) -> dict[str, str]:
        names = [
            f"{getattr(k['kernel'], '__name__', k['kernel'])}"
            + (f" of width {k['sigma']:.4g}" if k["sigma"] else "")
            for k in self.kernels_
        ]
        return super()._facts() | {"Kernel": ", ".join(names)}

"""The base of the methods that see rows through a kernel."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from daskcluster.base.fitting import renumber
from daskcluster.base.landmarks import (
    LandmarkMethod,
    check_distinct,
    draw_landmarks,
    landmark_numbers,
)
from daskcluster.base.method import Fitted, RowFunction
from daskcluster.base.preparing import Needs, Prepared
from daskcluster.compute.draws import Purpose, stream
from daskcluster.compute.ties import by_first_row
from daskcluster.engine.tasks import run_one
from daskcluster.errors import InputError, check_amount
from daskcluster.io.axes import Axes
from daskcluster.io.readers import open_samples
from daskcluster.io.samples import Samples
from daskcluster.methods.kernel.block import KernelBlock, KernelRule
from daskcluster.methods.kernel.functions import GIVEN, Kernel

_LANDMARKS = 2000
_SOLVED_WHOLE = 3000


class Solved(NamedTuple):
    """What a solver makes of the landmarks."""

    labels: np.ndarray
    coefficients: np.ndarray  # of `KernelRule`, like the next
    intercepts: np.ndarray
    fitted: Fitted


@dataclass(eq=False, repr=False, kw_only=True)
class KernelMethod(LandmarkMethod):
    kernel: Any = "rbf"
    sigma: float | None = None
    degree: float = 3
    coef0: float | None = None
    noise: float = 0.0

    stored_arrays: ClassVar = LandmarkMethod.stored_arrays | {
        "landmarks_": ("landmarks", ("landmark", "feature")),
        "coef_": ("coefficients", ("landmark", "cluster")),
        "intercept_": ("intercepts", ("cluster",)),
    }
    stored_values: ClassVar[tuple[str, ...]] = ("kernels_", "kernel_weights_")
    _n_matrices = 6  # of landmarks x landmarks, in the solver's workspace
    _local_width = False

    def _solve_block(self, block: KernelBlock, seed: int) -> Solved:
        raise NotImplementedError

    def _kernels(self) -> list[Kernel]:
        several = self.kernel if isinstance(self.kernel, list | tuple) else [self.kernel]
        shared = {"sigma": self.sigma, "degree": self.degree, "coef0": self.coef0}
        kernels = [Kernel.checked(kernel, **shared) for kernel in several]
        if len({kernel.is_given for kernel in kernels}) != 1:
            raise InputError("kernel must list either precomputed matrices or kernels on features.")
        return kernels

    @property
    def _is_given(self) -> bool:
        """Whether the input is the matrix itself, rather than rows of features."""
        return self._kernels()[0].is_given

    def as_input(self, X: Any) -> Any:
        """Join the matrices of several precomputed kernels."""
        kernels = self._kernels()
        if len(kernels) == 1 or not kernels[0].is_given or isinstance(X, Samples):
            return X
        if not isinstance(X, list | tuple) or len(X) != len(kernels):
            raise InputError(
                f"With {len(kernels)} precomputed kernels, X must list as many matrices."
            )
        parts = [open_samples(matrix) for matrix in X]
        shapes = [part.shape for part in parts]
        if len(set(shapes)) > 1:
            raise InputError(f"The matrices have shapes {shapes}; they must agree.")
        joined = np.concatenate([part.data for part in parts], axis=1)
        return replace(Samples.of_matrix(joined), rows=parts[0].rows)

    def open(self, X: Any, weights: Any = None) -> Samples:
        samples = open_samples(self.as_input(X), weights=weights)
        if self._is_given:  # its columns are rows, whatever they are called
            return replace(samples, features=Axes(("feature",), samples.shape[1:]))
        return samples

    def _check_settings(self, samples: Samples) -> None:
        check_amount("noise", self.noise)
        if not self._is_given:
            return
        samples.rows.check_order("a square matrix")
        n_rows, n_columns = samples.shape
        n_kernels = len(self._kernels())
        if n_columns != n_rows * n_kernels:
            raise InputError(
                f"A precomputed matrix must be square, but X is {n_rows:,} x "
                f"{n_columns // n_kernels:,}. For rows of features, name a kernel such as 'rbf'."
            )
        if self.standardize or self.pca or self.nan != "raise":
            raise InputError(
                "standardize, pca and nan apply to features, not to a precomputed matrix."
            )

    def needs(self, samples: Samples) -> Needs:
        needs = super().needs(samples)
        if self._is_given:
            return needs._replace(
                omission="drop those rows and their columns", drops_features=False
            )
        return needs

    def _default_landmarks(self, n_rows: int, n_features: int) -> int:
        return n_rows if n_rows <= _SOLVED_WHOLE else max(_LANDMARKS, 50 * self.n_clusters)

    def _workspace(self, n_landmarks: int, n_features: int) -> float:
        width = n_landmarks if self._is_given else n_features
        return 8.0 * n_landmarks * (self._n_matrices * n_landmarks + 3 * width)

    def _solve_landmarks(self, prepared: Prepared, n_landmarks: int) -> Fitted:
        kernels = self._kernels()
        n_rows = prepared.samples.shape[0]
        columns = None
        if kernels[0].is_given:
            numbers = landmark_numbers(n_rows, n_landmarks, prepared.seed)
            columns = np.concatenate([numbers + i * n_rows for i in range(len(kernels))])
        _, _, numbers, rows = draw_landmarks(prepared, n_landmarks, columns)
        check_distinct(len({row.tobytes() for row in rows}), self.n_clusters)
        noise_key = stream(prepared.seed, Purpose.NOISE)
        block = KernelBlock(rows, numbers, kernels, noise=self.noise, noise_key=noise_key)
        if len(kernels) > 1 or (kernels[0].sigma is None and kernels[0].kernel not in GIVEN):
            block = run_one("fit-kernel", KernelBlock.completed, block, self._local_width)
        solved = self._solve_block(block, prepared.seed)
        order = by_first_row(solved.labels, self.n_clusters)
        return solved.fitted | {
            "landmark_rows_": numbers,
            "landmark_labels_": renumber(solved.labels, order),
            "coef_": solved.coefficients[:, order],
            "intercept_": solved.intercepts[order],
            "kernels_": [kernel._asdict() for kernel in block.kernels],
            "kernel_weights_": list(block.weights),
            **({} if kernels[0].is_given else {"landmarks_": rows}),
        }

    def renumbered(self, fitted: Fitted, order: np.ndarray) -> Fitted:
        rule = {name: fitted[name].take(order, axis=-1) for name in ("coef_", "intercept_")}
        return super().renumbered(fitted, order) | rule

    def labeller(self, fitted: Fitted) -> RowFunction:
        return KernelRule(
            landmarks=fitted.get("landmarks_"),
            numbers=fitted["landmark_rows_"],
            labels=fitted["landmark_labels_"],
            kernels=[Kernel(**fields) for fields in fitted["kernels_"]],
            weights=fitted["kernel_weights_"],
            coefficients=fitted["coef_"],
            intercepts=fitted["intercept_"],
        ).label

    def facts(self, fitted: Fitted) -> dict[str, str]:
        names = (Kernel(**fields).description for fields in fitted["kernels_"])
        return super().facts(fitted) | {"Kernel": ", ".join(names)}

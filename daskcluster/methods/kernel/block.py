"""The kernel among landmarks, and the linear rule by which they label other rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from daskcluster.compute.cpu.panels import PRODUCTS
from daskcluster.compute.pairs import pair_costs
from daskcluster.compute.simd.loads import as_panels
from daskcluster.compute.stored_types import stored_as
from daskcluster.errors import InputError
from daskcluster.methods.kernel.functions import Kernel, add_noise
from daskcluster.methods.kernel.spectra import double_centred, noise_edge

_ASYMMETRY = 1e-3  # of the entries' range
_STRIP_VALUES = 2**17


def _looks_like_distances(matrix: np.ndarray) -> bool:
    """A graph has zeros on its diagonal too, but in it two rows that are alike link strongly."""
    step = -(-len(matrix) // 300)
    some = matrix[::step, ::step].astype(np.float64)
    if some.min() < 0 or some.diagonal().max() > 1e-3 * some.mean() or np.mean(some > 0) < 0.4:
        return False
    np.fill_diagonal(some, some.sum() / (some.size - len(some)))
    values = np.linalg.eigvalsh(double_centred(some))
    return bool(-values[0] > 1.1 * values[-1] + 1e-9 * some.max())


def _check_meaning(matrix: np.ndarray, are_similarities: bool) -> None:
    if are_similarities and _looks_like_distances(matrix):
        raise InputError(
            'The matrix seems to hold distances, but "precomputed" means similarities. Pass '
            'kernel="dissimilarity" (--kernel dissimilarity).'
        )
    if not are_similarities and (matrix.min() < 0 or matrix.diagonal().mean() > matrix.mean()):
        raise InputError(
            "Some dissimilarities are negative, or rows differ most from themselves. For "
            'similarities, use kernel="precomputed".'
        )


@stored_as("KernelBlock")
class KernelBlock(NamedTuple):
    """Small enough to send to every task, each of which then builds the matrix itself.

    rows : (m, n_features); for given kernels, their (m, m) blocks side by side
    numbers : (m,) where the landmarks stand in the input
    """

    rows: np.ndarray
    numbers: np.ndarray
    kernels: Sequence[Kernel]
    weights: Sequence[float] = (1.0,)
    noise: float = 0.0
    noise_key: int = 0

    def _rows_for(self, index: int) -> np.ndarray:
        n_rows = len(self.rows)
        is_given = self.kernels[index].is_given
        return self.rows[:, index * n_rows : (index + 1) * n_rows] if is_given else self.rows

    def _part(self, index: int) -> np.ndarray:
        kernel = self.kernels[index]
        rows = self._rows_for(index)
        if kernel.is_given:
            self._check(rows)
            _check_meaning(rows, are_similarities=kernel.kernel == "precomputed")
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = kernel.tile(rows, rows)
        self._check(matrix)
        return (matrix + matrix.T) / 2

    def _check(self, matrix: np.ndarray) -> None:
        if not np.isfinite(matrix).all():
            raise InputError(
                "The kernel gave NaN or infinity. Standardise the data, or change its settings."
            )
        differences = np.abs(matrix - matrix.T)
        if differences.max() > _ASYMMETRY * np.ptp(matrix):
            i, j = np.unravel_index(differences.argmax(), matrix.shape)
            raise InputError(
                f"The matrix is not symmetric: entry ({self.numbers[i]}, {self.numbers[j]}) is "
                f"{matrix[i, j]:.4g}, but its mirror is {matrix[j, i]:.4g}. If that is as "
                "intended, average the matrix with its transpose first."
            )

    def matrix(self) -> np.ndarray:
        matrix: Any = sum(weight * self._part(index) for index, weight in enumerate(self.weights))
        if self.noise:
            add_noise(matrix, self.numbers, self.numbers, self.noise, self.noise_key)
        return matrix

    def completed(self, local: bool) -> KernelBlock:
        """Take missing widths from the rows, and weight several kernels by how clean each is."""
        block = self._replace(
            kernels=[k.fitted_to(self._rows_for(i), local) for i, k in enumerate(self.kernels)]
        )
        if len(block.kernels) == 1:
            return block
        spectra = [
            np.linalg.eigvalsh(double_centred(block._part(i))) for i in range(len(block.kernels))
        ]
        tops = np.array([values[-1] for values in spectra])
        if not (tops > 0).all():
            raise InputError(f"Kernel {tops.argmin()} tells no rows apart. Leave it out.")
        trust = 1 / ((np.array(list(map(noise_edge, spectra))) / tops) ** 2 + 1e-4)
        # The first kernel keeps its scale, so that `noise` means the same as for it alone.
        return block._replace(weights=(trust / trust.sum() * tops[0] / tops).tolist())


class KernelRule(NamedTuple):
    """Label = argmax of (similarities to the landmarks) @ coefficients + intercepts."""

    landmarks: np.ndarray | None  # None for given kernels
    numbers: np.ndarray
    labels: np.ndarray  # the landmarks' own
    kernels: Sequence[Kernel]
    weights: Sequence[float]
    coefficients: np.ndarray  # (m, k)
    intercepts: np.ndarray  # (k,)

    def label(self, rows: np.ndarray) -> np.ndarray:
        labels = np.full(len(rows), -1, np.int32)
        step = max(_STRIP_VALUES // len(self.numbers), 32)
        panels = None if self.landmarks is None else as_panels(self.landmarks)
        coefficients = as_panels(self.coefficients.T)
        for start in range(0, len(rows), step):
            places = start + np.flatnonzero(np.isfinite(rows[start : start + step]).all(axis=1))
            if len(places) == 0:
                continue
            similarities = self._similarities(rows[places], panels)
            scores = pair_costs(similarities, self.coefficients.T, PRODUCTS, panels=coefficients)
            labels[places] = (scores + self.intercepts).argmax(axis=1)
            if not np.isfinite(scores).all():
                raise InputError(
                    "The kernel gave NaN or infinity for some rows. Check their scale."
                )
            far = places[~scores.any(axis=1)]
            if len(far) and self.kernels[0].kernel != "precomputed":
                # Beyond the kernel's reach, only the nearest landmark has anything to say.
                labels[far] = self.labels[self._distances(rows[far], panels).argmin(axis=1)]
        return labels

    def _distances(self, rows: np.ndarray, panels: np.ndarray | None) -> np.ndarray:
        if self.landmarks is None:
            return rows[:, self.numbers]
        return pair_costs(rows, self.landmarks, 2.0, panels=panels)

    def _similarities(self, rows: np.ndarray, panels: np.ndarray | None) -> np.ndarray:
        if self.landmarks is None:
            parts = [part[:, self.numbers] for part in np.split(rows, len(self.kernels), axis=1)]
            tiles = [
                kernel.tile(part, part) for kernel, part in zip(self.kernels, parts, strict=True)
            ]
        else:
            tiles = [kernel.tile(rows, self.landmarks, panels=panels) for kernel in self.kernels]
        return tiles[0] if len(tiles) == 1 else np.einsum("p,pij->ij", self.weights, tiles)

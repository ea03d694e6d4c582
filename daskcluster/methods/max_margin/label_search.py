"""Search for max-margin labels in the spectrum of a kernel that may be indefinite and noisy.

Square-loss max-margin clustering is k-means on features Z_j = V_j sqrt(m_j / (m_j + m_1 / c)).
A small c tends to kernel k-means; a large c looks for a gap rather than for spread.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.stored_types import stored_as
from daskcluster.compute.ties import first_least
from daskcluster.methods.kernel.moves import improve_by_moves
from daskcluster.methods.kernel.spectra import double_centred, noise_edge
from daskcluster.methods.spectral.graph_cut import cut_rows

_MOST_KEPT = 200
_PURE_STARTS = 10


@stored_as("Spectrum")
class Spectrum(NamedTuple):
    """The eigenpairs of the centred kernel that stand above its noise."""

    values: np.ndarray  # falling
    vectors: np.ndarray
    shrunk: np.ndarray
    column_means: np.ndarray  # of the kernel itself

    @classmethod
    def of(cls, matrix: np.ndarray, n_clusters: int) -> Spectrum:
        values, vectors = np.linalg.eigh(double_centred(matrix))
        edge = noise_edge(values)
        values = values[::-1]
        vectors = vectors[:, ::-1]
        rounding = 1e-10 * np.abs(values).max() + 1e-13 * np.abs(matrix).max() * len(matrix)
        n_clear = min(np.count_nonzero(values > edge), _MOST_KEPT)
        n_kept = min(max(n_clear, n_clusters - 1), np.count_nonzero(values > rounding))
        values = values[:n_kept]
        shrunk = np.maximum(np.sqrt(np.maximum(values**2 - edge**2, 0)), values / 1000)
        return cls(values, vectors[:, :n_kept].copy(), shrunk, matrix.mean(axis=0))

    def gains(self, c: float) -> np.ndarray:
        return np.sqrt(self.shrunk / (self.shrunk + self.shrunk[0] / c))

    def features(self, c: float) -> np.ndarray:
        return self.vectors * self.gains(c)

    def rule(self, labels: np.ndarray, n_clusters: int, c: float) -> tuple[np.ndarray, np.ndarray]:
        """Return (coefficients, intercepts) that give a row's similarities its nearest mean in Z.

        The direction is that of ridge regression of the labels on the kept spectrum.
        """
        features = self.features(c)
        sizes = np.bincount(labels, minlength=n_clusters)
        means = np.eye(n_clusters)[labels].T @ features / sizes[:, None]
        coefficients = self.vectors * (self.gains(c) / self.values) @ means.T
        intercepts = _matching_sizes(features @ means.T, -(means**2).sum(axis=1) / 2, labels)
        return coefficients, intercepts - self.column_means @ coefficients


def _matching_sizes(scores: np.ndarray, intercepts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Where the balance bound has moved a boundary, move the intercepts after it."""
    tried = [intercepts]
    for cluster in np.tile(np.arange(len(intercepts)), 3):
        shifted = scores + tried[-1]
        size = np.count_nonzero(labels == cluster)
        leads = np.sort(shifted[:, cluster] - np.delete(shifted, cluster, axis=1).max(axis=1))
        moved = tried[-1].copy()
        moved[cluster] -= leads[-size - 1 :][:2].mean()  # between the last row in and the first out
        tried.append(moved)
    return tried[first_least([np.mean((scores + b).argmax(axis=1) != labels) for b in tried])]


def _start(
    spectrum: Spectrum,
    features: np.ndarray,
    n_clusters: int,
    least_size: int,
    restart: int,
    seed: int,
) -> np.ndarray:
    rng = generator(seed, Purpose.RESTART, n_clusters, restart)
    n_kept = features.shape[1]
    if n_clusters > 2:
        n_columns = rng.integers(n_clusters - 1, 2 * n_clusters + 7)
        return cut_rows(features[:, :n_columns], n_clusters, rng).labels
    if restart < min(_PURE_STARTS, n_kept):
        direction = spectrum.vectors[:, restart]
    else:
        leading = slice(_PURE_STARTS)
        # The sign of an eigenvector is arbitrary; that of its projection of noise is not.
        mixture = rng.standard_normal(len(features)) @ spectrum.vectors[:, leading]
        direction = spectrum.vectors[:, leading] @ (mixture * np.sqrt(spectrum.values[leading]))
    ordered = np.sort(direction)
    sizes = np.arange(least_size, len(ordered) - least_size + 1)
    if least_size > len(ordered) / 4:
        sizes = np.array([len(ordered) // 2])
    # The direction sums to zero, so this is the sum of squares between the two sides.
    between = ordered.cumsum()[sizes - 1] ** 2 / (sizes * (len(ordered) - sizes))
    return direction > ordered[sizes[between.argmax()] - 1]


def search_labels(
    spectrum: Spectrum,
    c: float,
    n_clusters: int,
    least_size: int,
    seed: int,
    restarts: Sequence[int],
) -> list[tuple[np.ndarray, float]]:
    """Return each restart's labels and its sum of squares between clusters; higher is better."""
    features = spectrum.features(c)
    gram = features @ features.T
    starts = (
        _start(spectrum, features, n_clusters, least_size, restart, seed) for restart in restarts
    )
    return [improve_by_moves(gram, start, n_clusters, least_size) for start in starts]

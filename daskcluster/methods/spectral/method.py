"""Spectral clustering: on the neighbour graph, or on the dense graph of a kernel."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from daskcluster.base.fitting import renumber
from daskcluster.base.landmarks import LandmarkMethod, draw_landmarks
from daskcluster.base.method import Fitted, RowFunction
from daskcluster.base.preparing import Prepared
from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.ties import by_first_row
from daskcluster.engine.tasks import run_alone, run_one, run_restarts_of
from daskcluster.errors import MOST_RESTARTS, InputError, check_count
from daskcluster.io.samples import Samples
from daskcluster.methods.kernel.block import KernelBlock
from daskcluster.methods.kernel.functions import GAUSSIAN_OF_GIVEN, Kernel
from daskcluster.methods.kernel.method import KernelMethod, Solved
from daskcluster.methods.neighbours.rule import NearestRule
from daskcluster.methods.spectral import GRAPHS
from daskcluster.methods.spectral.graph_cut import Cut, Embedding, best_cut, cut_restarts, embed
from daskcluster.methods.spectral.neighbour_graph import N_NEIGHBORS, embed_neighbours

_GRAPH_ROWS = 10_000
_MOST_NEIGHBORS = 1000
_FACTOR_VALUES = 2000  # for a row, in the factors of its graph


def _embed_block(block: KernelBlock, n_vectors: int, seed: int) -> Embedding:
    affinity = block.matrix()
    if affinity.min() < 0 and not block.noise:
        raise InputError(
            "Spectral clustering needs similarities that are not negative. Use a kernel such as "
            "'rbf', or KernelKMeans or MaxMarginClustering, which take any."
        )
    np.fill_diagonal(affinity, 0)
    if affinity.max() <= 0 < len(affinity) - 1:
        raise InputError("The kernel links no two rows. Give a larger sigma, or leave it out.")
    return embed(affinity.clip(0), n_vectors, generator(seed, Purpose.RESTART))


@dataclass(eq=False, repr=False, kw_only=True)
class SpectralClusteringMethod(KernelMethod):
    """See `SpectralClustering`."""

    kernel: Any = "auto"
    n_neighbors: int | None = None
    n_components: int | None = None
    n_init: int = 3

    name = "SpectralClustering"
    stored_arrays: ClassVar = KernelMethod.stored_arrays | {
        "eigenvalues_": ("eigenvalues", ("component",))
    }
    newer_names = ("pca", "n_neighbors")
    _local_width = True

    @property
    def _links_neighbours(self) -> bool:
        is_plain = self.kernel == "auto" and self.sigma is None and not self.noise
        return is_plain or self.kernel == "nearest_neighbors"

    def _kernels(self) -> list[Kernel]:
        if self.kernel in GRAPHS:
            return [Kernel.checked("rbf", sigma=self.sigma, degree=self.degree, coef0=self.coef0)]
        return [
            kernel._replace(kernel=GAUSSIAN_OF_GIVEN)
            if kernel.kernel == "dissimilarity"
            else kernel
            for kernel in super()._kernels()
        ]

    def _check_settings(self, samples: Samples) -> None:
        super()._check_settings(samples)
        check_count("n_init", self.n_init, most=MOST_RESTARTS)
        check_count("n_components", 1 if self.n_components is None else self.n_components)
        if self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors, most=_MOST_NEIGHBORS)
        if self._links_neighbours and (self.sigma or self.noise):
            raise InputError('The neighbour graph has no sigma or noise. Pass kernel="rbf".')
        if self.n_neighbors and not self._links_neighbours:
            raise InputError("n_neighbors is for the neighbour graph. Leave out kernel and sigma.")

    def _default_landmarks(self, n_rows: int, n_features: int) -> int:
        if self._links_neighbours:
            return max(_GRAPH_ROWS, 100 * self.n_clusters)
        return super()._default_landmarks(n_rows, n_features)

    def _workspace(self, n_landmarks: int, n_features: int) -> float:
        if not self._links_neighbours:
            return super()._workspace(n_landmarks, n_features)
        n_vectors = self.n_components or self.n_clusters
        n_values = 8 * n_features + 12 * n_vectors + 16 * (self.n_neighbors or N_NEIGHBORS)
        return 8.0 * n_landmarks * (n_values + _FACTOR_VALUES)

    def _cut(self, vectors: np.ndarray, seed: int) -> Cut:
        arguments = self.n_clusters, seed
        return best_cut(run_restarts_of("cut-graph", cut_restarts, vectors, arguments, self.n_init))

    def _solve_landmarks(self, prepared: Prepared, n_landmarks: int) -> Fitted:
        if not self._links_neighbours:
            return super()._solve_landmarks(prepared, n_landmarks)
        _, _, numbers, rows = draw_landmarks(prepared, n_landmarks)
        n_vectors = self.n_components or self.n_clusters
        counts = self.n_neighbors, self.n_clusters, n_vectors + 1
        nodes, embedding = run_alone("embed-graph", embed_neighbours, rows, *counts, prepared.seed)
        labels = np.full(len(rows), -1, np.int32)
        labels[nodes] = self._cut(embedding.vectors[:, :n_vectors], prepared.seed).labels
        labels[labels < 0] = NearestRule(rows[nodes], labels[nodes]).label(rows[labels < 0])
        return {
            "landmarks_": rows,
            "landmark_rows_": numbers,
            "landmark_labels_": renumber(labels, by_first_row(labels, self.n_clusters)),
            "eigenvalues_": embedding.values,
            "kernels_": [],
            "kernel_weights_": [],
        }

    def labeller(self, fitted: Fitted) -> RowFunction:
        if fitted["kernels_"]:
            return super().labeller(fitted)
        return NearestRule(fitted["landmarks_"], fitted["landmark_labels_"]).label

    def renumbered(self, fitted: Fitted, order: np.ndarray) -> Fitted:
        return (KernelMethod if fitted["kernels_"] else LandmarkMethod).renumbered(
            self, fitted, order
        )

    def facts(self, fitted: Fitted) -> dict[str, str]:
        graph = {"Kernel": "nearest neighbours"}
        return super().facts(fitted) | ({} if fitted["kernels_"] else graph)

    def _solve_block(self, block: KernelBlock, seed: int) -> Solved:
        n_vectors = self.n_components or self.n_clusters
        embedding = run_one("embed-graph", _embed_block, block, n_vectors + 1, seed)
        values = embedding.values[:n_vectors]
        vectors = embedding.vectors[:, :n_vectors]
        labels, centers, _ = self._cut(vectors, seed)
        # A new row's embedding is its similarities times this, over a degree that cannot change
        # which unit centre it is nearest.
        extension = vectors * embedding.scales[:, None] * (values / (values**2 + 1e-20))
        fitted = {"eigenvalues_": embedding.values}
        return Solved(labels, extension @ centers.T, np.zeros(self.n_clusters), fitted)

"""Spectral clustering: on the neighbour graph, or on the dense graph of a kernel."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from daskcluster.base.method import Fitted, RowFunction
from daskcluster.base.preparing import Prepared
from daskcluster.compute.draws import Purpose, generator
from daskcluster.engine.tasks import run_one
from daskcluster.errors import MOST_RESTARTS, InputError, check_count
from daskcluster.io.samples import Samples
from daskcluster.methods.kernel.block import KernelBlock
from daskcluster.methods.kernel.functions import GAUSSIAN_OF_GIVEN, Kernel
from daskcluster.methods.kernel.method import KernelMethod, Solved
from daskcluster.methods.spectral import GRAPHS
from daskcluster.methods.spectral.by_neighbours import NeighbourGraph
from daskcluster.methods.spectral.graph_cut import Embedding, best_cut, embed

_MOST_NEIGHBORS = 1000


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

    @property
    def _n_vectors(self) -> int:
        return self.n_components or self.n_clusters

    def _graph(self, fitted: Fitted | None = None) -> Any:
        """Return what solves and labels: the neighbour graph, or what all kernel methods share.

        A fit speaks for itself, since the settings may have changed after it.
        """
        has_kernel = not self._links_neighbours if fitted is None else "coef_" in fitted
        if has_kernel:
            return super()
        return NeighbourGraph(
            self.n_clusters,
            n_neighbors=self.n_neighbors,
            n_vectors=self._n_vectors,
            n_init=self.n_init,
        )

    def _default_landmarks(self, n_rows: int, n_features: int) -> int:
        return self._graph()._default_landmarks(n_rows, n_features)

    def _workspace(self, n_landmarks: int, n_features: int) -> float:
        return self._graph()._workspace(n_landmarks, n_features)

    def _solve_landmarks(self, prepared: Prepared, n_landmarks: int) -> Fitted:
        return self._graph()._solve_landmarks(prepared, n_landmarks)

    def labeller(self, fitted: Fitted) -> RowFunction:
        return self._graph(fitted).labeller(fitted)

    def renumbered(self, fitted: Fitted, order: np.ndarray) -> Fitted:
        return self._graph(fitted).renumbered(fitted, order)

    def facts(self, fitted: Fitted) -> dict[str, str]:
        return self._graph(fitted).facts(fitted)

    def _solve_block(self, block: KernelBlock, seed: int) -> Solved:
        embedding = run_one("embed-graph", _embed_block, block, self._n_vectors + 1, seed)
        values = embedding.values[: self._n_vectors]
        vectors = embedding.vectors[:, : self._n_vectors]
        labels, centers, _ = best_cut(vectors, self.n_clusters, seed, self.n_init)
        # A new row's embedding is its similarities times this, over a degree that cannot change
        # which unit centre it is nearest.
        extension = vectors * embedding.scales[:, None] * (values / (values**2 + 1e-20))
        fitted = {"eigenvalues_": embedding.values}
        return Solved(labels, extension @ centers.T, np.zeros(self.n_clusters), fitted)

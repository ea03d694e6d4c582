"""Spectral clustering: exact on small data, and by the Nystrom extension on large."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from daskcluster.compute.draws import Purpose, generator
from daskcluster.engine.tasks import run_one, run_restarts_of
from daskcluster.errors import MOST_RESTARTS, InputError, check_count
from daskcluster.io.paths import AnyPath
from daskcluster.io.samples import Samples
from daskcluster.methods.kernel.block import KernelBlock
from daskcluster.methods.kernel.functions import GAUSSIAN_OF_GIVEN, Kernel
from daskcluster.methods.kernel.method import KernelClusterer
from daskcluster.methods.spectral.graph_cut import Embedding, best_cut, cut_restarts, embed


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


@dataclass(eq=False, repr=False)
class SpectralClustering(KernelClusterer):
    """Cut the graph that a kernel makes of the rows (Ng, Jordan and Weiss 2001).

    Parameters
    ----------
    n_clusters : int
    n_components : int or None
        How many eigenvectors to use; by default `n_clusters`.
    n_init : int
        Restarts of k-means on them.
    kernel, sigma, degree, coef0, noise, n_landmarks, nan, standardize, random_state, checkpoint
        See `KernelClusterer`. The default width comes from distances between near neighbours.

    Attributes
    ----------
    labels_, cluster_sizes_, n_omitted_, seed_ : as for `KMeans`
    eigenvalues_ : the normalised graph's leading ones, with one more to show the gap
    landmark_rows_, landmark_labels_, kernels_ : as for `KernelKMeans`
    """

    n_clusters: int = 2
    _: KW_ONLY
    kernel: Any = "rbf"
    sigma: float | None = None
    degree: float = 3
    coef0: float | None = None
    noise: float = 0.0
    n_components: int | None = None
    n_init: int = 3
    n_landmarks: int | None = None
    nan: str = "raise"
    standardize: bool | None = None
    random_state: Any = None
    checkpoint: AnyPath | None = None

    _stored_arrays: ClassVar = KernelClusterer._stored_arrays | {
        "eigenvalues_": ("eigenvalues", ("component",))
    }
    _local_width = True

    def _kernels(self) -> list[Kernel]:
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

    def _solve_block(self, block: KernelBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        n_vectors = self.n_components or self.n_clusters
        embedding = run_one("embed-graph", _embed_block, block, n_vectors + 1, self.seed_)
        self.eigenvalues_ = embedding.values
        values, vectors = embedding.values[:n_vectors], embedding.vectors[:, :n_vectors]
        cuts = run_restarts_of(
            "cut-graph", cut_restarts, vectors, (self.n_clusters, self.seed_), self.n_init
        )
        labels, centers, _ = best_cut(cuts)
        # A new row's embedding is its similarities times this, over a degree that cannot change
        # which unit centre it is nearest.
        extension = vectors * embedding.scales[:, None] * (values / (values**2 + 1e-20))
        return labels, extension @ centers.T, np.zeros(self.n_clusters)

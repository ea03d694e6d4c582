"""Spectral clustering: exact on small data, and by the Nystrom extension on large."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from daskcluster.compute.draws import Purpose, generator
from daskcluster.engine.tasks import run_one, run_restarts_of
from daskcluster.errors import MOST_RESTARTS, InputError, check_count
from daskcluster.io.samples import Samples
from daskcluster.methods.kernel.block import KernelBlock
from daskcluster.methods.kernel.functions import GAUSSIAN_OF_GIVEN, Kernel
from daskcluster.methods.kernel.method import KernelMethod, Solved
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


@dataclass(eq=False, repr=False, kw_only=True)
class SpectralClusteringMethod(KernelMethod):
    """See `SpectralClustering`."""

    n_components: int | None = None
    n_init: int = 3

    name = "SpectralClustering"
    stored_arrays: ClassVar = KernelMethod.stored_arrays | {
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

    def _solve_block(self, block: KernelBlock, seed: int) -> Solved:
        n_vectors = self.n_components or self.n_clusters
        embedding = run_one("embed-graph", _embed_block, block, n_vectors + 1, seed)
        values = embedding.values[:n_vectors]
        vectors = embedding.vectors[:, :n_vectors]
        cuts = run_restarts_of(
            "cut-graph", cut_restarts, vectors, (self.n_clusters, seed), self.n_init
        )
        labels, centers, _ = best_cut(cuts)
        # A new row's embedding is its similarities times this, over a degree that cannot change
        # which unit centre it is nearest.
        extension = vectors * embedding.scales[:, None] * (values / (values**2 + 1e-20))
        fitted = {"eigenvalues_": embedding.values}
        return Solved(labels, extension @ centers.T, np.zeros(self.n_clusters), fitted)

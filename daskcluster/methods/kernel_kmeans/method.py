"""Kernel k-means."""

from dataclasses import dataclass
from typing import ClassVar

from daskcluster.compute.ties import first_least
from daskcluster.errors import MOST_RESTARTS, check_count
from daskcluster.io.samples import Samples
from daskcluster.methods.kernel.block import KernelBlock
from daskcluster.methods.kernel.method import KernelMethod, Solved
from daskcluster.methods.kernel_kmeans.solver import best_restart, shares_of


@dataclass(eq=False, repr=False, kw_only=True)
class KernelKMeansMethod(KernelMethod):
    """See `KernelKMeans`."""

    n_init: int = 10

    name = "KernelKMeans"
    stored_arrays: ClassVar = KernelMethod.stored_arrays | {
        "restart_inertias_": ("restart_inertias", ("restart",))
    }
    stored_values: ClassVar = (*KernelMethod.stored_values, "inertia_")

    def _check_settings(self, samples: Samples) -> None:
        super()._check_settings(samples)
        check_count("n_init", self.n_init, most=MOST_RESTARTS)

    def _solve_block(self, block: KernelBlock, seed: int) -> Solved:
        labels, means, inertias = best_restart(block, self.n_clusters, seed, self.n_init)
        fitted = {"inertia_": inertias[first_least(inertias)], "restart_inertias_": inertias}
        return Solved(labels, 2 * shares_of(labels, self.n_clusters), -means, fitted)

"""Kernel k-means."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from daskcluster.compute.ties import first_least
from daskcluster.engine.tasks import run_restarts_of
from daskcluster.errors import MOST_RESTARTS, check_count
from daskcluster.io.paths import AnyPath
from daskcluster.io.samples import Samples
from daskcluster.methods.kernel.block import KernelBlock
from daskcluster.methods.kernel.method import KernelClusterer
from daskcluster.methods.kernel_kmeans.solver import shares_of, solve_restarts


@dataclass(eq=False, repr=False)
class KernelKMeans(KernelClusterer):
    """k-means in a kernel's feature space, by single-row moves, so the kernel may be indefinite.

    Parameters
    ----------
    n_clusters : int
    n_init : int
        Restarts, spread over the workers. The one of least inertia is kept.
    kernel, sigma, degree, coef0, noise, n_landmarks, nan, standardize, random_state, checkpoint
        See `KernelClusterer`.

    Attributes
    ----------
    labels_, cluster_sizes_, n_omitted_, seed_ : as for `KMeans`
    inertia_, restart_inertias_ : in the feature space, over the landmarks
    landmark_rows_, landmark_labels_ : which rows were solved, and their labels
    kernels_ : each kernel's settings, with the width that was used
    """

    n_clusters: int = 2
    _: KW_ONLY
    kernel: Any = "rbf"
    sigma: float | None = None
    degree: float = 3
    coef0: float | None = None
    noise: float = 0.0
    n_init: int = 10
    n_landmarks: int | None = None
    nan: str = "raise"
    standardize: bool | None = None
    random_state: Any = None
    checkpoint: AnyPath | None = None

    _stored_arrays: ClassVar = KernelClusterer._stored_arrays | {
        "restart_inertias_": ("restart_inertias", ("restart",))
    }
    _stored_values: ClassVar = (*KernelClusterer._stored_values, "inertia_")

    def _check_settings(self, samples: Samples) -> None:
        super()._check_settings(samples)
        check_count("n_init", self.n_init, most=MOST_RESTARTS)

    def _solve_block(self, block: KernelBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        results = run_restarts_of(
            "kernel-kmeans", solve_restarts, block, (self.n_clusters, self.seed_), self.n_init
        )
        self.restart_inertias_ = np.array([inertia for _, inertia, _ in results])
        labels, self.inertia_, means = results[first_least(self.restart_inertias_)]
        return labels, 2 * shares_of(labels, self.n_clusters), -means

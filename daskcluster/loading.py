"""Open a saved model or a run store."""

from os import PathLike
from typing import Any

from daskcluster.choice import CRITERIA, Choice
from daskcluster.io.run_store import read_evidence, read_run
from daskcluster.kernel_kmeans import KernelKMeans
from daskcluster.kmeans import KMeans
from daskcluster.max_margin import MaxMarginClustering
from daskcluster.spectral import SpectralClustering
from daskcluster.subspace import SubspaceClustering

_ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (
        KMeans,
        KernelKMeans,
        MaxMarginClustering,
        SpectralClustering,
        SubspaceClustering,
    )
}


def load(path: str | PathLike[str]) -> Any:
    """Return the fitted model in a store. From a run store it also has lazy `labels_`."""
    return read_run(path, _ESTIMATORS)


def load_choice(path: str | PathLike[str]) -> Choice | None:
    """Return what `select_k` stored, with only the chosen model; or None for another store."""
    evidence = read_evidence(path, list(CRITERIA))
    return None if evidence is None else Choice(models={evidence["best_k"]: load(path)}, **evidence)

"""Every method, by its estimator's name. Each is imported only when asked for."""

from importlib import import_module
from os import PathLike
from typing import Any

from daskcluster.errors import InputError

FOLDERS = {
    "AgglomerativeClustering": "agglomerative",
    "DBSCAN": "dbscan",
    "GaussianMixture": "mixture",
    "HDBSCAN": "hdbscan",
    "KMeans": "kmeans",
    "KernelKMeans": "kernel_kmeans",
    "MaxMarginClustering": "max_margin",
    "SpectralClustering": "spectral",
    "SubspaceClustering": "subspace",
}


def method_named(name: str) -> Any:
    if name not in FOLDERS:
        raise InputError(f"The store holds an unknown model, {name}. Upgrade daskcluster.")
    return getattr(import_module(f"daskcluster.methods.{FOLDERS[name]}.method"), f"{name}Method")


def estimator_named(name: str) -> Any:
    return getattr(import_module(f"daskcluster.methods.{FOLDERS[name]}.estimator"), name)


def load_result(path: str | PathLike[str]) -> Any:
    from daskcluster.base.storing import read_result

    return read_result(path, method_named)


def load(path: str | PathLike[str]) -> Any:
    """Return the fitted model in a store. From a run store it also has lazy `labels_`."""
    result = load_result(path)
    return estimator_named(result.method.name).from_result(result)

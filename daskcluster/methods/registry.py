"""Open a saved model or a run store."""

from importlib import import_module
from typing import Any

from daskcluster.errors import InputError
from daskcluster.io.paths import AnyPath

_FOLDERS = {
    "KMeans": "kmeans",
    "KernelKMeans": "kernel_kmeans",
    "MaxMarginClustering": "max_margin",
    "SpectralClustering": "spectral",
    "SubspaceClustering": "subspace",
}


def method_named(name: str, as_estimator: bool = False) -> Any:
    """Return a method's class: by itself, or with scikit-learn's conventions."""
    if name not in _FOLDERS:
        raise InputError(f"The store holds an unknown model, {name}. Upgrade daskcluster.")
    module = "scikit_learn" if as_estimator else f"{_FOLDERS[name]}.method"
    return getattr(import_module(f"daskcluster.methods.{module}"), name)


def load_method(path: AnyPath, as_estimator: bool = False) -> Any:
    from daskcluster.io.stores.run_store import read_run

    return read_run(path, lambda name: method_named(name, as_estimator))


def load(path: AnyPath) -> Any:
    """Return the fitted model in a store. From a run store it also has lazy `labels_`."""
    return load_method(path, as_estimator=True)

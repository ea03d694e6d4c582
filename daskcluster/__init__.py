"""Fast, exact clustering for data that outgrows one machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskcluster._version import __version__
from daskcluster.methods.registry import FOLDERS as _FOLDERS

if TYPE_CHECKING:
    from daskcluster import metrics, plots
    from daskcluster.errors import ClusterError, InputError, InputWarning
    from daskcluster.io.readers import open_samples
    from daskcluster.io.samples import Samples
    from daskcluster.io.stores.convert import convert
    from daskcluster.methods.agglomerative.estimator import AgglomerativeClustering
    from daskcluster.methods.dbscan.estimator import DBSCAN
    from daskcluster.methods.hdbscan.estimator import HDBSCAN
    from daskcluster.methods.kernel.matrices import kernel_matrix, write_kernel
    from daskcluster.methods.kernel_kmeans.estimator import KernelKMeans
    from daskcluster.methods.kmeans.estimator import KMeans
    from daskcluster.methods.kmeans.quantization import quantize
    from daskcluster.methods.max_margin.estimator import MaxMarginClustering
    from daskcluster.methods.mixture.estimator import GaussianMixture
    from daskcluster.methods.registry import load
    from daskcluster.methods.select_k.choice import Choice
    from daskcluster.methods.select_k.selection import select_k
    from daskcluster.methods.spectral.estimator import SpectralClustering
    from daskcluster.methods.subspace.estimator import SubspaceClustering
    from daskcluster.plots.report import write_report

# Each name is imported when first used, so that `--help` does not wait for numba.
_HOMES = {
    "Choice": "methods.select_k.choice",
    "ClusterError": "errors",
    "InputError": "errors",
    "InputWarning": "errors",
    "Samples": "io.samples",
    "convert": "io.stores.convert",
    "kernel_matrix": "methods.kernel.matrices",
    "load": "methods.registry",
    "open_samples": "io.readers",
    "quantize": "methods.kmeans.quantization",
    "select_k": "methods.select_k.selection",
    "write_kernel": "methods.kernel.matrices",
    "write_report": "plots.report",
} | {name: f"methods.{folder}.estimator" for name, folder in _FOLDERS.items()}
__all__ = sorted(["__version__", "metrics", "plots", *_HOMES])


def __getattr__(name: str) -> Any:
    if name in ("metrics", "plots"):
        return import_module(f"daskcluster.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'daskcluster' has no attribute {name!r}")
    return getattr(import_module(f"daskcluster.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

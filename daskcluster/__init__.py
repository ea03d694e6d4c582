"""Fast, exact clustering for data that outgrows one machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskcluster._version import __version__

if TYPE_CHECKING:
    from daskcluster import metrics, plots
    from daskcluster.choice import Choice
    from daskcluster.errors import ClusterError, InputError, InputWarning
    from daskcluster.io.convert import convert
    from daskcluster.io.readers import open_samples
    from daskcluster.io.samples import Samples
    from daskcluster.kernel_matrices import kernel_matrix, write_kernel
    from daskcluster.loading import load
    from daskcluster.quantization import quantize
    from daskcluster.report import write_report
    from daskcluster.scikit_learn import (
        KernelKMeans,
        KMeans,
        MaxMarginClustering,
        SpectralClustering,
        SubspaceClustering,
    )
    from daskcluster.selection import select_k

# Each name is imported when first used, so that `--help` does not wait for numba.
_HOMES = {
    "Choice": "choice",
    "ClusterError": "errors",
    "InputError": "errors",
    "InputWarning": "errors",
    "KMeans": "scikit_learn",
    "KernelKMeans": "scikit_learn",
    "MaxMarginClustering": "scikit_learn",
    "Samples": "io.samples",
    "SpectralClustering": "scikit_learn",
    "SubspaceClustering": "scikit_learn",
    "convert": "io.convert",
    "kernel_matrix": "kernel_matrices",
    "load": "loading",
    "open_samples": "io.readers",
    "quantize": "quantization",
    "select_k": "selection",
    "write_kernel": "kernel_matrices",
    "write_report": "report",
}
__all__ = [
    "Choice",
    "ClusterError",
    "InputError",
    "InputWarning",
    "KMeans",
    "KernelKMeans",
    "MaxMarginClustering",
    "Samples",
    "SpectralClustering",
    "SubspaceClustering",
    "__version__",
    "convert",
    "kernel_matrix",
    "load",
    "metrics",
    "open_samples",
    "plots",
    "quantize",
    "select_k",
    "write_kernel",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name in ("metrics", "plots"):
        return import_module(f"daskcluster.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'daskcluster' has no attribute {name!r}")
    return getattr(import_module(f"daskcluster.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

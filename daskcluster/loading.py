"""Open a saved model or a run store."""

from os import PathLike
from typing import Any

from daskcluster.io.run_store import read_run
from daskcluster.kmeans import KMeans

_ESTIMATORS = {estimator.__name__: estimator for estimator in (KMeans,)}


def load(path: str | PathLike[str]) -> Any:
    """Return the fitted model in a store. From a run store it also has lazy `labels_`."""
    return read_run(path, _ESTIMATORS)

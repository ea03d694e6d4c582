"""Starting centres that the user gives: as an array, as a table, or as an earlier run."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from daskcluster.errors import InputError
from daskcluster.io.options import listed
from daskcluster.io.paths import is_url, public
from daskcluster.io.samples import Samples
from daskcluster.methods.kmeans import INITS
from daskcluster.methods.registry import load_result


def load_start(init: Any) -> Any:
    """Return the `Result` at a path."""
    if not (
        isinstance(init, str | PathLike) and (is_url(init) or Path(init).expanduser().exists())
    ):
        raise InputError(
            f"init is {init!r}; choose from {listed(INITS)}, or give centres or the path of a run."
        )
    result = load_result(init)
    if result.centers is None:
        raise InputError(f"{public(init)} holds no centres to start from. Give a k-means run.")
    return result


def _centers_of_run(init: Any, samples: Samples) -> np.ndarray:
    from daskcluster.io.matching import match_features

    run = load_start(init)
    names = samples.features.names
    if not (names and run.features.names):
        centers = Samples(run.centers, samples.rows, run.features)
        try:
            return match_features(centers, samples.features, "this fit").data
        except InputError as error:
            raise InputError(f"{public(init)} has other features than the input. {error}") from None
    columns = dict(zip(run.features.names, run.centers.T, strict=True))
    # None of the earlier rows was in a category that is new.
    columns = (
        dict.fromkeys(np.array(names)[samples.indicators], np.zeros(len(run.centers))) | columns
    )
    if lacking := [name for name in names if name not in columns]:
        raise InputError(
            f"{public(init)} was fitted without {listed(lacking)}. Choose its columns, or fit "
            "afresh."
        )
    return np.column_stack([columns[name] for name in names])


def given_centers(init: Any, n_clusters: int, samples: Samples) -> np.ndarray:
    """Return (n_clusters, n_features) float64, with the features in the input's order."""
    names = samples.features.names
    if np.ndim(init) == 0:
        init = _centers_of_run(init, samples)
    elif names and sorted(map(str, getattr(init, "columns", ()))) == sorted(names):
        init = init.rename(columns=str)[names]
    centers = np.array(init, np.float64, order="C")
    if centers.shape != (n_clusters, samples.shape[1]):
        raise InputError(
            f"init has shape {centers.shape}; give one starting centre for each cluster, "
            f"shape ({n_clusters}, {samples.shape[1]})."
        )
    check_finite(centers[:, ~np.isnan(centers).all(axis=0)])  # the fit may drop the others
    return centers


def check_finite(centers: np.ndarray) -> None:
    if not np.isfinite(centers).all():
        raise InputError("init holds NaN or infinity; give finite starting centres.")

"""The one fit: open, check, checkpoint, preprocess, solve and label."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskcluster.base.method import Method, Solution
from daskcluster.base.preparing import Prepared, prepare
from daskcluster.base.result import Result
from daskcluster.compute.ties import largest_first
from daskcluster.engine.chunks import reduce_arrays
from daskcluster.engine.progress import logger
from daskcluster.engine.scheduler import kept_in_memory, runs_on_threads
from daskcluster.io.axes import is_lazy
from daskcluster.io.labels import Labels
from daskcluster.io.samples import Samples
from daskcluster.io.stores.checkpoint import Checkpoint, checkpointed


def fit(method: Method, X: Any, weights: Any = None, job_name: str | None = None) -> Result:
    samples = method.open(X, weights)
    needs = method.needs(samples)
    with checkpointed_fit(job_name or method.name, method.settings(), samples, method) as job:
        prepared = prepare(samples, method, needs, job)
        return labelled(method, prepared, method.solve(prepared))


def checkpointed_fit(
    job_name: str, settings: dict[str, Any], samples: Samples, method: Method
) -> AbstractContextManager[Checkpoint | None]:
    facts: dict[str, Any] = {"method": job_name, "shape": samples.shape}
    unset = {k for k in method.newer_names if settings.get(k) in (None, "auto")}
    facts |= {name: value for name, value in settings.items() if name not in unset}
    if samples.feature_weights is not None:
        facts["feature_weights"] = samples.feature_weights
    facts["standardize"] = bool(method.standardize)  # None does the work of False
    return checkpointed(method.checkpoint, "fit", facts, samples)


def _count_labels(n_clusters: int, labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels + 1, minlength=n_clusters + 1)[1:]


def renumber(labels: Any, order: np.ndarray) -> Any:
    """Give cluster `order[i]` the label i, in a NumPy or Dask array; -1 stays."""
    look_up = np.append(np.argsort(order), -1).astype(np.int32).take
    return labels.map_blocks(look_up, meta=labels._meta) if is_lazy(labels) else look_up(labels)


def labelled(method: Method, prepared: Prepared, solution: Solution) -> Result:
    """Complete a solution with a label for every row, and the clusters' sizes."""
    samples = prepared.samples
    result = Result.unlabelled(method, prepared, solution.fitted)
    is_counted = "cluster_sizes_" in solution.fitted
    if (values := solution.labels) is None:
        values = result.label(samples).values
        if not is_counted and is_lazy(values) and prepared.checkpoint is not None:
            values = prepared.checkpoint.kept_array("label-rows", values)
    elif not samples.in_memory and not is_lazy(values):
        import dask.array as da

        values = da.from_array(values)
    if not is_counted:
        logger.info("labelling every row")
        held = kept_in_memory("label-rows", values)
        # What workers hold is lost when their client closes, and the labels must outlast that.
        values = held if runs_on_threads() else values
        count = partial(_count_labels, solution.n_clusters)
        sizes = reduce_arrays("count-labels", count, [held], np.add)
        fitted = result.fitted | {"cluster_sizes_": sizes}
        if prepared.numbers_by_size and (np.diff(sizes) > 0).any():
            order = largest_first(sizes)
            fitted |= method.renumbered(fitted, order) | {"cluster_sizes_": sizes[order]}
            values, held = (renumber(labels, order) for labels in (values, held))
        result = replace(result, fitted=fitted, held_labels=held)
    n_unlabelled = prepared.summary.n_rows - int(result.sizes.sum())
    if method.finds_noise:
        result.fitted["n_noise_"] = n_unlabelled
    else:
        result.fitted["n_omitted_"] += n_unlabelled
    by_labeller = solution.labels is None or solution.follows_labeller
    return replace(result, labels=Labels(values, samples.rows), by_labeller=by_labeller)

"""A result to and from a run store, and labels to a store or a table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from daskcluster.base.preparing import quick_fingerprint
from daskcluster.base.preprocessing import STEPS, StoredArrays
from daskcluster.base.result import Result
from daskcluster.errors import InputError
from daskcluster.io.axes import is_lazy
from daskcluster.io.labels import Labels
from daskcluster.io.origin import check_apart, paths_read
from daskcluster.io.paths import AnyPath, table_format
from daskcluster.io.samples import Samples
from daskcluster.io.stores.checkpoint import checkpointed, digest
from daskcluster.io.stores.publishing import check_output
from daskcluster.io.stores.run_store import Contents, opened_run, write_run

_SETTING = "setting_"


def _stored_arrays(method: Any) -> StoredArrays:
    shared: StoredArrays = {"cluster_sizes_": ("cluster_sizes", ("cluster",))}
    for _, arrays in STEPS.values():
        shared |= arrays
    return shared | method.stored_arrays


def _stored_values(method: Any) -> list[str]:
    noise = ["n_noise_"] * method.finds_noise
    return ["n_omitted_", "seed_", "fingerprint_", *noise, *method.stored_values]


def plain_values(result: Result) -> dict[str, Any]:
    """Return what a store's attributes, or a command's JSON, say of the fit."""
    names = [*_stored_values(result.method), "preprocessing_"]
    return {name.rstrip("_"): result.fitted[name] for name in names}


def _contents(result: Result) -> Contents:
    method = result.method
    settings = result.method.settings()
    arrays = {
        name: (dims, result.fitted[attribute])
        for attribute, (name, dims) in _stored_arrays(method).items()
        if attribute in result.fitted
    }
    for name, dims in method.array_settings.items():
        if np.ndim(settings[name]):
            arrays[_SETTING + name] = dims, np.asarray(settings.pop(name), np.float64)
    if not isinstance(settings["random_state"], int | None):  # a generator cannot be stored
        settings["random_state"] = result.fitted["seed_"]
    attrs = {"estimator": method.name, "settings": settings, "reading": result.reading}
    return Contents(arrays, plain_values(result) | attrs)


def read_result(path: AnyPath, method_named: Callable[[str], Any]) -> Result:
    with opened_run(path) as run:
        kind = method_named(run.attrs["estimator"])
        given = {n: run.read(_SETTING + n) for n in kind.array_settings if _SETTING + n in run}
        fitted = {a: run.read(name) for a, (name, _) in _stored_arrays(kind).items() if name in run}
        fitted |= {
            attribute: run.attrs[attribute.rstrip("_")] for attribute in _stored_values(kind)
        }
        # Stores of 0.2 list no steps.
        steps = run.attrs.get("preprocessing", ["standardize"] * ("scale_" in fitted))
        if unknown := set(steps) - set(STEPS):
            raise InputError(f"The store has an unknown step, {min(unknown)}. Upgrade daskcluster.")
        result = Result(
            kind(**run.attrs["settings"], **given),
            fitted | {"preprocessing_": steps},
            run.features,
            run.attrs["reading"],
            inputs=paths_read(path),
            labels=run.labels(),
        )
        # These fail now, rather than later, if a part is lacking.
        result.facts(), result.method.labeller(result.fitted)
    return result


def save(result: Result, path: AnyPath, overwrite: bool) -> None:
    check_apart(path, *result.inputs)
    write_run(path, [_contents(result)], result.features, None, overwrite)


def write_fitted(
    result: Result, samples: Samples | None, path: AnyPath, overwrite: bool, *more: Contents
) -> None:
    """Write the fitted rows' labels: as a store, or as a table if their `samples` are given."""
    check_apart(path, *result.inputs)
    labels = result.labels
    assert labels is not None
    if result.held_labels is not None:
        labels = Labels(result.held_labels, labels.rows)
    _write(result, samples and (result.lazy_rows or samples), labels, path, overwrite, *more)


def write_new(
    result: Result, samples: Samples, path: AnyPath, overwrite: bool, checkpoint: AnyPath | None
) -> None:
    """Label rows into a store or a table."""
    check_apart(path, samples, *result.inputs)
    names = [*_stored_arrays(result.method), *_stored_values(result.method)]
    model = checkpoint and digest(*map(result.fitted.get, names))
    facts = {"shape": samples.shape, "nan": result.method.nan, "model": model}
    with checkpointed(checkpoint, "label", facts, samples, path) as job:
        if job is not None:
            job.begin(data=quick_fingerprint(samples))
        _write(replace(result, checkpoint=job), samples, None, path, overwrite)


def _write(
    result: Result, samples: Any, labels: Any, path: AnyPath, overwrite: bool, *more: Contents
) -> None:
    rows = labels.rows if samples is None else samples.rows
    rows.check_identified()
    if (job := result.checkpoint) is not None:
        job.note_names(rows, result.features)
        if job.has_delivered(path):
            return
    if samples is None or not table_format(path):
        contents = [_contents(result), *more]
        return write_run(
            path, contents, result.features, labels or result.label(samples), overwrite, job
        )
    from daskcluster.io.stores.label_tables import check_holds_no_data, write_label_table

    check_output(path, overwrite, "file")
    check_holds_no_data(path, samples)
    if columns := result.method.table_columns(result.fitted):
        function, names = columns
        values = result.map(samples, "label-rows", function, np.float64, len(names))
    else:
        values = (labels or result.label(samples)).values[:, None]
        names = ["label"]
    if job is not None and is_lazy(values):  # a table itself cannot be carried on with
        values = job.kept_array("table-rows", values)
    write_label_table(path, rows, values, names, overwrite, job)

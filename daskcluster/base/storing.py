"""A result to and from a run store, and labels to a store or a table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskcluster.base.checking import quick_fingerprint
from daskcluster.base.method import Columns
from daskcluster.base.preprocessing import STEPS, StoredArrays
from daskcluster.base.result import Result
from daskcluster.errors import InputError
from daskcluster.io.axes import Axes, is_lazy
from daskcluster.io.labels import typed_column
from daskcluster.io.origin import check_apart, paths_read
from daskcluster.io.paths import AnyPath, map_format, table_format
from daskcluster.io.samples import Samples
from daskcluster.io.stores.checkpoint import checkpointed, digest
from daskcluster.io.stores.publishing import check_output
from daskcluster.io.stores.run_store import Contents, opened_run, write_run

_SETTING = "setting_"


def _stored_arrays(method: Any, steps: list[str]) -> StoredArrays:
    shared: StoredArrays = {"cluster_sizes_": ("cluster_sizes", ("cluster",))}
    for step in ("standardize", *steps):  # checkpoints' digests count on the first, used or not
        shared |= STEPS[step][1]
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
    fitted = result.fitted
    settings = method.settings()
    stored = _stored_arrays(method, fitted["preprocessing_"]).items()
    arrays = {
        name: (dims, fitted[attribute]) for attribute, (name, dims) in stored if attribute in fitted
    }
    for name, dims in method.array_settings.items():
        if np.ndim(settings[name]):
            arrays[_SETTING + name] = dims, np.asarray(settings.pop(name), np.float64)
    # An array whose shape follows the settings takes as many of its dimensions as it has.
    arrays = {name: (dims[: np.ndim(values)], values) for name, (dims, values) in arrays.items()}
    if not isinstance(settings["random_state"], int | None):  # a generator cannot be stored
        settings["random_state"] = fitted["seed_"]
    attrs = {"estimator": method.name, "settings": settings, "reading": result.reading}
    return Contents(arrays, plain_values(result) | attrs | {"input": result.input_notes})


def read_result(path: AnyPath, method_named: Callable[[str], Any]) -> Result:
    with opened_run(path) as run:
        kind = method_named(run.attrs["estimator"])
        given = {n: run.read(_SETTING + n) for n in kind.array_settings if _SETTING + n in run}
        # Stores of 0.2 list no steps.
        steps = run.attrs.get("preprocessing", ["standardize"] * ("feature_scale" in run))
        if unknown := set(steps) - set(STEPS):
            raise InputError(f"The store has an unknown step, {min(unknown)}. Upgrade daskcluster.")
        arrays = _stored_arrays(kind, steps).items()
        fitted = {attribute: run.read(name) for attribute, (name, _) in arrays if name in run}
        fitted |= {name: run.attrs[name.rstrip("_")] for name in _stored_values(kind)}
        result = Result(
            kind(**run.attrs["settings"], **given),
            fitted | {"preprocessing_": steps},
            run.features,
            run.attrs["reading"],
            inputs=paths_read(path),
            labels=run.labels(),
            input_notes=run.attrs.get("input", {}),
        )
        # These fail now, rather than later, if a part is lacking.
        result.facts()
        result.method.labeller(result.fitted)
    return result


def save(result: Result, path: AnyPath, overwrite: bool) -> None:
    check_apart(path, *result.inputs)
    job = result.checkpoint
    if job is None or not job.has_delivered(path):
        write_run(path, [_contents(result)], result.features, None, {}, overwrite, job)


def write_fitted(
    result: Result, samples: Samples | None, path: AnyPath, overwrite: bool, *more: Contents
) -> None:
    """Write the fitted rows' labels: as a store; or as a table or a map, given their `samples`."""
    check_apart(path, *result.inputs)
    assert result.labels is not None
    values, rows = result.labels
    values = values if result.held_labels is None else result.held_labels
    if _is_delivered(result, rows, path):
        return
    if samples is not None and map_format(path):
        return _write_map(result, rows, values, path, overwrite)
    if samples is None or not table_format(path):
        contents = [_contents(result), *more]
        return write_run(
            path, contents, result.features, rows, {"labels": values}, overwrite, result.checkpoint
        )
    samples = result.lazy_rows or samples
    columns = result.method.table_columns(result.fitted) if result.by_labeller else None
    table = partial(result.table, samples, columns) if columns else lambda: values[:, None]
    _write_table(result, samples, columns, table, path, overwrite)


def check_holds_columns(path: AnyPath, wanted: str) -> None:
    if map_format(path):
        raise InputError(f"A map holds only labels. For {wanted}, write a store or a table.")


def write_new(
    result: Result,
    samples: Samples,
    path: AnyPath,
    overwrite: bool,
    checkpoint: AnyPath | None,
    columns: Columns | None = None,
    known: Any = None,
) -> None:
    """Label rows into a store, a table or a map.

    columns : to write, in place of the usual ones
    known : the rows' `Result.table` of those, if it is at hand
    """
    check_apart(path, samples, *result.inputs)
    if columns:
        check_holds_columns(path, "more columns")
    method = result.method
    stored = *_stored_arrays(method, result.fitted["preprocessing_"]), *_stored_values(method)
    names = [name for name in stored if name not in method.newer_names]
    model = checkpoint and digest(*map(result.fitted.get, names))
    facts: dict[str, Any] = {"shape": samples.shape, "nan": method.nan, "model": model}
    facts |= {"columns": len(columns.names)} if columns else {}
    shown = columns or method.table_columns(result.fitted)

    def table() -> Any:
        return result.table(samples, shown) if known is None else known

    def labels() -> Any:
        return result.label(samples).values if known is None else known[:, 0].astype(np.int32)

    with checkpointed(checkpoint, "label", facts, samples, path) as job:
        if job is not None:
            job.begin(data=quick_fingerprint(samples))
        result = replace(result, checkpoint=job)
        if _is_delivered(result, samples.rows, path):
            return
        if table_format(path):
            return _write_table(result, samples, shown, table, path, overwrite)
        if map_format(path):
            return _write_map(result, samples.rows, labels(), path, overwrite)
        if columns:
            values = table()
            arrays = {
                "labels" if i == 0 else name: typed_column(name, values[:, i])
                for i, name in enumerate(columns.names)
            }
        else:
            arrays = {"labels": labels()}
        write_run(path, [_contents(result)], result.features, samples.rows, arrays, overwrite, job)


def _is_delivered(result: Result, rows: Axes, path: AnyPath) -> bool:
    rows.check_identified()
    if result.checkpoint is None:
        return False
    result.checkpoint.note_names(rows, result.features)
    return result.checkpoint.has_delivered(path)


def _kept(result: Result, name: str, values: Any) -> Any:
    """A single file cannot be carried on with, so a checkpoint keeps its values."""
    job = result.checkpoint
    return job.kept_array(name, values) if job is not None and is_lazy(values) else values


def _write_table(
    result: Result,
    samples: Samples,
    columns: Columns | None,
    table: Callable[[], Any],
    path: AnyPath,
    overwrite: bool,
) -> None:
    from daskcluster.io.stores.label_tables import check_holds_no_data, write_label_table

    check_output(path, overwrite, "file")
    check_holds_no_data(path, samples)
    names = columns.names if columns else ["label"]
    values = _kept(result, "table-rows", table())
    write_label_table(path, samples.rows, values, names, overwrite, result.checkpoint)


def _write_map(result: Result, rows: Axes, labels: Any, path: AnyPath, overwrite: bool) -> None:
    from daskcluster.io.stores.maps import check_map, write_map

    check_map(path, rows)
    check_output(path, overwrite, "file")
    labels = _kept(result, "map-cells", labels)
    write_map(path, rows, labels, len(result.sizes), overwrite, result.checkpoint)

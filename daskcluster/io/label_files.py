"""Read labels from a run store, a table, an AnnData or a file of arrays."""

from os import PathLike
from typing import Any

import numpy as np

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.format_table import format_name, format_of
from daskcluster.io.ids import plain_name
from daskcluster.io.labels import Labels, as_labels
from daskcluster.io.options import ReadOptions, listed
from daskcluster.io.paths import AnyPath, existing, public
from daskcluster.io.remote import open_file

_USUAL_NAMES = ("labels", "label")


def _choose(names: list[str], name: str | None, path: AnyPath) -> str:
    from daskcluster.io.formats.columns import find_name

    if name is not None:
        return find_name(name, names, "column or variable")
    usual = [name for name in names if name.lower() in _USUAL_NAMES] or names
    if len(usual) != 1:
        raise InputError(f"{public(path)} holds {listed(names)}. Name the one with the labels.")
    return usual[0]


def _read_column(path: AnyPath, name: str | None, beside: Axes | None, reading: Any) -> Labels:
    from daskcluster.io.formats.columns import find_ids

    table = format_of(path).open(path, ReadOptions(**reading))
    name = _choose(table.head.column_names, name, path)
    others = [other for other in table.head.column_names if other != name]
    wanted = {plain_name(other) for other in (beside.coords if beside else ())}
    ids = [other for other in others if plain_name(other) in wanted]
    if not ids and (found := find_ids(table.head, table.options, table.index, others)[0]):
        ids = [found] if found != name else []
    values = table.column(name)
    return Labels(values, Axes.of_table(len(values), {other: table.column(other) for other in ids}))


def _read_annotation(group: Any, path: AnyPath, name: str | None) -> Labels:
    from daskcluster.io.formats.annotated import cells_of, read_obs

    obs = read_obs(group)
    return Labels(np.asarray(obs[_choose(list(obs.columns), name, path)]), cells_of(obs))


def read_labels(
    path: AnyPath, name: str | None = None, beside: Axes | None = None, **reading: Any
) -> Labels:
    """Read a run store's labels, or a column or array of a file. Text is fine.

    beside : the rows that they will be compared with, whose ids a table may hold too
    """
    kind = format_name(path)
    if kind == "zarr":
        from daskcluster.io.formats.annotated import is_anndata
        from daskcluster.io.formats.checked_store import open_node
        from daskcluster.io.formats.zarr_reading import read_label_array

        node = open_node(path)
        if is_anndata(node):
            return _read_annotation(node, path, name)
        names = sorted(node.array_keys()) if hasattr(node, "array_keys") else ["labels"]
        return as_labels(read_label_array(node, _choose(names, name, path)))
    if kind == "anndata":
        from daskcluster.io.formats.annotated import open_h5ad

        with open_h5ad(existing(path)) as group:
            return _read_annotation(group, path, name)
    if format_of(path).is_table:
        return _read_column(path, name, beside, reading)
    if kind not in ("npy", "npz", "mat"):
        raise InputError(
            f"{public(path)} cannot hold labels. Give Zarr, a table, an AnnData or a NumPy file."
        )
    import scipy.io

    with open_file(existing(path), None) as file:
        arrays = scipy.io.loadmat(file) if kind == "mat" else np.load(file)
        if kind == "npy":
            return as_labels(arrays)
        names = [key for key in arrays if not key.startswith("__")]
        return as_labels(arrays[_choose(names, name, path)])


def open_labels(labels: Any, beside: Axes | None = None) -> Labels:
    is_path = isinstance(labels, str | PathLike)
    return read_labels(labels, beside=beside) if is_path else as_labels(labels)

"""Labels in any form, as one flat NumPy or Dask array with the rows that they belong to."""

from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes, is_lazy
from daskcluster.io.ids import on_grid_of, places_by_id, plain_name
from daskcluster.io.options import ReadOptions, listed
from daskcluster.io.paths import AnyPath, existing, public
from daskcluster.io.readers import kind_of, open_table
from daskcluster.io.remote import open_file

_USUAL_NAMES = ("labels", "label")


def _choose(names: list[str], name: str | None, path: AnyPath) -> str:
    from daskcluster.io.columns import find_name

    if name is not None:
        return find_name(name, names, "column or variable")
    usual = [name for name in names if name.lower() in _USUAL_NAMES] or names
    if len(usual) != 1:
        raise InputError(f"{public(path)} holds {listed(names)}. Name the one with the labels.")
    return usual[0]


class Labels(NamedTuple):
    values: Any
    rows: Axes

    def in_order_of(self, rows: Axes, what: str = "labels") -> Any:
        """Return a value for each of these rows: by id or coordinates if both sides have them."""
        if len(rows.dims) > 1 and set(rows.dims) == set(self.rows.dims):
            values = on_grid_of(self.values, self.rows, rows)
        elif (places := places_by_id(self.rows, rows)) is not None:
            return self.values if isinstance(places, slice) else np.asarray(self.values)[places]
        else:
            values = self.values
            for side in (self.rows, rows):
                side.check_order(what, "Give both the same ids, or call persist() first.")
        if len(values) != (n_rows := np.prod(rows.shape)):
            raise InputError(
                f"There are {len(values):,} {what} for {n_rows:,} rows; give one for each."
            )
        return values


def _read_column(path: AnyPath, name: str | None, beside: Axes | None, reading: Any) -> Labels:
    from daskcluster.io.columns import find_ids

    table = open_table(path, ReadOptions(**reading))
    name = _choose(table.head.column_names, name, path)
    others = [other for other in table.head.column_names if other != name]
    wanted = {plain_name(other) for other in (beside.coords if beside else ())}
    ids = [other for other in others if plain_name(other) in wanted]
    if not ids and (found := find_ids(table.head, table.options, table.index, others)[0]):
        ids = [found] if found != name else []
    values = table.column(name)
    return Labels(values, Axes.of_table(len(values), {other: table.column(other) for other in ids}))


def read_labels(
    path: AnyPath, name: str | None = None, beside: Axes | None = None, **reading: Any
) -> Labels:
    """Read a run store's labels, or a column or array of a file. Text is fine.

    beside : the rows that they will be compared with, whose ids a table may hold too
    """
    kind = kind_of(path)
    if kind == "zarr":
        from daskcluster.io.checked_store import open_node
        from daskcluster.io.zarr_reading import read_label_array

        node = open_node(path)
        names = sorted(node.array_keys()) if hasattr(node, "array_keys") else ["labels"]
        return as_labels(read_label_array(node, _choose(names, name, path)))
    if kind in ("csv", "parquet"):
        return _read_column(path, name, beside, reading)
    if kind not in ("npy", "npz", "mat"):
        raise InputError(f"{public(path)} cannot hold labels. Give Zarr, a table, or a NumPy file.")
    import scipy.io

    with open_file(existing(path), None) as file:
        arrays = scipy.io.loadmat(file) if kind == "mat" else np.load(file)
        if kind == "npy":
            return as_labels(arrays)
        names = [key for key in arrays if not key.startswith("__")]
        return as_labels(arrays[_choose(names, name, path)])


def _flat(values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data.astype(object)).reshape(-1)
    if not is_lazy(values):
        return np.asarray(values).reshape(-1)
    return (values.copy().compute_chunk_sizes() if np.isnan(values.size) else values).reshape(-1)


def _of_dask_series(series: Any) -> Labels:
    from daskcluster.io.dask_tables import flat_series, is_shuffled

    if is_shuffled(series):  # only one computation keeps its labels and its index together
        values, rows = as_labels(series.compute())
        return Labels(values, replace(rows, has_order=False))
    values, ids = flat_series(series)
    return Labels(values, Axes.of_table(len(values), ids))


def as_labels(labels: Any, beside: Axes | None = None) -> Labels:
    if isinstance(labels, Labels):
        return labels
    if isinstance(labels, str | PathLike):
        return read_labels(labels, beside=beside)
    if hasattr(labels, "to_dask_array"):
        return _of_dask_series(labels)
    if hasattr(labels, "dims"):
        return Labels(_flat(labels.data), Axes.of(labels, labels.dims))
    values = _flat(labels)
    index = labels.index if isinstance(labels, pd.Series) else None
    return Labels(values, Axes.of_table(len(values), {}, index))

"""Labels in any form, as one flat NumPy or Dask array."""

from os import PathLike
from typing import Any

import numpy as np

from daskcluster.errors import InputError
from daskcluster.io.axes import is_lazy
from daskcluster.io.options import ReadOptions, listed
from daskcluster.io.paths import AnyPath, existing, public
from daskcluster.io.readers import kind_of, open_table

_USUAL_NAMES = ("labels", "label")


def _choose(names: list[str], name: str | None, path: AnyPath) -> str:
    from daskcluster.io.columns import find_name

    if name is not None:
        return find_name(name, names, "column or variable")
    usual = [name for name in names if name.lower() in _USUAL_NAMES] or names
    if len(usual) != 1:
        raise InputError(f"{public(path)} holds {listed(names)}. Name the one with the labels.")
    return usual[0]


def read_labels(path: AnyPath, name: str | None = None, **reading: Any) -> Any:
    """Read a run store's labels, or a column or array of a file. Text is fine."""
    kind = kind_of(path)
    if kind == "zarr":
        from daskcluster.io.checked_store import open_node
        from daskcluster.io.zarr_reading import read_label_array

        node = open_node(path)
        arrays = dict(node.arrays()) if hasattr(node, "arrays") else {"labels": node}
        return read_label_array(arrays[_choose(sorted(arrays), name, path)])
    if kind in ("csv", "parquet"):
        table = open_table(path, ReadOptions(**reading), lambda names: _choose(names, name, path))
        return np.concatenate([batch.ids for batch in table.batches()])
    if kind == "npy":
        return np.load(existing(path))
    if kind not in ("npz", "mat"):
        raise InputError(f"{public(path)} cannot hold labels. Give Zarr, a table, or a NumPy file.")
    import scipy.io

    arrays = np.load(existing(path)) if kind == "npz" else scipy.io.loadmat(existing(path))
    return arrays[_choose([key for key in arrays if not key.startswith("__")], name, path)]


def as_labels(labels: Any) -> Any:
    if isinstance(labels, str | PathLike):
        labels = read_labels(labels)
    if hasattr(labels, "to_dask_array"):
        labels = labels.astype(object if hasattr(labels, "cat") else labels.dtype).to_dask_array(
            lengths=True
        )
    labels = labels.data if hasattr(labels, "dims") else labels
    if not is_lazy(labels):
        if isinstance(labels, np.ma.MaskedArray):
            labels = np.ma.filled(labels.astype(object), -1)
        return np.asarray(labels).reshape(-1)
    return (labels.copy().compute_chunk_sizes() if np.isnan(labels.size) else labels).reshape(-1)


def in_order_of(labels: Any, others: Any) -> Any:
    """Line up a Series or a DataArray with another by its labels, rather than by position."""
    if hasattr(labels, "dims") and set(labels.dims) == set(getattr(others, "dims", ())):
        labels = labels.transpose(*others.dims)
        moved = {
            d: others.indexes[d]
            for d in labels.indexes
            if d in others.indexes and not labels.indexes[d].equals(others.indexes[d])
        }
        try:
            return labels.sel(moved)
        except KeyError:
            raise InputError("The labels are not on the same grid. Reindex them first.") from None
    if all(hasattr(side, "iloc") and not hasattr(side, "dask") for side in (labels, others)):
        index = labels.index
        if (
            index.is_unique
            and not index.equals(others.index)
            and others.index.isin(index).all()
            and len(index) == len(others)
        ):
            return labels.reindex(others.index)
    return labels


def check_length(labels: Any, n_rows: int, of_what: str) -> None:
    if len(labels) != n_rows:
        raise InputError(
            f"There are {len(labels):,} labels for {n_rows:,} {of_what}; give one for each."
        )

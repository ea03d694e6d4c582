"""pandas and Dask tables as `Samples`, and any table that comes in parts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes, Coordinates
from daskcluster.io.columns import HEAD_ROWS, Batch, Plan, plan_columns
from daskcluster.io.options import TABLE_OPTIONS, ReadOptions
from daskcluster.io.samples import Samples, as_matrix


def _arrow_column(series: pd.Series) -> pa.Array:
    if isinstance(series.dtype, pd.SparseDtype):
        raise InputError(f"Column {series.name!r} is sparse, and sparse input is not supported.")
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        values = series.to_numpy()
        return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException:  # mixed types: as text, the odd cell gets named
        return pa.array(series.astype("string"))


def _as_arrow(frame: pd.DataFrame, wanted: Sequence[str] | None = None) -> pa.Table:
    columns = [
        (str(name), series) for name, series in frame.items() if not wanted or str(name) in wanted
    ]
    return pa.table([_arrow_column(series) for _, series in columns], [name for name, _ in columns])


def _read_frame(frame: pd.DataFrame, plan: Plan) -> Batch:
    return plan.read(
        _as_arrow(frame, plan.columns), lambda row: f"Row {frame.index[[row]].tolist()[0]!r}"
    )


def _plan(head: pd.DataFrame, options: ReadOptions) -> Plan:
    options.allow("a table in memory", *TABLE_OPTIONS)
    as_matrix(np.empty(head.shape))
    return plan_columns(_as_arrow(head), options)


def _features(plan: Plan, columns: pd.Index) -> Axes:
    """Column numbers are not names, and so need not match in new data."""
    named = any(isinstance(name, str) for name in columns) or plan.options.columns
    return plan.features if named else Axes(("feature",), (plan.n_features,))


def _index_coordinates(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index))):
        return {}
    names = [
        name or ("index" if index.nlevels == 1 else f"level_{i}")
        for i, name in enumerate(index.names)
    ]
    return {str(name): index.get_level_values(i).to_numpy() for i, name in enumerate(names)}


def table_rows(n_rows: int, ids: dict[str, Any], index: Any = None) -> Axes:
    coords: Coordinates = {name: (("sample",), values, {}) for name, values in ids.items()}
    return Axes(("sample",), (n_rows,), coords, index=index)


def read_pandas(frame: pd.DataFrame | pd.Series, options: ReadOptions) -> Samples:
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    plan = _plan(frame.iloc[:HEAD_ROWS], options)
    data, weights, ids = _read_frame(frame, plan)
    coords = {str(plan.ids): ids} if plan.ids else _index_coordinates(frame.index)
    rows = table_rows(len(frame), coords, frame.index)
    return Samples(data, rows, _features(plan, frame.columns), weights)


def read_records(records: Any, options: ReadOptions) -> Samples:
    """Read a NumPy structured array, or an Arrow or Polars table; none of them has an index."""
    frame = pd.DataFrame(records) if isinstance(records, np.ndarray) else records.to_pandas()
    samples = read_pandas(frame, options)
    return replace(samples, rows=replace(samples.rows, index=None))


def _indexed(labels: np.ndarray, ids: np.ndarray, name: str) -> pd.Series:
    return pd.Series(labels, pd.Index(ids, name=name), name="labels")


def _on_ids(ids: Any, name: str, labels: Any) -> Any:
    import dask.dataframe as dd

    pairs = zip(labels.rechunk(ids.chunks).to_delayed(), ids.to_delayed(), strict=True)
    meta = _indexed(labels._meta, ids._meta, name)
    parts = [dask.delayed(_indexed)(*pair, name) for pair in pairs]
    return dd.from_delayed(parts, meta=meta, verify_meta=False)


def _joined(parts: Sequence[Any], lengths: Sequence[int], tail: tuple[int, ...], dtype: Any) -> Any:
    import dask.array as da

    pieces = zip(parts, lengths, strict=True)
    return da.concatenate([da.from_delayed(part, (n, *tail), dtype) for part, n in pieces])


def lazy_table(
    parts: Sequence[Any], lengths: Sequence[int], plan: Plan, id_parts: Sequence[Any], id_type: Any
) -> Samples:
    """Join delayed `Batch`es. Ids come from `id_parts`, which need not parse the features."""

    def joined(parts: Sequence[Any], field: str, tail: tuple[int, ...], dtype: Any) -> Any:
        return _joined([part[Batch._fields.index(field)] for part in parts], lengths, tail, dtype)

    as_matrix(np.empty((min(sum(lengths), 1), plan.n_features)))
    data = joined(parts, "data", (plan.n_features,), plan.dtype)
    rows = table_rows(len(data), {})
    if plan.ids:
        ids = joined(id_parts, "ids", (), id_type)
        rows = table_rows(len(data), {plan.ids: ids}, partial(_on_ids, ids, plan.ids))
    weights = joined(parts, "weights", (), np.float64) if plan.weights else None
    return Samples(data, rows, plan.features, weights)


def ids_only(plan: Plan) -> Plan:
    return replace(plan, widths={}, weights=None)


def _on_own_index(frame: Any, lengths: tuple[int, ...], labels: Any) -> Any:
    import dask.dataframe as dd

    return dd.from_dask_array(labels.rechunk((lengths,)), columns="labels", index=frame.index)


def read_dask_frame(frame: Any, options: ReadOptions) -> Samples:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    frames = frame.to_delayed()
    lengths = dask.compute(*map(dask.delayed(len), frames))
    head = frames[int(np.argmax(lengths))].head(HEAD_ROWS).compute()
    plan = _plan(head, options)
    parts, id_parts = (
        [dask.delayed(_read_frame)(f, p) for f in frames] for p in (plan, ids_only(plan))
    )
    ids = _read_frame(head, ids_only(plan)).ids if plan.ids else None
    samples = lazy_table(parts, lengths, plan, id_parts, getattr(ids, "dtype", None))
    rows = replace(samples.rows, index=partial(_on_own_index, frame, lengths))
    if not plan.ids and frame.index.name is not None:
        index_parts = [part.index.to_numpy() for part in frames]
        ids = _joined(index_parts, lengths, (), head.index.to_numpy().dtype)
        coords = {str(frame.index.name): ids}
        rows = table_rows(sum(lengths), coords, rows.index)
    return replace(samples, rows=rows, features=_features(plan, head.columns))

"""pandas tables as `Samples`, and any table that comes in parts."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.formats.categories import Levels, find_levels
from daskcluster.io.formats.columns import plan_columns
from daskcluster.io.formats.table_plan import HEAD_ROWS, Batch, Plan
from daskcluster.io.options import TABLE_OPTIONS, ReadOptions
from daskcluster.io.samples import Samples, as_matrix


def _arrow_column(series: pd.Series) -> pa.Array:
    if isinstance(series.dtype, pd.SparseDtype):
        raise InputError(
            f"Column {series.name!r} is sparse. Pass the matrix from frame.sparse.to_coo()."
        )
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        values = series.to_numpy()
        return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException:  # mixed types: as text, the odd cell gets named
        return pa.array(series.astype("string"))


def _as_arrow(frame: pd.DataFrame, wanted: Collection[str] = ()) -> pa.Table:
    columns = [
        (str(name), series) for name, series in frame.items() if not wanted or str(name) in wanted
    ]
    return pa.table([_arrow_column(series) for _, series in columns], [name for name, _ in columns])


def read_frame(frame: pd.DataFrame, plan: Plan) -> Batch:
    return plan.read(
        _as_arrow(frame, set(plan.columns)), lambda row: f"Row {frame.index[[row]].tolist()[0]!r}"
    )


def head_of(frame: pd.DataFrame) -> pa.Table:
    return _as_arrow(frame.iloc[:HEAD_ROWS])


def _find_levels(frame: pd.DataFrame, names: list[str], options: ReadOptions) -> Levels:
    return find_levels([_as_arrow(frame, names)], names, options)


class _Frames(NamedTuple):
    """The parts of a table, each a frame or a delayed one."""

    parts: Sequence[Any]
    options: ReadOptions

    def levels(self, names: list[str]) -> list[Levels]:
        if isinstance(self.parts[0], pd.DataFrame):
            return [_find_levels(part, names, self.options) for part in self.parts]
        find = dask.delayed(partial(_find_levels, names=names, options=self.options))
        return list(dask.compute(*map(find, self.parts)))


def plan_frame(head: pd.DataFrame, parts: Sequence[Any], options: ReadOptions) -> Plan:
    options.allow("a table in memory", *TABLE_OPTIONS)
    as_matrix(np.empty(head.shape))
    return plan_columns(head_of(head), options, None, [_Frames(parts, options)])


def features_of(plan: Plan, columns: pd.Index) -> Axes:
    """Column numbers are not names, and so need not match in new data."""
    named = any(isinstance(name, str) for name in columns) or plan.options.columns or plan.levels
    return plan.features if named else Axes(("feature",), (plan.n_features,))


def _index_ids(index: pd.Index) -> dict[str, Any]:
    if (
        index.name is None
        and isinstance(index, pd.RangeIndex)
        and index.equals(pd.RangeIndex(len(index)))
    ):
        return {}
    names = [
        name or ("index" if index.nlevels == 1 else f"level_{i}")
        for i, name in enumerate(index.names)
    ]
    return {str(name): index.get_level_values(i).to_numpy() for i, name in enumerate(names)}


def read_pandas(frame: pd.DataFrame | pd.Series, options: ReadOptions) -> Samples:
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    plan = plan_frame(frame.iloc[:HEAD_ROWS], [frame], options)
    data, weights, ids = read_frame(frame, plan)
    coords = {str(plan.ids): ids} if plan.ids else _index_ids(frame.index)
    rows = Axes.of_table(len(frame), coords, frame.index)
    return plan.noted_in(Samples(data, rows, features_of(plan, frame.columns), weights))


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
    return dd.from_delayed(parts, meta=meta)


def with_lazy_ids(rows: Axes) -> Axes:
    """Have labels come back as a Dask Series on these rows' one coordinate."""
    ((name, (_, ids, _)),) = rows.coords.items()
    return replace(rows, index=partial(_on_ids, ids, name))


def joined(parts: Sequence[Any], lengths: Sequence[int], example: np.ndarray) -> Any:
    """Join delayed arrays, whose rows are like those of `example`."""
    import dask.array as da

    tail = example.shape[1:]
    pieces = zip(parts, lengths, strict=True)
    return da.concatenate([da.from_delayed(part, (n, *tail), example.dtype) for part, n in pieces])


def lazy_table(
    parts: Sequence[Any], lengths: Sequence[int], plan: Plan, id_parts: Sequence[Any], id_type: Any
) -> Samples:
    """Join delayed `Batch`es of a file. Ids come from `id_parts`, which need not parse the rest."""

    def field(parts: Sequence[Any], name: str, example: np.ndarray) -> Any:
        return joined([part[Batch._fields.index(name)] for part in parts], lengths, example)

    first_row = np.empty((min(sum(lengths), 1), plan.n_features), plan.dtype)
    data = field(parts, "data", as_matrix(first_row))
    rows = Axes.of_table(len(data), {})
    if plan.ids:
        ids = field(id_parts, "ids", np.empty(0, id_type))
        rows = with_lazy_ids(Axes.of_table(len(data), {plan.ids: ids}))
    weights = field(parts, "weights", np.empty(0)) if plan.weights else None
    return plan.noted_in(Samples(data, rows, plan.features, weights))

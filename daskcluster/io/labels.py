"""Labels in any form, as one flat NumPy or Dask array with the rows that they belong to."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes, is_lazy
from daskcluster.io.ids import on_grid_of, places_by_id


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


def typed_column(name: str, values: Any) -> Any:
    """Labels travel as float64 beside their distances."""
    return values.astype(np.int32) if name.startswith("label") else values


def _flat(values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data.astype(object)).reshape(-1)
    if not is_lazy(values):
        return np.asarray(values).reshape(-1)
    return (values.copy().compute_chunk_sizes() if np.isnan(values.size) else values).reshape(-1)


def _of_dask_series(series: Any) -> Labels:
    from daskcluster.io.formats.dask_tables import flat_series, is_shuffled

    if is_shuffled(series):  # only one computation keeps its labels and its index together
        values, rows = as_labels(series.compute())
        return Labels(values, replace(rows, has_order=False))
    values, ids = flat_series(series)
    return Labels(values, Axes.of_table(len(values), ids))


def as_labels(labels: Any) -> Labels:
    if isinstance(labels, Labels):
        return labels
    if hasattr(labels, "to_dask_array"):
        return _of_dask_series(labels)
    if hasattr(labels, "dims"):
        return Labels(_flat(labels.data), Axes.of(labels, labels.dims))
    values = _flat(labels)
    index = labels.index if isinstance(labels, pd.Series) else None
    return Labels(values, Axes.of_table(len(values), {}, index))

"""The one type that every input becomes."""

from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from daskcluster.compute.conversion import as_working_rows, working_type
from daskcluster.errors import InputError
from daskcluster.io.axes import Axes, is_lazy
from daskcluster.io.origin import Origin


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Rows to cluster, with what is needed to hand their labels back.

    data : (n_samples, n_features) NumPy or Dask array of real numbers, with known chunk sizes
    rows, features : what each side of `data` was in the input
    weights : (n_samples,) NumPy or Dask array, or None
    reading : the options that a model fitted on these rows needs to read others like them
    extent : (n_features,) the size of the frame around the rows, if that is more than their range
    by_columns : `data` in the store's own chunks, where reading it by rows would be wasteful
    origin : the path that the rows come from, or None
    partitions : those of the Dask table that the rows come from, or None
    unchosen : "file" or "frame" if the features are a table's columns that nobody named; or None
    """

    data: Any
    rows: Axes
    features: Axes
    weights: Any = None
    reading: dict[str, Any] = field(default_factory=dict)
    extent: np.ndarray | None = None
    by_columns: Any = None
    origin: Origin | None = None
    partitions: Any = None
    unchosen: str | None = None

    @classmethod
    def of_matrix(cls, values: Any) -> "Samples":
        data = as_matrix(values)
        return cls(data, Axes(("sample",), data.shape[:1]), Axes(("feature",), data.shape[1:]))

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape

    @property
    def in_memory(self) -> bool:
        return isinstance(self.data, np.ndarray)

    def __repr__(self) -> str:
        rows, features = (
            dict(zip(a.dims, a.shape, strict=True)) for a in (self.rows, self.features)
        )
        where = "in memory" if self.in_memory else "lazy"
        return f"Samples(rows={rows}, features={self.features.names or features}, {where})"

    def with_weights(self, weights: Any) -> "Samples":
        """Attach a weight for each row. Their values are checked in the first pass."""
        weights = as_numbers(weights, "sample_weight")
        if weights.ndim == 0:
            weights = np.broadcast_to(weights, self.shape[0])
        else:
            self.rows.check_order("sample_weight", "Name a column of weights instead.")
        if weights.shape not in ((self.shape[0],), self.rows.shape):
            raise InputError(
                f"sample_weight has shape {weights.shape}; give one weight for each of the "
                f"{self.shape[0]:,} rows."
            )
        return replace(self, weights=weights.reshape(-1))

    def with_features(self, picks: Any, features: Axes) -> "Samples":
        """Keep the columns at these positions, in this order."""
        if np.array_equal(picks, np.arange(self.shape[1])):
            return replace(self, features=features)
        pick = itemgetter((slice(None), picks))
        partitions = self.partitions and self.partitions.then(pick)
        return replace(
            self, data=pick(self.data), features=features, by_columns=None, partitions=partitions
        )

    def with_missing(self, markers: list[float]) -> "Samples":
        """Read these values as NaN."""
        if not markers:
            return self
        if self.in_memory:
            return replace(self, data=mask_values(self.data, markers))
        data, by_columns = (
            None
            if array is None
            else array.map_blocks(mask_values, markers, dtype=working_type(array.dtype))
            for array in (self.data, self.by_columns)
        )
        partitions = self.partitions and self.partitions.then(partial(mask_values, markers=markers))
        return replace(self, data=data, by_columns=by_columns, partitions=partitions)


def mask_values(values: np.ndarray, markers: list[float]) -> np.ndarray:
    with np.errstate(over="ignore"):  # a marker stored as float32 was rounded to it
        stored = np.array(markers, values.dtype if values.dtype.kind == "f" else np.float64)
    return np.where(np.isin(values, stored), np.nan, as_working_rows(values))


def is_sparse(values: Any) -> bool:
    return hasattr(type(values), "todense")


def as_numbers(values: Any, name: str) -> Any:
    """Return a NumPy or Dask array of real numbers, without copying one that already is."""
    if is_sparse(getattr(values, "_meta", values)):
        raise InputError(
            f"{name} is sparse, and sparse input is not supported. Reduce it to dense features "
            "first (as TruncatedSVD does), or densify it if that fits in memory."
        )
    if is_lazy(values):
        if np.isnan(values.shape).any():
            values = values.copy().compute_chunk_sizes()
    elif type(values).__name__ == "AnnData":  # NumPy would take it for an endless sequence
        raise InputError(
            f'{name} is an AnnData object. Pass one of its arrays, such as .obsm["X_pca"].'
        )
    elif not isinstance(values, np.ma.MaskedArray):
        values = np.asarray(values)
    if values.dtype.kind == "O":
        try:
            values = values.astype(np.float64)
        except ValueError as error:
            raise InputError(f"{name} is not all numbers ({error}). Convert it first.") from None
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported. Split {name} into real and imaginary parts.")
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {values.dtype}, not numbers. Convert it to numbers first.")
    return values


def as_matrix(values: Any) -> Any:
    """Return `values` as the `data` of `Samples`."""
    data = as_numbers(values, "X")
    if data.ndim != 2:
        raise InputError(
            f"X has shape {data.shape}, but must be (n_samples, n_features). Reshape your data: "
            "X.reshape(-1, 1) for a single feature, or name the dimensions that index "
            "samples with sample_dims= (--sample-dims)."
        )
    for length, what in zip(data.shape, ("sample", "feature"), strict=True):
        if length == 0:
            raise InputError(
                f"X is empty: it has 0 {what}(s) (shape={data.shape}) while a minimum of 1 is "
                "required. Check the filter or the path that made it."
            )
    return data

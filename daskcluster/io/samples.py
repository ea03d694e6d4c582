"""The one type that every input becomes."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from daskcluster.compute.conversion import as_working_rows
from daskcluster.compute.rows import is_sparse
from daskcluster.engine.blocking import row_bytes
from daskcluster.errors import InputError
from daskcluster.io.axes import Axes, is_lazy
from daskcluster.io.origin import Origin


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Rows to cluster, with what is needed to hand their labels back.

    data : (n_samples, n_features) real numbers: a NumPy or sparse array, or a Dask array of either
    rows, features : what each side of `data` was in the input
    weights : (n_samples,) NumPy or Dask array, or None
    reading : the options that a model fitted on these rows needs to read others like them
    extent : (n_features,) the size of the frame around the rows, if that is more than their range
    by_columns : `data` in the store's own chunks, where reading it by rows would be wasteful
    origin : the path that the rows come from, or None
    partitions : those of the Dask table that the rows come from, or None
    unchosen : "file" or "frame" if the features are a table's columns that nobody named; or None
    feature_weights : (n_features,) NumPy array, or None
    notes : for the report: the "format", the "options" given, the "variables" read, and the
        columns "left_out", with the reasons
    unused : a table's other columns that are worth describing, and whether each holds categories
    reopen : reads the same table again, with other keywords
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
    feature_weights: np.ndarray | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    unused: dict[str, bool] = field(default_factory=dict)
    reopen: Any = None

    @classmethod
    def of_matrix(cls, values: Any) -> Samples:
        data = as_matrix(values)
        return cls(data, Axes(("sample",), data.shape[:1]), Axes(("feature",), data.shape[1:]))

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape

    @property
    def in_memory(self) -> bool:
        return not is_lazy(self.data)

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.data)

    @cached_property
    def row_bytes(self) -> int:
        """Of a row in memory. For lazy sparse rows it reads the largest block to tell."""
        if self.in_memory or not self.is_sparse:
            return row_bytes(self.data)
        largest = self.data.blocks[int(np.argmax(self.data.chunks[0]))]
        return row_bytes(as_working_rows(largest.compute()))

    @property
    def weightless_features(self) -> np.ndarray:
        weights = np.ones(self.shape[1]) if self.feature_weights is None else self.feature_weights
        return ~(weights > 0)

    @property
    def indicators(self) -> np.ndarray:
        """Which features stand for a category."""
        return indicators_among(self.features, self.reading)

    def check_dense(self, what: str) -> None:
        if self.is_sparse:
            raise InputError(
                f"{what} does not take sparse rows. Euclidean and cosine k-means do, and so does "
                "any estimator with pca= (--pca)."
            )

    def __repr__(self) -> str:
        rows, features = (
            dict(zip(a.dims, a.shape, strict=True)) for a in (self.rows, self.features)
        )
        where = "in memory" if self.in_memory else "lazy"
        return f"Samples(rows={rows}, features={self.features.names or features}, {where})"

    def with_weights(self, weights: Any) -> Samples:
        """Attach a weight for each row. Their values are checked in the first pass."""
        weights = as_numbers(weights, "sample_weight")
        if is_sparse(weights):
            raise InputError("sample_weight is sparse. Give a plain array.")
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

    def with_features(self, picks: Any, features: Axes) -> Samples:
        """Keep the columns at these positions, in this order."""
        if np.array_equal(picks, np.arange(self.shape[1])):
            return replace(self, features=features)
        pick = itemgetter((slice(None), picks))
        partitions = self.partitions and self.partitions.then(pick)
        if self.is_sparse and not self.in_memory:
            chunks = self.data.chunks[0], (len(picks),)
            data = self.data.map_blocks(pick, chunks=chunks, meta=self.data._meta)
        else:
            data = pick(self.data)
        return replace(
            self,
            data=as_matrix(data),
            features=features,
            by_columns=None,
            partitions=partitions,
            feature_weights=None if self.feature_weights is None else self.feature_weights[picks],
        )

    def with_missing(self, markers: list[float]) -> Samples:
        """Read these values as NaN."""
        if not markers:
            return self
        self.check_dense("na_values")
        spared = self.indicators if self.indicators.any() else False
        mask = partial(mask_values, markers=markers, spared=spared)
        if self.in_memory:
            return replace(self, data=mask(self.data))
        data, by_columns = (
            None if array is None else array.map_blocks(mask, meta=as_working_rows(array._meta))
            for array in (self.data, self.by_columns)
        )
        partitions = self.partitions and self.partitions.then(mask)
        return replace(self, data=data, by_columns=by_columns, partitions=partitions)


def indicators_among(features: Axes, reading: dict[str, Any]) -> np.ndarray:
    starts = tuple(f"{column}=" for column in reading.get("categorical", ()))
    if not starts or not (names := features.names):
        return np.zeros(math.prod(features.shape), bool)
    return np.array([name.startswith(starts) for name in names])


def mask_values(values: np.ndarray, markers: list[float], spared: Any) -> np.ndarray:
    """`spared` marks the features in which these numbers mean something else."""
    with np.errstate(over="ignore"):  # a marker stored as float32 was rounded to it
        stored = np.array(markers, values.dtype if values.dtype.kind == "f" else np.float64)
    is_marked = np.isin(values, stored) & np.logical_not(spared)
    return np.where(is_marked, np.nan, as_working_rows(values))


def as_numbers(values: Any, name: str) -> Any:
    """Return a NumPy or Dask array of real numbers, without copying one that already is."""
    if is_lazy(values):
        if np.isnan(values.shape).any():
            values = values.copy().compute_chunk_sizes()
    elif not (isinstance(values, np.ma.MaskedArray) or is_sparse(values)):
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
    return _as_sparse_rows(data) if is_sparse(data) else data


def _as_sparse_rows(data: Any) -> Any:
    if not is_lazy(data):
        return as_working_rows(data)
    from scipy.sparse import csr_matrix  # the one kind whose blocks Dask can cut and join

    meta = csr_matrix((0, 0), dtype=data.dtype)
    is_ready = isinstance(data._meta, csr_matrix)
    return (data if is_ready else data.map_blocks(csr_matrix, meta=meta)).rechunk({1: -1})

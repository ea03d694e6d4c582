"""The one type that every input becomes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from daskcluster.errors import InputError
from daskcluster.io.layouts import Layout


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows to cluster, with what is needed to hand their labels back.

    data : (n_samples, n_features) NumPy or Dask array of real numbers, with known chunk sizes
    weights : (n_samples,) NumPy or Dask array, or None
    """

    data: Any
    weights: Any = None
    layout: Layout = field(default_factory=Layout)

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape

    @property
    def in_memory(self) -> bool:
        return isinstance(self.data, np.ndarray)

    def with_weights(self, weights: Any) -> "Samples":
        """Attach a weight for each row. Their values are checked in the first pass."""
        weights = as_numbers(weights, "sample_weight")
        if weights.ndim == 0:
            weights = np.broadcast_to(weights, self.shape[0])
        if weights.shape != (self.shape[0],):
            raise InputError(
                f"sample_weight has shape {weights.shape}; give one weight for each of the "
                f"{self.shape[0]:,} rows."
            )
        return replace(self, weights=weights)


def is_lazy(array: Any) -> bool:
    return hasattr(array, "compute_chunk_sizes")


def as_numbers(values: Any, name: str) -> Any:
    """Return a NumPy or Dask array of real numbers, without copying one that already is."""
    if is_lazy(values):
        if np.isnan(values.shape).any():
            values = values.copy().compute_chunk_sizes()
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
            "X.reshape(-1, 1) for a single feature, or X.reshape(len(X), -1) for many."
        )
    for length, what in zip(data.shape, ("sample", "feature"), strict=True):
        if length == 0:
            raise InputError(
                f"X is empty: it has 0 {what}(s) (shape={data.shape}) while a minimum of 1 is "
                "required. Check the filter or the path that made it."
            )
    return data

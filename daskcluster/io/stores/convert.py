"""Copy any input to a Zarr store that is quick to cluster, without holding it in memory."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import xarray as xr
import zarr

from daskcluster.compute.conversion import as_working_rows
from daskcluster.errors import InputError, check_choice
from daskcluster.io import readers
from daskcluster.io.file_sets import gathered
from daskcluster.io.format_table import format_name, format_of
from daskcluster.io.formats.zarr_reading import lazy_array
from daskcluster.io.origin import check_apart
from daskcluster.io.paths import AnyPath, FileSet
from daskcluster.io.samples import Samples, mask_values
from daskcluster.io.stores.stored_axes import (
    coordinates_attribute,
    describe_axes,
    stored_dims,
    stored_name,
)
from daskcluster.io.stores.zarr_writing import (
    as_storable,
    chunk_rows,
    create_array,
    new_store,
    store_lazily,
    write_variables,
)

_OWN_NAMES = ("data", "weights", "regrouped")
_REGROUPED_BYTES = 2**27


def convert(
    source: Any, path: AnyPath, *, dtype: str | None = None, overwrite: bool = False, **reading: Any
) -> Samples:
    """Write `source` as a Zarr store chunked by rows, and return it opened.

    The store keeps ids, weights, feature names and the grid, so later its path is enough.
    `dtype` is "float32" or "float64"; by default the input's. Other keywords are those of
    `open_samples`.
    """
    if dtype is not None:
        check_choice("dtype", dtype, ("float32", "float64"))
    source = gathered(source, reading.get("storage_options"))
    check_apart(path, source)
    streams = isinstance(source, str) and format_of(source).is_table
    streams &= not isinstance(source, FileSet) or format_name(source) == "parquet"
    with new_store(path, overwrite, kind="converted data") as group:
        if streams and isinstance(reading.get("weights"), str | None):
            table = format_of(source).open(source, readers.read_options(**reading))
            _write_table(group, table, dtype)
        else:
            _write_samples(group, readers.open_samples(source, **reading), dtype)
    return readers.open_samples(path)


def _narrowed(values: np.ndarray, dtype: str | None) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        values = as_working_rows(values)
    with np.errstate(over="raise"):
        try:
            return values.astype(dtype or values.dtype, copy=False)
        except FloatingPointError:
            raise InputError(f"Some values are too large for {dtype}. Leave dtype out.") from None


def _mark(group: zarr.Group, sample_dims: tuple[str, ...], **facts: Any) -> None:
    weights = "weights" if "weights" in group else None
    layout = {"sample_dims": list(sample_dims), "weights": weights}
    group.attrs["daskcluster_samples"] = layout | facts


def _write_samples(group: zarr.Group, samples: Samples, dtype: str | None) -> None:
    samples.rows.check_identified()
    samples.check_dense("convert")
    data = samples.data if samples.by_columns is None else _regroup(group, samples.by_columns)
    if samples.in_memory:
        data = _narrowed(data, dtype)
    else:
        data = data.map_blocks(_narrowed, dtype, dtype=_narrowed(data._meta, dtype).dtype)
    rows, row_coords = describe_axes(samples.rows, (*_OWN_NAMES, "feature"))
    features, feature_coords = describe_axes(samples.features, (*_OWN_NAMES, *rows["stored_names"]))
    cube = samples.rows.unflatten(samples.features.unflatten_columns(data))
    attrs = coordinates_attribute(row_coords, feature_coords)
    variables = {"data": xr.Variable(stored_dims(rows) + stored_dims(features), cube, attrs)}
    if samples.weights is not None:
        weights = samples.rows.unflatten(samples.weights)
        variables["weights"] = xr.Variable(stored_dims(rows), weights)
    if samples.feature_weights is not None:
        weights = samples.features.unflatten_columns(samples.feature_weights)
        variables["weights"] = xr.Variable(stored_dims(features), weights)
    write_variables(group, variables | row_coords | feature_coords, "write-rows")
    if samples.by_columns is not None:
        del group["regrouped"]
    extent = None if samples.extent is None else samples.extent.tolist()
    units = samples.features.units
    categorical = samples.reading.get("categorical")
    _mark(group, stored_dims(rows), extent=extent, units=units, categorical=categorical)


def _regroup(group: zarr.Group, by_columns: Any) -> Any:
    """Turn column chunks into row chunks by way of tiles on disk, reading everything once."""
    height = max(_REGROUPED_BYTES // (by_columns.shape[1] * by_columns.dtype.itemsize), 1)
    tile = min(height, by_columns.chunksize[0]), by_columns.chunksize[1]
    tiles = create_array(
        group, "regrouped", ("row", "column"), by_columns.shape, by_columns.dtype, chunks=tile
    )
    store_lazily([(by_columns, tiles)], "regroup-columns")
    return lazy_array(tiles, blocks=(tile[0], by_columns.shape[1]))


class _Appender:
    """Grows an array by whole chunks, which another thread compresses and writes."""

    def __init__(self, array: zarr.Array, writer: ThreadPoolExecutor) -> None:
        self._array = array
        self._writer = writer
        self._n_written = 0
        self._n_waiting = 0
        self._waiting = np.empty(array.chunks, array.dtype)
        self._writes: deque[Future] = deque()

    def append(self, values: np.ndarray) -> None:
        while len(values):
            taken = values[: len(self._waiting) - self._n_waiting]
            self._waiting[self._n_waiting : self._n_waiting + len(taken)] = taken
            self._n_waiting += len(taken)
            values = values[len(taken) :]
            if self._n_waiting == len(self._waiting):
                self._flush()

    def close(self) -> None:
        self._flush()
        self._wait(0)
        self._array.resize((self._n_written, *self._array.shape[1:]))

    def _flush(self) -> None:
        start = self._n_written
        stop = self._n_written + self._n_waiting
        self._wait(0 if stop > self._array.shape[0] else 2)
        if stop > self._array.shape[0]:
            self._array.resize((4 * stop, *self._array.shape[1:]))
        chunk = self._waiting[: self._n_waiting]
        self._writes.append(self._writer.submit(self._array.__setitem__, slice(start, stop), chunk))
        self._n_written = stop
        self._n_waiting = 0
        self._waiting = np.empty_like(self._waiting)

    def _wait(self, n_left: int) -> None:
        while len(self._writes) > n_left:
            self._writes.popleft().result()


def _write_table(group: zarr.Group, table: Any, dtype: str | None) -> None:
    plan = table.plan
    id_name = plan.ids and stored_name(plan.ids, (*_OWN_NAMES, "sample", "feature"))
    spared = np.arange(plan.n_features) >= plan.n_features - plan.n_indicators
    appenders: dict[str, _Appender] = {}
    with ThreadPoolExecutor(2) as writer:
        for batch in table.batches(plan):
            data = batch.data
            if markers := plan.options.missing_numbers:
                data = mask_values(data, markers, spared)
            columns = {"data": _narrowed(data, dtype), "weights": batch.weights, id_name: batch.ids}
            for name, values in columns.items():
                if values is None:
                    continue
                if name not in appenders:
                    dims = ("sample", "feature")[: values.ndim]
                    tail = values.shape[1:]
                    attrs = {"coordinates": id_name} if name == "data" and id_name else None
                    chunks = chunk_rows(tail, values.dtype), *tail
                    array = create_array(group, name, dims, chunks, values.dtype, attrs)
                    appenders[name] = _Appender(array, writer)
                appenders[name].append(as_storable(values))
        for appender in appenders.values():
            appender.close()
    write_variables(group, describe_axes(plan.features, _OWN_NAMES)[1], "write-names")
    _mark(group, ("sample",), extent=None, categorical=list(plan.levels))

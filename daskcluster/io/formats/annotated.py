"""One matrix of an AnnData, by its cells' names: from an object, an .h5ad file or a Zarr group."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy.sparse import csr_matrix

from daskcluster.compute.conversion import working_type
from daskcluster.engine.blocking import BLOCK_BYTES
from daskcluster.engine.gather import check_fits
from daskcluster.engine.graphs import unique_name
from daskcluster.errors import InputError, import_extra
from daskcluster.io.axes import Axes
from daskcluster.io.options import ReadOptions, listed, spelled
from daskcluster.io.paths import is_url, public
from daskcluster.io.remote import open_file
from daskcluster.io.samples import Samples

_OPTIONS = ("variable", "columns", "weights_name")
Readable = Callable[[str], Any]  # from a name in the file to an array that workers can slice


def _choose(options: ReadOptions, names: list[str]) -> str:
    name, *others = options.variable or ["X"]
    if others or name not in names:
        raise InputError(
            f"The AnnData has no single matrix {listed(options.variable or ['X'])}; it has "
            f"{listed(names) or 'none'}. Choose one with {spelled('variable')}."
        )
    return name


def cells_of(obs: Any) -> Axes:
    ids = {str(obs.index.name or "cell"): obs.index.to_numpy(object)}
    return Axes.of_table(len(obs), ids, obs.index)


def _as_samples(name: str, matrix: Any, obs: Any, genes: Any, options: ReadOptions) -> Samples:
    from daskcluster.io.formats.columns import find_name, unused_columns
    from daskcluster.io.formats.dataframes import head_of

    names = getattr(matrix, "columns", None) if name.startswith("obsm/") else genes
    samples = Samples.of_matrix(matrix.to_numpy() if hasattr(matrix, "to_numpy") else matrix)
    samples = replace(
        samples,
        rows=cells_of(obs),
        features=samples.features if names is None else Axes.named_features(list(map(str, names))),
        reading={"variable": [name]},
        notes={"variables": [name]},
        unused=unused_columns(head_of(obs), list(obs.columns), ReadOptions()),
        reopen=partial(_read_annotations, obs),
    )
    if options.weights_name is None:
        return samples
    return samples.with_weights(obs[find_name(options.weights_name, list(obs.columns))].to_numpy())


def _read_annotations(obs: Any, **settings: Any) -> Samples:
    from daskcluster.io.formats.dataframes import read_pandas

    return read_pandas(obs, ReadOptions(**settings))


def read_anndata(cells: Any, options: ReadOptions) -> Samples:
    options.allow("an AnnData", *_OPTIONS)
    if cells.isbacked and not cells.is_view and options.variable in ((), ("X",)):
        matrix = read_h5ad(str(cells.filename), ReadOptions()).data
        return _as_samples("X", matrix, cells.obs, cells.var_names, options)
    names = [f"{part}/{key}" for part in ("obsm", "layers") for key in getattr(cells, part) if key]
    name = _choose(
        options, ["X"] * (cells.X is not None) + names + ["raw/X"] * (cells.raw is not None)
    )
    part, _, key = name.partition("/")
    owner = cells.raw if part == "raw" else cells
    matrix = owner.X if name in ("X", "raw/X") else getattr(cells, part)[key]
    return _as_samples(name, matrix, cells.obs, owner.var_names, options)


def _read_sparse_block(arrays: list[Any], first: int, stop: int, width: int) -> Any:
    values, columns, all_starts = arrays
    starts = all_starts[(slice(first, stop + 1),)]
    span = (slice(int(starts[0]), int(starts[-1])),)
    entries = (
        values[span].astype(working_type(values.dtype), copy=False),
        columns[span],
        starts - starts[0],
    )
    rows = csr_matrix(entries, (len(starts) - 1, width))
    rows.check_format()
    return rows


def _lazy_sparse(node: Any, name: str, readable: Readable) -> da.Array:
    """Cut CSR rows into blocks of about equally many stored values."""
    starts = node["indptr"][:].astype(np.int64)
    n_rows, width = map(int, node.attrs["shape"])
    step = BLOCK_BYTES // 8
    edges = np.unique([0, *starts.searchsorted(np.arange(step, starts[-1], step)), n_rows])
    arrays = [readable(f"{name}/{part}") for part in ("data", "indices", "indptr")]
    meta = csr_matrix((0, 0), dtype=working_type(arrays[0].dtype))
    read = dask.delayed(_read_sparse_block, name=unique_name("read-cells"), traverse=False)
    blocks = [
        da.from_delayed(read(arrays, a, b, width), (b - a, width), meta=meta)
        for a, b in pairwise(edges.tolist())
    ]
    return da.concatenate(blocks)


def _read_element(node: Any) -> Any:
    return import_extra("anndata.io", "anndata", "Reading AnnData").read_elem(node)


def is_anndata(node: Any) -> bool:
    return node.attrs.get("encoding-type") == "anndata"


def read_obs(group: Any) -> Any:
    """Return the table of what is known about each cell."""
    return _read_element(group["obs"])


def read_group(group: Any, options: ReadOptions, readable: Readable) -> Samples:
    """Read from the root of an HDF5 file or of a Zarr store."""
    options.allow("an AnnData", *_OPTIONS)
    names = [f"{part}/{key}" for part in ("obsm", "layers") if part in group for key in group[part]]
    name = _choose(options, [name for name in ("X", *sorted(names), "raw/X") if name in group])
    node = group[name]
    kind = node.attrs.get("encoding-type")
    if kind == "csr_matrix":
        matrix = _lazy_sparse(node, name, readable)
    elif hasattr(node, "dtype") and len(node.shape) == 2:
        chunks = max(BLOCK_BYTES // (8 * max(node.shape[1], 1)), 1), -1
        meta = np.empty((0, 0), node.dtype)
        matrix = da.from_array(
            readable(name), chunks, unique_name("read-cells"), fancy=False, meta=meta
        )
    else:
        if kind == "csc_matrix":
            remedy = "Store it by rows, as CSR, which is read a block at a time."
            check_fits(f"{name}, which is stored by columns,", 24 * node["data"].shape[0], remedy)
        matrix = _read_element(node)
    genes = _read_element(group["raw/var" if name == "raw/X" else "var"]).index
    return _as_samples(name, matrix, read_obs(group), genes, options)


@contextmanager
def open_h5ad(path: str, storage_options: Any = None) -> Iterator[Any]:
    h5py = import_extra("h5py", "anndata", "Reading AnnData")
    with open_file(path, storage_options) as raw:
        try:
            file = h5py.File(raw if is_url(path) else path, "r")
        except OSError as error:
            raise InputError(
                f"{public(path)} cannot be read as HDF5 ({error}). Save it again."
            ) from None
        with file:
            if not hasattr(file.get("obs"), "keys"):
                raise InputError(
                    f"{public(path)} is no AnnData of version 0.7 or later. Write it again."
                )
            yield file


class _StoredArray:
    """An array of an HDF5 file, which is opened for each read since workers cannot share it."""

    def __init__(self, path: str, storage_options: Any, file: Any, name: str) -> None:
        self._place = path, storage_options
        self._name = name
        self.shape = file[name].shape
        self.dtype = file[name].dtype
        self.ndim = len(self.shape)

    def __getitem__(self, region: Any) -> np.ndarray:
        with open_h5ad(*self._place) as file:
            return file[self._name][region]


def read_h5ad(path: str, options: ReadOptions) -> Samples:
    with open_h5ad(path, options.storage_options) as file:
        return read_group(file, options, partial(_StoredArray, path, options.storage_options, file))

"""NumPy and MATLAB files as `Samples`."""

import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks, slices_from_chunks

from daskcluster.compute.rows import is_sparse
from daskcluster.engine.graphs import unique_name
from daskcluster.errors import InputError
from daskcluster.io.formats import cubes
from daskcluster.io.formats.block_plans import Layout, plan_blocks
from daskcluster.io.options import ReadOptions
from daskcluster.io.paths import is_url, public
from daskcluster.io.remote import open_file
from daskcluster.io.samples import Samples, as_numbers


class _MappedFile:
    """A `.npy` file for Dask to slice. Sending the map itself would send all its values."""

    def __init__(self, path: str, mapped: np.ndarray) -> None:
        self._path = path
        self.shape = mapped.shape
        self.dtype = mapped.dtype
        self.ndim = mapped.ndim

    def __getitem__(self, region: Any) -> np.ndarray:
        return np.array(np.load(self._path, mmap_mode="r")[region])


def _lazy(array: Any, options: ReadOptions) -> da.Array:
    dims = tuple(map(str, range(array.ndim)))
    row_axes = list(map(int, cubes.sample_dimensions(dims, options)))
    layout = Layout.of(array, chunks=(1,) * array.ndim)._replace(value_bytes=8)
    chunks = tuple(plan_blocks(layout, row_axes, options.joined_width)[0]) if row_axes else ()
    meta = np.empty((0,) * array.ndim, array.dtype)
    name = unique_name("read-array")
    if isinstance(array, _MappedFile) or not chunks:
        return da.from_array(array, chunks, name=name, meta=meta)
    # `from_array` would copy these values, which are ours alone.
    chunks = normalize_chunks(chunks, array.shape)
    places = np.ndindex(*map(len, chunks))
    views = zip(places, slices_from_chunks(chunks), strict=True)
    return da.Array({(name, *place): array[at] for place, at in views}, name, chunks, meta=meta)


def _unreadable(path: str, kind: str, error: Exception) -> InputError:
    return InputError(f"{public(path)} cannot be read as {kind} ({error}). Save its numbers again.")


def read_npy(path: str, options: ReadOptions) -> Samples:
    try:
        if is_url(path):
            with open_file(path, options.storage_options) as file:
                array = np.load(file)
        else:
            array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise _unreadable(path, "a NumPy array", error) from None
    if array.dtype.names:
        from daskcluster.io.formats.dataframes import read_records

        return read_records(array, options)
    options.allow("a .npy file", "sample_dims")
    return cubes.read_array(
        _lazy(array if is_url(path) else _MappedFile(path, array), options), options
    )


def _read_one_of(
    dims: dict[str, tuple[Any, ...]], load: Callable[[str], Any], options: ReadOptions
) -> Samples:
    options.allow("a file of arrays", "variable", "sample_dims", "weights_name")
    name, *others = cubes.choose_variables(dims, options)
    if others:
        raise InputError("The file's arrays have no dimension names to join on. Choose one.")
    weights = options.weights_name and load(options.weights_name).squeeze()
    if is_sparse(values := as_numbers(load(name), name)):
        samples = Samples.of_matrix(values)
        samples = samples if weights is None else samples.with_weights(weights)
    else:
        samples = cubes.read_array(_lazy(values, options), options, weights)
    return replace(samples, reading=samples.reading | {"variable": [name]})


def read_npz(path: str, options: ReadOptions) -> Samples:
    try:
        with open_file(path, options.storage_options) as file:
            if {"indptr.npy", "format.npy"} & set(zipfile.ZipFile(file).namelist()):
                from scipy.sparse import load_npz

                options.allow("a sparse matrix", *["variable"] * bool(options.fitted))
                file.seek(0)
                return Samples.of_matrix(load_npz(file))
            file.seek(0)
            archive = np.load(file)
            names = [n for n in archive if n in (*options.variable, options.weights_name)]
            arrays = {
                name: archive[name] for name in (names if options.variable and names else archive)
            }
    except (zipfile.BadZipFile, ValueError) as error:
        raise error if isinstance(error, InputError) else _unreadable(path, ".npz", error) from None
    return _read_one_of(
        {name: array.shape for name, array in arrays.items()}, arrays.__getitem__, options
    )


def read_mat(path: str, options: ReadOptions) -> Samples:
    import scipy.io

    with open_file(path, options.storage_options) as file:
        try:
            # MATLAB gives every vector two dimensions.
            dims = {
                name: tuple(n for n in shape if n > 1) for name, shape, _ in scipy.io.whosmat(file)
            }
        except NotImplementedError:
            raise InputError(
                f"{public(path)} is in MATLAB's v7.3 format. Save it with -v7."
            ) from None
        except (ValueError, scipy.io.matlab.MatReadError) as error:
            raise _unreadable(path, "a MATLAB file", error) from None
        load = partial(scipy.io.loadmat, file, spmatrix=False)
        return _read_one_of(dims, lambda name: load(variable_names=name)[name], options)

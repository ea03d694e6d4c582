"""Line rows up by their ids or coordinates, rather than by position."""

import operator
import re
from typing import Any

import numpy as np
import pandas as pd

from daskcluster.engine.chunks import reduce_arrays
from daskcluster.errors import InputError
from daskcluster.io.axes import Axes, is_lazy

_MERE_POSITIONS = re.compile(r"row|index|unnamed__\d+|__index_level_\d+__")


def _hash_chunk(values: np.ndarray, numbers: np.ndarray) -> int:
    values = values.astype(object) if values.dtype.kind in "TUS" else values
    hashes = pd.util.hash_array(pd.util.hash_array(values, categorize=False) + numbers)
    return int(np.bitwise_xor.reduce(hashes))


def checksum(values: Any) -> int:
    """Return 64 bits that tell these ids, in this order, from others."""
    import dask.array as da

    values = (values if is_lazy(values) else np.asarray(values)).reshape(-1)
    numbers = (
        da.arange(len(values), chunks=values.chunks, dtype=np.uint64)
        if is_lazy(values)
        else np.arange(len(values), dtype=np.uint64)
    )
    return reduce_arrays("check-ids", _hash_chunk, [values, numbers], operator.xor)


def plain_name(name: str) -> str:
    """Return a name as it is in any of our outputs, in any letter case."""
    return re.sub(r"\W", "_", name.strip()).casefold().removeprefix("input_")


def _ids(rows: Axes) -> dict[str, Any]:
    ids = {plain_name(name): values for name, (_, values, _) in rows.coords.items()}
    if isinstance(index := rows.index, pd.Index):
        names = [plain_name(str(name)) for name in index.names]
        levels = zip(names, map(index.get_level_values, range(index.nlevels)), strict=True)
        ids |= {name: level.to_numpy() for name, level in levels if name != "none"}
    return ids if len(rows.dims) == 1 else {}


def _as_index(ids: np.ndarray) -> pd.Index:
    return pd.Index(ids if ids.dtype.kind in "mM" else ids.tolist())


def _as_keys(ours: list[Any], theirs: list[Any]) -> list[pd.Index]:
    """Gather both sides' ids. A CSV file's are text, whatever the others are."""
    pairs = [
        [_as_index(np.asarray(ids)) for ids in pair] for pair in zip(ours, theirs, strict=True)
    ]
    pairs = [p if p[0].dtype == p[1].dtype else [ids.astype(str) for ids in p] for p in pairs]
    return [
        side[0] if len(side) == 1 else pd.MultiIndex.from_arrays(side)
        for side in zip(*pairs, strict=True)
    ]


def _places_of_same(ours: pd.Index, theirs: pd.Index) -> Any:
    """Return None unless these are the same distinct ids."""
    if ours.equals(theirs):
        return slice(None)
    if len(ours) != len(theirs) or not (ours.is_unique and theirs.is_unique):
        return None
    return places if ((places := ours.get_indexer(theirs)) >= 0).all() else None


def _places_by_name(names: list[str], ours: list[Any], theirs: list[Any], ordered: bool) -> Any:
    if ordered and list(map(checksum, ours)) == list(map(checksum, theirs)):  # nothing to gather
        return slice(None)
    our_keys, their_keys = _as_keys(ours, theirs)
    if ordered and our_keys.equals(their_keys):
        return slice(None)
    if not our_keys.is_unique:
        raise InputError(
            f"The labels are in another order than the rows, and {', '.join(names)} = "
            f"{our_keys[our_keys.duplicated()][0]} occurs twice. Give each row its own id."
        )
    places = our_keys.get_indexer(their_keys)
    if len(lacking := their_keys[places < 0]):
        raise InputError(
            f"{len(lacking):,} of {len(places):,} rows have no label under their id, such as "
            f"{', '.join(names)} = {lacking[0]}. Give labels for these same rows."
        )
    return places


def places_by_id(labelled: Axes, wanted: Axes) -> Any:
    """Return where each wanted row is among the labelled ones; None if no ids can tell."""
    ours = _ids(labelled)
    theirs = _ids(wanted)
    ordered = labelled.has_order and wanted.has_order
    if names := [name for name in ours if name in theirs and not _MERE_POSITIONS.fullmatch(name)]:
        return _places_by_name(names, [ours[n] for n in names], [theirs[n] for n in names], ordered)
    if isinstance(labelled.index, pd.Index) and isinstance(wanted.index, pd.Index):
        return _places_of_same(labelled.index, wanted.index) if ordered else None
    if not theirs and "row" in ours:  # as in a table of our own, which may have been sorted since
        theirs = {"row": np.arange(wanted.shape[0])}
    if not ours and "row" in theirs:
        ours = {"row": np.arange(labelled.shape[0])}
    if len(ours) == len(theirs) == 1 and labelled.shape == wanted.shape:
        (name,) = ours
        (other,) = theirs
        if name == other or not any(map(_MERE_POSITIONS.fullmatch, (name, other))):
            return _places_of_same(*_as_keys([ours[name]], [theirs[other]]))
    return None


def on_grid_of(values: Any, labelled: Axes, wanted: Axes) -> Any:
    """Return flat values in the order of another grid with the same dimensions."""
    import xarray as xr

    indexes = {dim: labelled.coords[dim][1] for dim in labelled.dims if dim in labelled.coords}
    cube = xr.DataArray(labelled.unflatten(values), indexes, labelled.dims).transpose(*wanted.dims)
    theirs = {dim: np.asarray(wanted.coords[dim][1]) for dim in indexes if dim in wanted.coords}
    try:
        moved = {dim: at for dim, at in theirs.items() if not np.array_equal(cube[dim], at)}
        return cube.sel(moved).data.reshape(-1)
    except KeyError:
        raise InputError("The labels are not on the same grid. Reindex them first.") from None

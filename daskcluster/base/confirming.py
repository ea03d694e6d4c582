"""Lazy labels read their input again, so they first confirm that it is what was fitted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.conversion import as_working_rows, working_type
from daskcluster.compute.fingerprint import rows_checksum
from daskcluster.compute.scaling import normalise_block
from daskcluster.engine.graphs import unique_name
from daskcluster.errors import InputError
from daskcluster.io.samples import Samples


class Seen(NamedTuple):
    """A block of the input, as the first pass found it."""

    start: int
    n_rows: int
    checksum: int


def _confirm(
    chunk: np.ndarray, seen: np.ndarray, omit: bool, normalise: bool, dtype: np.dtype
) -> np.ndarray:
    start, n_rows, checksum = seen[0].tolist()
    rows = as_working_rows(chunk)
    block = Block(rows, start=start)
    block = block.without(np.isnan(rows).any(axis=1)) if omit else block
    if rows_checksum(normalise_block(block) if normalise else block, dtype) != checksum:
        raise InputError(
            f"The input has changed since the fit, in rows {start:,} to {start + n_rows - 1:,}, so "
            "their fitted labels are lost. Fit again, or label the new rows with predict."
        )
    return chunk


def confirmed(samples: Samples, blocks: list[Seen], omit: bool, normalise: bool) -> Samples:
    """Return samples whose lazy rows raise an error, when read, if they have changed."""
    if samples.in_memory:
        return samples
    import dask.array as da

    blocks = sorted(block for block in blocks if block.n_rows)
    data = samples.data.rechunk((tuple(block.n_rows for block in blocks), -1))
    seen = da.from_array(np.array(blocks, np.uint64), (1, -1), name=unique_name("checksums"))
    checked = da.map_blocks(
        _confirm,
        *(data, seen, omit, normalise, working_type(data.dtype)),
        chunks=data.chunks,
        meta=data._meta,
        name=unique_name("confirm-rows"),
    )
    return replace(samples, data=checked)

"""Lazy labels read their input again, so they first confirm that it is what was fitted."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from daskcluster.base.preprocessing import Preprocessing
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


class Cleaning(NamedTuple):
    """What happens to rows before they are first checked."""

    steps: Preprocessing
    omits: bool  # rows with missing values
    normalises: bool

    def apply(self, block: Block) -> Block:
        if self.steps.steps:
            block = block.with_rows(self.steps.apply(block.rows))
        block = block.without_missing() if self.omits else block
        return normalise_block(block) if self.normalises else block


def _confirm(
    chunk: np.ndarray, seen: np.ndarray, cleaning: Cleaning, dtype: np.dtype
) -> np.ndarray:
    start, n_rows, checksum = seen[0].tolist()
    if rows_checksum(cleaning.apply(Block(as_working_rows(chunk), start=start)), dtype) != checksum:
        raise InputError(
            f"The input has changed since the fit, in rows {start:,} to {start + n_rows - 1:,}, so "
            "their fitted labels are lost. Fit again, or label the new rows with predict."
        )
    return chunk


def confirmed(samples: Samples, blocks: list[Seen], cleaning: Cleaning) -> Samples:
    """Return samples whose lazy rows raise an error, when read, if they have changed."""
    if samples.in_memory:
        return samples
    import dask.array as da

    blocks = sorted(block for block in blocks if block.n_rows)
    data = samples.data.rechunk((tuple(block.n_rows for block in blocks), -1))
    seen = da.from_array(np.array(blocks, np.uint64), (1, -1), name=unique_name("checksums"))
    checked = da.map_blocks(
        partial(_confirm, cleaning=cleaning, dtype=working_type(data.dtype)),
        data,
        seen,
        chunks=data.chunks,
        meta=data._meta,
        name=unique_name("confirm-rows"),
    )
    return replace(samples, data=checked)

"""Bring rows into one process, after checking that they and the work on them will fit."""

from typing import Any

import numpy as np
from dask.utils import format_bytes

from daskcluster.compute.conversion import as_working_rows
from daskcluster.compute.slices import joined
from daskcluster.engine.blocking import is_in_memory
from daskcluster.engine.scheduler import active_scheduler
from daskcluster.errors import InputError

_GLIMPSED_CHUNKS = 16
_SHARE = 0.6  # of one worker's memory; it pauses at 0.8


def task_memory() -> int:
    """Return the memory that a single task may plan on."""
    return int(_SHARE * active_scheduler().capacity.worker_memory)


def check_fits(what: str, n_bytes: float, remedy: str) -> None:
    if n_bytes > (limit := task_memory()):
        raise InputError(
            f"{what} needs {format_bytes(int(n_bytes))} in one process, but only "
            f"{format_bytes(limit)} can be spared there. {remedy}"
        )


def _some_rows(rows: np.ndarray, n_rows: int) -> np.ndarray:
    length = rows.shape[0]
    picks = np.random.default_rng(length).choice(length, min(n_rows, length), replace=False)
    return as_working_rows(rows[picks])


def glimpse(data: Any, n_rows: int) -> np.ndarray:
    """Return about `n_rows` rows to look at, reading only a few evenly spread chunks."""
    if is_in_memory(data):
        return _some_rows(data, n_rows)
    import dask

    data = data.rechunk({1: -1})
    ends = np.cumsum(data.chunks[0])
    marks = (np.arange(_GLIMPSED_CHUNKS) + 0.5) / _GLIMPSED_CHUNKS * len(data)
    chunks, counts = np.unique(ends.searchsorted(marks, "right"), return_counts=True)
    if data.nbytes <= 2**28:
        chunks = np.arange(len(ends))
        counts = np.array(data.chunks[0])
    parts = data.to_delayed()[chunks, 0]
    quotas = (-(-counts * n_rows // counts.sum())).tolist()
    drawn = joined(dask.compute(*map(dask.delayed(_some_rows), parts, quotas, strict=True)))
    return _some_rows(drawn, n_rows)  # in random order, so that no cluster paints over the rest

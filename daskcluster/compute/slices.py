"""Let idle threads help with the large arrays that lie between two passes, such as the centres."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from daskcluster.compute.rows import is_sparse

_LEAST_WORK = 2**18  # values to touch, for a slice to repay waking a thread

# Tasks see none, since threads do not inherit it; so they stay serial.
_helpers: ContextVar[tuple[Executor, int] | None] = ContextVar("helpers", default=None)


@contextmanager
def helped_by(pool: Executor, n_threads: int) -> Iterator[None]:
    token = _helpers.set((pool, n_threads))
    try:
        yield
    finally:
        _helpers.reset(token)


def in_slices(function: Callable[[slice], object], length: int, work: int, n_each: int = 1) -> None:
    """Call `function` on slices that cover `length`. In all it touches `work` values.

    n_each : slices for each thread; several even out work that is uneven
    """
    pool, n_threads = _helpers.get() or (None, 1)
    n_slices = min(n_threads * n_each, work // _LEAST_WORK, length)
    if pool is None or min(n_slices, n_threads) < 2:
        function(slice(0, length))
    else:
        spans = [
            slice(i * length // n_slices, (i + 1) * length // n_slices) for i in range(n_slices)
        ]
        list(pool.map(function, spans))


def take_rows(rows: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """Return `rows[picks]`."""
    if is_sparse(rows):
        return rows[picks]
    out = np.empty((len(picks), *rows.shape[1:]), rows.dtype)
    # In its default mode, `take` would fill a buffer first.
    in_slices(lambda at: rows.take(picks[at], 0, out[at], "clip"), len(out), out.size)
    return out


def joined(parts: Sequence[Any]) -> np.ndarray:
    """Concatenate arrays, into the type that holds all."""
    if is_sparse(parts[0]):
        return parts[0].joined(parts)
    starts = np.cumsum([0, *map(len, parts)])
    out = np.empty((starts[-1], *parts[0].shape[1:]), np.result_type(*{p.dtype for p in parts}))

    def fill(span: slice) -> None:
        np.concatenate(parts[span], out=out[starts[span.start] : starts[span.stop]])

    in_slices(fill, len(parts), out.size)
    return out

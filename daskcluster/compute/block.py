"""A run of rows in memory, as every pass sees it."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from daskcluster.compute.cpu.assign import Assigner, Layout, PlainAssigner, bytes_per_row
from daskcluster.compute.cpu.labelling import Labelling
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.cpu.search import outgrows_cache
from daskcluster.compute.rows import rows_with
from daskcluster.compute.slices import joined


def in_row_order(parts: list[tuple[Any, ...]]) -> list[np.ndarray]:
    """Join each field of the blocks' (start, *arrays)."""
    _, *fields = zip(*sorted(parts, key=lambda part: part[0]), strict=True)
    return [joined(field) for field in fields]


def add(left: Any, right: Any) -> Any:
    """Add two results of the same structure: numbers, arrays, and lists or tuples of them."""
    if not isinstance(left, list | tuple):
        return left + right
    parts = [add(*pair) for pair in zip(left, right, strict=True)]
    return getattr(type(left), "_make", type(left))(parts)


class Rows(Protocol):
    """Rows that can be passed over: one block, or the engine's many."""

    def reduce[Value](
        self,
        name: str,
        function: Callable[..., Value],
        *args: Any,
        combine: Callable[[Value, Value], Value] = add,
        result_bytes: int = 0,
    ) -> Value:
        """Combine `function(block, *args)` over the blocks. `name` says what the pass is for."""
        ...


class Block:
    """Consecutive rows of the input, less any left out.

    rows : (n_rows, n_features) float32 or float64; an array, or `SparseRows`
    weights : (n_rows,) float64, or None for ones
    start : the number of the first row in the whole input
    kept : (n_rows + those left out,) bool, or None if none is
    cache_bytes : memory that it may use to remember bounds from pass to pass
    labels : (n_rows,) int32, for scoring a given clustering, or None
    """

    def __init__(
        self,
        rows: Any,
        weights: np.ndarray | None = None,
        start: int = 0,
        kept: np.ndarray | None = None,
        cache_bytes: float = np.inf,
        labels: Any = None,
    ) -> None:
        self.rows = rows
        self.weights = weights
        self.start = start
        self.kept = kept
        self.cache_bytes = cache_bytes
        self.labels = labels
        self._layout: Layout | None = None
        self.forget_runs()

    def __reduce__(self) -> tuple[Any, ...]:
        # The caches stay behind when a block is spilled or sent to another worker.
        return Block, (
            self.rows,
            self.weights,
            self.start,
            self.kept,
            self.cache_bytes,
            self.labels,
        )

    def __sizeof__(self) -> int:
        return self.rows.nbytes

    def reduce[Value](
        self,
        name: str,
        function: Callable[..., Value],
        *args: Any,
        combine: Any = add,
        result_bytes: int = 0,
    ) -> Value:
        return function(self, *args)

    def with_rows(self, rows: np.ndarray) -> Block:
        return Block(rows, self.weights, self.start, self.kept, self.cache_bytes, self.labels)

    def without(self, dropped: np.ndarray) -> Block:
        """Leave out the rows that are marked."""
        if not dropped.any():
            return self
        weights, labels = (None if v is None else v[~dropped] for v in (self.weights, self.labels))
        kept = self.restore(~dropped, False)
        return Block(self.rows[~dropped], weights, self.start, kept, self.cache_bytes, labels)

    def without_missing(self) -> Block:
        return self.without(rows_with(np.isnan, self.rows))

    def row_numbers(self, picks: np.ndarray) -> np.ndarray:
        """Return where the picked rows stand in the whole input."""
        return self.start + (picks if self.kept is None else np.flatnonzero(self.kept)[picks])

    def full_weights(self) -> np.ndarray:
        return np.ones(len(self.rows)) if self.weights is None else self.weights

    def restore(self, values: np.ndarray, missing: float) -> np.ndarray:
        """Spread one value per row over the input's rows, with `missing` for those left out."""
        if self.kept is None:
            return values
        restored = np.full((len(self.kept), *values.shape[1:]), missing, values.dtype)
        restored[self.kept] = values
        return restored

    def forget_runs(self) -> None:
        self._assigners: dict[Hashable, Labelling] = {}
        self._cache_left = self.cache_bytes

    @contextmanager
    def assigned(
        self, centers: np.ndarray, frame: ReferenceFrame, run: Hashable = None
    ) -> Iterator[Labelling]:
        """Lend an assigner set to these centres, remembered under `run` if memory allows."""
        # Taken out while in use, so that a duplicate task or an interrupt cannot spoil it.
        assigner = self._assigners.pop(run, None)
        if assigner is not None and assigner.n_clusters != len(centers):
            assigner = None  # left by an earlier run of that name
        remember = assigner is not None
        if assigner is None:
            needed = self._assigner_bytes(centers, frame)
            remember = run is not None and needed <= self._cache_left
            self._cache_left -= needed * remember
            assigner = self._new_assigner(centers, frame, reused=remember)
        assigner.assign(centers)
        yield assigner
        if remember:
            self._assigners[run] = assigner

    def nearest(
        self, centers: np.ndarray, frame: ReferenceFrame, run: Hashable = None
    ) -> np.ndarray:
        """Return each row's nearest centre in the frame's metric."""
        with self.assigned(centers, frame, run) as assigner:
            return assigner.labels()

    def nearest_and_squares(
        self, centers: np.ndarray, frame: ReferenceFrame, run: Hashable = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `nearest`, with the squared Euclidean distances to them."""
        with self.assigned(centers, frame, run) as assigner:
            return assigner.labels(), assigner.squares(centers)

    def _assigner_bytes(self, centers: np.ndarray, frame: ReferenceFrame) -> int:
        if frame.metric.p != 2 or not frame.keeps_bounds:
            return 4 * len(self.rows) + centers.nbytes
        return len(self.rows) * bytes_per_row(*centers.shape) + 3 * centers.nbytes

    def _new_assigner(self, centers: np.ndarray, frame: ReferenceFrame, reused: bool) -> Labelling:
        is_plain = not frame.keeps_bounds or (not reused and outgrows_cache(*centers.shape))
        if frame.metric.p != 2 or is_plain:
            return PlainAssigner(self.rows, self.weights, frame, len(centers))
        return Assigner(self._laid_out(frame), self.weights, centers, reused)

    def _laid_out(self, frame: ReferenceFrame) -> Layout:
        if self._layout is None or not self._layout.frame.equals(frame):
            self._layout = Layout(self.rows, frame)
        return self._layout

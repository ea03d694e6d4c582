"""Choose the blocks in which to read an array that is stored in chunks."""

import math
from typing import Any, NamedTuple

from daskcluster.engine.blocking import BLOCK_BYTES
from daskcluster.engine.dataset import would_hold

_WASTEFUL = 4  # reading by rows that decodes each chunk more often than this
_LARGE_BLOCK_BYTES = 2**27
_MOST_READS = 128  # files that give a block a part each, for those parts to repay their tasks


class Layout(NamedTuple):
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    shards: tuple[int, ...]
    value_bytes: float

    @classmethod
    def of(cls, array: Any, chunks: Any, shards: Any = None) -> Layout:
        return cls(array.shape, chunks, shards or chunks, max(array.dtype.itemsize, 4))

    def blocks(self, axis: int, block_bytes: int, whole_chunks: bool) -> list[int]:
        """Cut only along `axis`, at the store's own boundaries if those are close enough."""
        n_values = math.prod(self.shape) // max(self.shape[axis], 1)
        slice_bytes = max(round(n_values * self.value_bytes), 1)
        steps = [self.shards[axis], self.chunks[axis]]
        fitting = [step for step in steps if step * slice_bytes <= 2 * block_bytes]
        step = fitting[0] if fitting else steps[1] if whole_chunks else 1
        shape = list(self.shape)
        shape[axis] = step * max(block_bytes // (step * slice_bytes), 1)
        return [max(length, 1) for length in shape]

    def of_whole_chunks(self, axis: int) -> list[int]:
        return self.blocks(axis, BLOCK_BYTES, whole_chunks=True)


def plan_blocks(
    own: Layout, row_axes: list[int], joined_width: int
) -> tuple[list[int], list[int] | None]:
    """Return the blocks to read, and others that follow the store if those would be wasteful.

    joined_width : the features of all files, if others lie beside this one
    """
    axis = row_axes[0]
    feature_axes = [other for other in range(len(own.shape)) if other not in row_axes]
    width = max(math.prod(own.shape[other] for other in feature_axes), 1)
    n_alike = max(joined_width / width, 1)
    whole = own._replace(value_bytes=own.value_bytes * n_alike)
    by_rows = whole.blocks(axis, BLOCK_BYTES, whole_chunks=False)
    is_piecemeal = n_alike > _MOST_READS and by_rows[axis] < own.shape[axis]
    if by_rows[axis] >= min(own.chunks[axis], own.shape[axis]) and not is_piecemeal:
        return by_rows, None
    # Each chunk, or each small file, spans many row blocks, as in a cube chunked by time.
    as_stored = own.of_whole_chunks(next(iter(feature_axes), axis))
    as_stored[axis] = own.shape[axis] if is_piecemeal else own.chunks[axis]
    if would_hold(int(math.prod(whole.shape) * whole.value_bytes)):
        return as_stored, None
    by_rows = whole.blocks(axis, _LARGE_BLOCK_BYTES, whole_chunks=False)
    return by_rows, as_stored if as_stored[axis] > _WASTEFUL * by_rows[axis] else None

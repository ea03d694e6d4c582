"""What a job would take, worked out from its input's shape without a pass over it."""

from typing import Any, NamedTuple

import numpy as np
from dask.utils import format_bytes

from daskcluster.engine.blocking import block_sizes
from daskcluster.engine.resources import Capacity
from daskcluster.engine.scheduler import active_scheduler
from daskcluster.io.samples import Samples

_PROCESS_BYTES = 350 * 10**6  # Python with its libraries
_COPIES_IN_FLIGHT = 3  # of a block: as stored, as decoded, and its narrow copy
_RESULT_BYTES = 48  # for a row: its draws, its label and its distance


class Plan(NamedTuple):
    shape: tuple[int, int]
    dtype: str
    capacity: Capacity
    held: bool  # whether the rows are read once and stay in memory
    worker_bytes: int
    passes: int
    passes_each_iteration: int = 0

    def facts(self) -> dict[str, str]:
        n_rows, n_features = self.shape
        n_workers, n_threads, _, limit = self.capacity
        size = format_bytes(n_rows * n_features * np.dtype(self.dtype).itemsize)
        passes = str(self.passes)
        if self.passes_each_iteration:
            passes += f", and {self.passes_each_iteration} for each iteration on all rows"
        reading = "the rows stay in memory" if self.held else "each reads the input again"
        return {
            "Shape": f"{n_rows:,} rows x {n_features:,} features of {self.dtype}; {size}",
            "Workers": f"{n_workers:,}, with {n_threads:,} threads in all",
            "Memory a worker": f"about {format_bytes(self.worker_bytes)} of {format_bytes(limit)}",
            "Passes": f"{passes}; {reading}",
        }

    def as_dict(self) -> dict[str, Any]:
        fields = self._asdict()
        return fields.pop("capacity")._asdict() | fields


def plan_passes(
    samples: Samples, passes: int, workspace: float = 0, held_bytes: float = 0, widens: bool = True
) -> Plan:
    """Plan a job whose worker holds `held_bytes`, and needs `workspace` more between passes."""
    capacity = active_scheduler().capacity
    data = samples.data
    sizes = block_sizes(data, capacity.n_threads)
    n_busy = -(-min(capacity.n_threads, len(sizes)) // capacity.n_workers)
    widened = 2 * samples.row_bytes if samples.is_sparse else 8 * data.shape[1]
    if held_bytes:
        each_row = samples.row_bytes + _RESULT_BYTES
    else:
        each_row = _COPIES_IN_FLIGHT * samples.row_bytes + widens * widened + _RESULT_BYTES
    in_flight = n_busy * max(sizes) * each_row
    if not samples.in_memory and max(data.chunks[0]) > max(sizes):  # it is read whole, then split
        in_flight += max(data.chunks[0]) * samples.row_bytes
    n_bytes = int(_PROCESS_BYTES + held_bytes + max(in_flight, workspace))
    return Plan(samples.shape, str(data.dtype), capacity, held_bytes > 0, n_bytes, passes)

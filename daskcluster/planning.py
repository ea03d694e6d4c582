"""What a job would take, worked out from its input's shape without a pass over it."""

from typing import Any, NamedTuple

import numpy as np
from dask.utils import format_bytes

from daskcluster.blocks.assign import bytes_per_row
from daskcluster.blocks.metric import Metric
from daskcluster.engine.blocking import block_sizes, row_bytes
from daskcluster.engine.dataset import CACHE_SHARE, would_hold
from daskcluster.engine.resources import Capacity
from daskcluster.engine.scheduler import active_scheduler
from daskcluster.io.samples import Samples
from daskcluster.kmeans import KMeans
from daskcluster.landmarks import LandmarkClusterer
from daskcluster.solvers.seeding import OVERSAMPLING_ROUNDS
from daskcluster.solvers.staging import Stages
from daskcluster.survey import check_enough_rows

_PROCESS_BYTES = 300 * 10**6  # Python with its libraries
_COPIES_IN_FLIGHT = 4  # of a block: as stored, as decoded, as floats, and its narrow copy


class Plan(NamedTuple):
    shape: tuple[int, int]
    dtype: str
    capacity: Capacity
    held: bool  # whether the rows are read once and stay in memory
    worker_bytes: int
    passes: int
    passes_each_iteration: int = 0

    def facts(self) -> dict[str, str]:
        (n_rows, n_features), (n_workers, n_threads, _, limit) = self.shape, self.capacity
        size = format_bytes(n_rows * n_features * np.dtype(self.dtype).itemsize)
        each = f", and {self.passes_each_iteration} for each iteration on all rows"
        return {
            "Shape": f"{n_rows:,} rows x {n_features:,} features of {self.dtype}; {size}",
            "Workers": f"{n_workers:,}, with {n_threads:,} threads in all",
            "Memory a worker": f"about {format_bytes(self.worker_bytes)} of {format_bytes(limit)}",
            "Passes": f"{self.passes}{each * bool(self.passes_each_iteration)}; "
            + ("the rows stay in memory" if self.held else "each reads the input again"),
        }

    def as_dict(self) -> dict[str, Any]:
        fields = self._asdict()
        return fields.pop("capacity")._asdict() | fields


def plan_passes(samples: Samples, passes: int, workspace: float = 0) -> Plan:
    """Plan a job that streams its input, with `workspace` bytes more in some worker."""
    capacity = active_scheduler().capacity
    sizes = block_sizes(samples.data, capacity.n_threads)
    n_busy = -(-min(capacity.n_threads, len(sizes)) // capacity.n_workers)
    in_flight = n_busy * _COPIES_IN_FLIGHT * max(sizes) * row_bytes(samples.data)
    n_bytes = int(_PROCESS_BYTES + in_flight + workspace)
    return Plan(samples.shape, str(samples.data.dtype), capacity, False, n_bytes, passes)


def plan_kmeans(model: KMeans, samples: Samples, ks: list[int]) -> Plan:
    (n_rows, n_features), recipe = samples.shape, model._recipe(samples.shape[1])
    metric, capacity = Metric.named(model.metric, model.p), active_scheduler().capacity
    check_enough_rows(n_rows, 0, max(ks))
    checks = 1 + bool(metric.cosine and model.standardize)
    starts = OVERSAMPLING_ROUNDS + 1 if recipe.init == "k-means||" else 1
    threads_each = capacity.n_threads // capacity.n_workers
    sample = Stages.plan(max(ks), n_rows, n_features).refine * row_bytes(samples.data)
    workspace: float = sample * (1 + 2 * min(threads_each, len(ks) * recipe.n_init))
    workspace += threads_each * 6 * 8 * sum(ks) * recipe.n_init * n_features  # centres and totals
    n_bytes = n_rows * row_bytes(samples.data)
    if held := would_hold(n_bytes):
        bounds = n_rows * recipe.n_init * sum(bytes_per_row(k, n_features) for k in ks)
        workspace += (2 * n_bytes + min(bounds, CACHE_SHARE * capacity.memory)) / capacity.n_workers
    plan = plan_passes(samples, checks + starts + 2, workspace)  # then measuring, and labelling
    return plan._replace(held=held, passes_each_iteration=1 if metric.p == 2 else 10)


def plan_fit(model: KMeans | LandmarkClusterer, samples: Samples) -> Plan:
    if isinstance(model, KMeans):
        return plan_kmeans(model, samples, [model.n_clusters])
    samples, n_landmarks = model._checked_input(samples)
    passes = 2 + bool(model._metric.cosine and model.standardize)
    passes += n_landmarks < samples.shape[0]
    return plan_passes(samples, passes, model._workspace(n_landmarks, samples.shape[1]))

"""What a job would take, worked out from its input's shape without a pass over it."""

from typing import Any, NamedTuple

import numpy as np
from dask.utils import format_bytes

from daskcluster.blocks.assign import bytes_per_row
from daskcluster.blocks.frame import words_per_row
from daskcluster.engine.blocking import block_sizes, row_bytes
from daskcluster.engine.dataset import CACHE_SHARE, would_hold
from daskcluster.engine.resources import Capacity
from daskcluster.engine.scheduler import active_scheduler
from daskcluster.io.samples import Samples
from daskcluster.kmeans import KMeans
from daskcluster.landmarks import LandmarkClusterer
from daskcluster.restarts import search_bytes
from daskcluster.solvers.seeding import OVERSAMPLING_ROUNDS
from daskcluster.survey import check_enough_rows, prepared_row_bytes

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


def plan_passes(
    samples: Samples, passes: int, workspace: float = 0, held_bytes: float = 0, widens: bool = True
) -> Plan:
    """Plan a job whose worker holds `held_bytes`, and needs `workspace` more between passes."""
    capacity, data = active_scheduler().capacity, samples.data
    sizes = block_sizes(data, capacity.n_threads)
    n_busy = -(-min(capacity.n_threads, len(sizes)) // capacity.n_workers)
    each_row = _COPIES_IN_FLIGHT * row_bytes(data) + widens * 8 * data.shape[1] + _RESULT_BYTES
    in_flight = n_busy * max(sizes) * (row_bytes(data) + _RESULT_BYTES if held_bytes else each_row)
    if not samples.in_memory and max(data.chunks[0]) > max(sizes):  # it is read whole, then split
        in_flight += max(data.chunks[0]) * row_bytes(data)
    n_bytes = int(_PROCESS_BYTES + held_bytes + max(in_flight, workspace))
    return Plan(samples.shape, str(data.dtype), capacity, held_bytes > 0, n_bytes, passes)


def _checking_passes(model: KMeans | LandmarkClusterer) -> int:
    return 2 + model._metric.cosine if model.standardize else 1


def plan_kmeans(model: KMeans, samples: Samples, ks: list[int]) -> Plan:
    (n_rows, n_features), recipe = samples.shape, model._recipe(samples)
    metric, capacity = model._metric, active_scheduler().capacity
    check_enough_rows(n_rows, 0, max(ks))
    checks = _checking_passes(model)
    starts = OVERSAMPLING_ROUNDS + 1 if recipe.init == "k-means||" else 1
    threads_each = capacity.n_threads // capacity.n_workers
    searches = search_bytes(samples, ks, recipe)
    totals = threads_each * 6 * 8 * sum(ks) * recipe.n_init * n_features
    n_bytes, held = n_rows * prepared_row_bytes(samples, model.standardize, metric), 0.0
    if would_hold(n_bytes, searches):
        bounds = n_rows * recipe.n_init * sum(bytes_per_row(k, n_features) for k in ks)
        narrow = 4 * n_rows * words_per_row(n_features)
        held = (n_bytes + narrow + min(bounds, CACHE_SHARE * capacity.memory)) / capacity.n_workers
    passes = checks + starts + 2  # then measuring, and labelling
    widens = n_bytes > n_rows * row_bytes(samples.data)
    plan = plan_passes(samples, passes, searches + totals, held, widens)
    return plan._replace(passes_each_iteration=1 if metric.p == 2 else 10)


def plan_fit(model: KMeans | LandmarkClusterer, samples: Samples) -> Plan:
    if isinstance(model, KMeans):
        return plan_kmeans(model, samples, [model.n_clusters])
    samples, n_landmarks = model._checked_input(samples)
    passes = _checking_passes(model) + 1
    passes += n_landmarks < samples.shape[0]
    return plan_passes(samples, passes, model._workspace(n_landmarks, samples.shape[1]))

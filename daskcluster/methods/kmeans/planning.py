"""What a k-means fit or a sweep over k would take."""

from daskcluster.base.planning import Plan, checking_passes, plan_passes
from daskcluster.base.preparing import Preparation, check_enough_rows, prepared_row_bytes
from daskcluster.compute.cpu.assign import bytes_per_row
from daskcluster.compute.cpu.reference_frame import words_per_row
from daskcluster.compute.metric import Metric
from daskcluster.engine.blocking import row_bytes
from daskcluster.engine.dataset import CACHE_SHARE, would_hold
from daskcluster.engine.gather import check_fits
from daskcluster.engine.scheduler import active_scheduler
from daskcluster.io.samples import Samples
from daskcluster.methods.kmeans.restarts import Recipe, is_split
from daskcluster.methods.kmeans.seeding import OVERSAMPLING_ROUNDS
from daskcluster.methods.kmeans.stages import Stages

_SHUFFLE_BYTES = 2 * 10**8  # what Dask's shuffle imports and buffers in a worker


def center_bytes(n_clusters: int, n_features: int) -> int:
    """Return the memory that a worker needs for so many centres, and its threads' totals."""
    capacity = active_scheduler().capacity
    return 8 * n_clusters * n_features * (3 + 4 * (capacity.n_threads // capacity.n_workers))


def search_bytes(samples: Samples, ks: list[int], recipe: Recipe, metric: Metric) -> float:
    """Return the memory that a worker needs beside the rows, or refuse a k that cannot fit."""
    n_rows, n_features = samples.shape
    for_centers = center_bytes(max(ks), n_features)
    remedy = "Give each worker more memory or fewer threads, or ask for fewer clusters."
    check_fits(f"Moving {max(ks):,} centres of {n_features:,} features", for_centers, remedy)
    ks = [k for k in ks if not is_split(k, recipe, metric)]
    if not ks or not isinstance(recipe.init, str):
        return for_centers
    capacity = active_scheduler().capacity
    n_searches = min(capacity.n_threads // capacity.n_workers, len(ks) * recipe.n_init)
    n_drawn = min(Stages.plan(max(ks), n_rows, n_features).refine, n_rows)
    # Each search has its own rows, and two narrow copies while it sorts them.
    each_row = row_bytes(samples.data) * (1 + n_searches) + 4 * n_features * n_searches
    return max(n_drawn * each_row, for_centers)


def plan_kmeans(
    samples: Samples, ks: list[int], recipe: Recipe, metric: Metric, settings: Preparation
) -> Plan:
    n_rows, n_features = samples.shape
    capacity = active_scheduler().capacity
    check_enough_rows(n_rows, 0, max(ks))
    searches = search_bytes(samples, ks, recipe, metric)
    together = [k for k in ks if not is_split(k, recipe, metric)] * recipe.n_init
    n_split = len(ks) * recipe.n_init - len(together)
    starts = OVERSAMPLING_ROUNDS + 1 if recipe.init == "k-means||" else 1
    # A split run draws a sample, measures its groups, regroups the rows and measures its clusters.
    passes = checking_passes(settings, metric) + (starts + 1) * bool(together) + 4 * n_split + 1
    n_bytes = n_rows * prepared_row_bytes(samples, settings, metric)
    held = 0.0
    if would_hold(n_bytes, searches):
        bounds = n_rows * sum(bytes_per_row(k, n_features) for k in together)
        narrow = 4 * n_rows * words_per_row(n_features) * bool(together)
        held = n_bytes + narrow + min(bounds, CACHE_SHARE * capacity.memory)
    elif would_hold(samples.data.nbytes, searches):
        held = samples.data.nbytes
    workspace = searches + center_bytes(sum(together), n_features) + _SHUFFLE_BYTES * bool(n_split)
    widens = n_bytes > n_rows * row_bytes(samples.data)
    plan = plan_passes(samples, passes, workspace, held / capacity.n_workers, widens)
    return plan._replace(passes_each_iteration=1 if metric.p == 2 else 10)

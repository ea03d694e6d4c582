"""What a k-means fit or a sweep over k would take."""

from daskcluster.base.checking import check_enough_rows
from daskcluster.base.learning import Preparation
from daskcluster.base.planning import Plan, plan_passes
from daskcluster.compute.cpu.assign import bytes_per_row
from daskcluster.compute.cpu.reference_frame import words_per_row
from daskcluster.compute.metric import Metric
from daskcluster.engine.dataset import CACHE_SHARE, would_hold
from daskcluster.engine.gather import check_fits
from daskcluster.engine.scheduler import active_scheduler
from daskcluster.io.samples import Samples
from daskcluster.methods.kmeans.restarts import Recipe, is_split
from daskcluster.methods.kmeans.seeding import OVERSAMPLING_ROUNDS
from daskcluster.methods.kmeans.stages import Stages

_SHUFFLE_BYTES = 2.5e8  # what Dask's shuffle imports and buffers in a worker


def center_bytes(n_clusters: int, n_features: int) -> int:
    """Return the memory that a worker needs for so many centres, and its threads' totals."""
    capacity = active_scheduler().capacity
    return 8 * n_clusters * n_features * (3 + 4 * (capacity.n_threads // capacity.n_workers))


def search_bytes(
    samples: Samples, ks: list[int], recipe: Recipe, metric: Metric, settings: Preparation
) -> float:
    """Return the memory that a worker needs beside the rows, or refuse a k that cannot fit."""
    n_rows = samples.shape[0]
    n_features = settings.width(samples)
    is_sparse = samples.is_sparse and settings.pca is None
    for_centers = center_bytes(max(ks), n_features)
    remedy = "Give each worker more memory or fewer threads, or ask for fewer clusters."
    check_fits(f"Moving {max(ks):,} centres of {n_features:,} features", for_centers, remedy)
    ks = [k for k in ks if not is_split(k, recipe, metric, is_sparse)]
    if not ks or recipe.start == "given":
        return for_centers
    capacity = active_scheduler().capacity
    n_searches = min(capacity.n_threads // capacity.n_workers, len(ks) * recipe.n_init)
    row_bytes = samples.row_bytes if settings.pca is None else 8 * n_features
    n_values = row_bytes // 8 + 1 if is_sparse else n_features
    n_drawn = min(Stages.plan(max(ks), n_rows, n_values).refine, n_rows)
    # Each search has its own rows, and two narrow copies while it sorts them.
    each_row = row_bytes * (1 + n_searches) + 4 * n_values * n_searches
    return max(n_drawn * each_row, for_centers)


def plan_kmeans(
    samples: Samples, ks: list[int], recipe: Recipe, metric: Metric, settings: Preparation
) -> Plan:
    n_rows = samples.shape[0]
    n_features = settings.width(samples)
    is_sparse = samples.is_sparse and settings.pca is None
    capacity = active_scheduler().capacity
    check_enough_rows(n_rows, 0, max(ks))
    searches = search_bytes(samples, ks, recipe, metric, settings)
    together = [k for k in ks if not is_split(k, recipe, metric, is_sparse)] * recipe.n_init
    n_split = len(ks) * recipe.n_init - len(together)
    starts = OVERSAMPLING_ROUNDS + 1 if recipe.start == "k-means||" else 1
    # A split run draws a sample, measures its groups, regroups the rows and measures its clusters.
    passes = settings.count_passes(samples, metric)
    passes += (starts + 1) * bool(together) + 4 * n_split + 1
    n_bytes = n_rows * settings.held_row_bytes(samples, metric)
    held = 0.0
    if would_hold(n_bytes, searches):
        bounds = n_rows * sum(bytes_per_row(k, n_features) for k in together)
        narrow = 4 * n_rows * words_per_row(n_features) * bool(together)
        held = n_bytes + (not is_sparse) * (narrow + min(bounds, CACHE_SHARE * capacity.memory))
    elif would_hold(samples.data.nbytes, searches):
        held = samples.data.nbytes
    workspace = searches + center_bytes(sum(together), n_features) + _SHUFFLE_BYTES * bool(n_split)
    widens = n_bytes > n_rows * samples.row_bytes
    plan = plan_passes(samples, passes, workspace, held / capacity.n_workers, widens)
    return plan._replace(passes_each_iteration=1 if metric.p == 2 else 10)

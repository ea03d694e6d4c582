"""What a k-means fit or a sweep over k would take."""

from daskcluster.base.planning import Plan, checking_passes, plan_passes
from daskcluster.base.preparing import Preparation, check_enough_rows, prepared_row_bytes
from daskcluster.compute.cpu.assign import bytes_per_row
from daskcluster.compute.cpu.reference_frame import words_per_row
from daskcluster.compute.metric import Metric
from daskcluster.engine.blocking import row_bytes
from daskcluster.engine.dataset import CACHE_SHARE, would_hold
from daskcluster.engine.scheduler import active_scheduler
from daskcluster.io.samples import Samples
from daskcluster.methods.kmeans.restarts import Recipe, search_bytes
from daskcluster.methods.kmeans.seeding import OVERSAMPLING_ROUNDS


def plan_kmeans(
    samples: Samples, ks: list[int], recipe: Recipe, metric: Metric, settings: Preparation
) -> Plan:
    (n_rows, n_features) = samples.shape
    capacity = active_scheduler().capacity
    check_enough_rows(n_rows, 0, max(ks))
    checks = checking_passes(settings, metric)
    starts = OVERSAMPLING_ROUNDS + 1 if recipe.init == "k-means||" else 1
    threads_each = capacity.n_threads // capacity.n_workers
    searches = search_bytes(samples, ks, recipe)
    totals = threads_each * 6 * 8 * sum(ks) * recipe.n_init * n_features
    n_bytes = n_rows * prepared_row_bytes(samples, settings, metric)
    held = 0.0
    if would_hold(n_bytes, searches):
        bounds = n_rows * recipe.n_init * sum(bytes_per_row(k, n_features) for k in ks)
        narrow = 4 * n_rows * words_per_row(n_features)
        held = (n_bytes + narrow + min(bounds, CACHE_SHARE * capacity.memory)) / capacity.n_workers
    passes = checks + starts + 2  # then measuring, and labelling
    widens = n_bytes > n_rows * row_bytes(samples.data)
    plan = plan_passes(samples, passes, searches + totals, held, widens)
    return plan._replace(passes_each_iteration=1 if metric.p == 2 else 10)

"""Run k-means for every (k, restart): start on samples as tasks, then share passes on all rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskcluster.base.preparing import Prepared
from daskcluster.compute.block import Block, Rows
from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.metric import Metric
from daskcluster.compute.ties import first_least
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.journal import once
from daskcluster.engine.progress import logger
from daskcluster.engine.scheduler import active_scheduler, idle_threads_helping
from daskcluster.engine.tasks import Units, run_each
from daskcluster.errors import InputError
from daskcluster.methods.kmeans.given_starts import check_finite
from daskcluster.methods.kmeans.lloyd import Partition, Restart, Run, Stop, descend, measure, step
from daskcluster.methods.kmeans.many import MANY
from daskcluster.methods.kmeans.many.search import search_many
from daskcluster.methods.kmeans.run_journal import RunJournal
from daskcluster.methods.kmeans.sampling import Sample, draw_sample
from daskcluster.methods.kmeans.seeding import kmeans_plus_plus, oversample, random_rows
from daskcluster.methods.kmeans.stages import Spread, Stages, solve_on_samples, unspread


class Recipe(NamedTuple):
    """How each run starts and stops; see `KMeans`."""

    init: Any
    n_init: int
    max_iter: int
    tol: float

    @property
    def start(self) -> str:
        """The name of `init`, or "given" if that is an array."""
        return self.init if isinstance(self.init, str) else "given"


def is_split(n_clusters: int, recipe: Recipe, metric: Metric, is_sparse: bool) -> bool:
    """Tell whether a run goes by way of groups."""
    return recipe.start == "auto" and n_clusters >= MANY and metric.p == 2 and not is_sparse


def stages_for(prepared: Prepared, n_clusters: int) -> Stages:
    return Stages.plan(n_clusters, prepared.summary.n_rows, prepared.n_values)


def sample_sizes(prepared: Prepared, ks: Sequence[int], recipe: Recipe) -> list[int]:
    """Return the sizes of the samples that these runs start from."""
    if recipe.start in ("given", "k-means||"):
        return []
    unsplit = (k for k in ks if not is_split(k, recipe, prepared.frame.metric, prepared.is_sparse))
    plans = [stages_for(prepared, k) for k in unsplit]
    return [size for plan in plans for size in (plan if recipe.init == "auto" else [plan.search])]


def sample_of(prepared: Prepared, sizes: list[int]) -> Sample:
    """Draw, in one pass, weighted samples of these sizes."""
    draw = partial(draw_sample, prepared, sizes)
    is_kept = not (prepared.dataset.held or prepared.is_sparse)
    return once(f"sample-{min(sizes)}-{max(sizes)}", draw) if is_kept else draw()


def _on_workers(block: Block, n_clusters: int) -> Rows:
    repays = active_scheduler().repays_rounds(1, block.rows.size * n_clusters)
    return Dataset(block.rows, block.weights) if repays else block


def _start_on_sample(
    sample: Any,
    frame: ReferenceFrame,
    stages: Stages,
    recipe: Recipe,
    seed: int,
    key: tuple[int, int],
    spread: Spread = unspread,
) -> tuple[np.ndarray, float]:
    n_clusters = key[0]
    rng = generator(seed, Purpose.RESTART, *key)
    if recipe.init == "auto":
        return solve_on_samples(
            sample, frame, stages, n_clusters, recipe.max_iter, recipe.tol, rng, spread
        )
    draw = random_rows if recipe.init == "random" else kmeans_plus_plus
    return draw(sample.take(stages.search), n_clusters, rng), 0.0


def _reduce_candidates(
    frame: ReferenceFrame, candidates: Block, seed: int, key: tuple[int, int]
) -> tuple[np.ndarray, float]:
    centers = kmeans_plus_plus(candidates, key[0], generator(seed, Purpose.RESTART, *key))
    return descend(candidates, frame, centers, max_iter=100, tol=1e-4)[0].centers, 0.0


def _starts(
    prepared: Prepared, sample: Sample | None, keys: list[tuple[int, int]], recipe: Recipe
) -> list[tuple[np.ndarray, float]]:
    """Return each run's starting centres, with their estimated SSE if they come from a search."""
    frame = prepared.frame
    seed = prepared.seed
    units = ["{}-{}".format(*key) for key in keys]
    if recipe.start == "given":
        centers = prepared.preprocessing.apply(recipe.init)
        check_finite(centers)
        if frame.metric.cosine and not centers.any(axis=1).all():
            raise InputError("init holds a row of zeros, which has no direction. Replace it.")
        return [(unit_rows(centers) if frame.metric.cosine else centers, 0.0)]
    if recipe.init == "k-means||":
        firsts = prepared.pilot[[restart % len(prepared.pilot) for _, restart in keys]]
        pools = oversample(prepared.dataset, frame, firsts, seed, keys)
        tasks: list[Any] = [(pool, seed, key) for pool, key in zip(pools, keys, strict=True)]
        return run_each(
            "seed-centers", _reduce_candidates, frame, dict(zip(units, tasks, strict=True))
        )
    tasks = [(frame, stages_for(prepared, key[0]), recipe, seed, key) for key in keys]
    if recipe.init != "auto":
        return run_each(
            "seed-centers", _start_on_sample, sample, dict(zip(units, tasks, strict=True))
        )
    spread, in_turn = _plan_searches(prepared, [k for k, _ in keys])
    searches: Units = {unit: (*task, spread) for unit, task in zip(units, tasks, strict=True)}
    if not in_turn:
        return run_each("search-sample", _start_on_sample, sample, searches)
    return [
        once(f"search-sample-{unit}", partial(_start_on_sample, sample, *search))
        for unit, search in searches.items()
    ]


def _plan_searches(prepared: Prepared, ks: list[int]) -> tuple[Spread, bool]:
    """Return where the searches take their steps, and whether they run here, one at a time."""
    # With one search there is nothing to lose, so its largest stage decides.
    stages = stages_for(prepared, min(ks))
    work = (stages.refine if len(ks) == 1 else stages.search) * prepared.n_values * min(ks)
    in_turn = active_scheduler().repays_rounds(len(ks), work)
    return _on_workers if in_turn else unspread, in_turn


def _new_runs(
    prepared: Prepared, sample: Sample | None, keys: list[tuple[int, int]], recipe: Recipe
) -> list[Run]:
    sizes = sample_sizes(prepared, [k for k, _ in keys], recipe)
    if sizes and not sample:
        sample = sample_of(prepared, sizes)
    starts = _starts(prepared, sample, keys, recipe)
    shift = 0.0 if recipe.start == "auto" else recipe.tol * float(prepared.summary.variance.mean())
    gain_share = prepared.frame.metric.step_tolerance(recipe.tol)
    logger.info("started %s", _count_runs(len(keys)))
    return [
        Run(centers, Stop(recipe.max_iter, shift, gain=gain_share * inertia), key)
        for key, (centers, inertia) in zip(keys, starts, strict=True)
    ]


def _finish(
    prepared: Prepared,
    frame: ReferenceFrame,
    runs: list[Run],
    journal: RunJournal,
    keep_rounds: bool = False,
) -> dict[Any, tuple[Run, Partition]]:
    """Iterate on all rows until the runs stop, and measure their clusters."""
    while live := [run for run in runs if not run.finished]:
        step(prepared.dataset, frame, live, keep_rounds)
        journal.note(live)
        n_iter = max(run.n_iter for run in live)
        n_moving = sum(not run.converged for run in runs)
        logger.info("iteration %d: %d of %s moving", n_iter, n_moving, _count_runs(len(runs)))
    for run in runs:
        run.centers = prepared.as_stored(run.centers)
    partitions = measure(prepared.dataset, frame, runs)
    journal.note(runs, partitions)
    return {run.key: (run, partition) for run, partition in zip(runs, partitions, strict=True)}


@idle_threads_helping()
def run_restarts(
    prepared: Prepared,
    ks: Sequence[int],
    recipe: Recipe,
    sample: Sample | None = None,
    keep_rounds: bool = False,
) -> dict[int, list[Restart]]:
    """Return every restart for each k. A given `sample` must hold what `sample_sizes` asks for."""
    keys = [(k, restart) for k in ks for restart in range(recipe.n_init)]
    splits = partial(
        is_split, recipe=recipe, metric=prepared.frame.metric, is_sparse=prepared.is_sparse
    )
    with RunJournal() as journal:
        states: dict[Any, Any] = {key: journal.recall(key) for key in keys if key in journal}
        new = [key for key in keys if key not in states and not splits(key[0])]
        if new:
            started = _new_runs(prepared, sample, new, recipe)
            states |= {run.key: (run, None) for run in started}
            journal.note(started)
        runs = [run for run, partition in states.values() if partition is None]
        if runs := [run for run in runs if not splits(len(run.centers))]:
            states |= _finish(prepared, prepared.frame, runs, journal, keep_rounds)
        # The rest go one at a time, since each needs its centres several times over.
        for key in keys:
            if key not in states:
                found = search_many(prepared, *key, max_iter=recipe.max_iter, tol=recipe.tol)
                states[key] = found if isinstance(found, Restart) else (found, None)
            if states[key][1] is None:
                frame = prepared.frame._replace(keeps_bounds=False)
                states |= _finish(prepared, frame, [states[key][0]], journal)
    return {k: [Restart(*states[k, restart]) for restart in range(recipe.n_init)] for k in ks}


def _count_runs(n_runs: int) -> str:
    return "1 run" if n_runs == 1 else f"{n_runs:,} runs"


def best_restart(restarts: Sequence[Restart]) -> Restart:
    return restarts[first_least([restart.partition.inertia for restart in restarts])]

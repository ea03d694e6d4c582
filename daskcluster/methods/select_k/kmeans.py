"""Choose among k-means partitions, by their valleys and the view-field criterion."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from daskcluster.base.fitting import checkpointed_fit, labelled
from daskcluster.base.preparing import Prepared, prepare
from daskcluster.base.result import Result
from daskcluster.compute.block import Block
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.pairs import Labelled, mean_silhouettes, neighbourhood
from daskcluster.compute.ties import first_least
from daskcluster.engine.scheduler import idle_threads_helping
from daskcluster.errors import (
    MOST_RESTARTS,
    check_count,
)
from daskcluster.io.samples import Samples
from daskcluster.methods.kmeans.lloyd import Partition, Run, measure
from daskcluster.methods.kmeans.many import MANY
from daskcluster.methods.kmeans.method import (
    KMeansMethod,
    attributes_of,
    solution_of,
    warn_of_empty_clusters,
)
from daskcluster.methods.kmeans.numbering import by_size_with_ties
from daskcluster.methods.kmeans.restarts import (
    Restart,
    best_restart,
    run_restarts,
    sample_of,
    sample_sizes,
    stages_for,
)
from daskcluster.methods.kmeans.sampling import Sample
from daskcluster.methods.select_k.choice import Choice, best_place
from daskcluster.methods.select_k.explaining import certainty, explain
from daskcluster.methods.select_k.patches import examine_patch, rough_silhouette
from daskcluster.methods.select_k.stand_ins import stand_ins
from daskcluster.methods.select_k.structure import Evidence, examine, judge, single_weights
from daskcluster.methods.select_k.valleys import grid_steps
from daskcluster.methods.select_k.view_field import Shape, ladder_of_views, view_of
from daskcluster.metrics.criteria import calinski_harabasz, davies_bouldin

_JUDGED_ROWS = 2048  # for the silhouette


@idle_threads_helping()
def choose_kmeans(
    method: KMeansMethod, samples: Samples, ks: list[int], view_distance: Any, settings: dict
) -> Choice:
    criterion, view, balance, keep = settings.values()
    recipe = method.recipe(samples)
    check_count("n_init times the number of ks", recipe.n_init * len(ks), most=10 * MOST_RESTARTS)
    n_judged = [max(_JUDGED_ROWS, 16 * k) for k in ks if k < MANY] or [_JUDGED_ROWS]
    for_any_k = method.settings() | {"n_clusters": None, "keep": keep}
    with checkpointed_fit("select_k", for_any_k, samples, method) as job:
        if job is not None:
            job.scope = settings | {"k": ks, "view_distance": view_distance}
        prepared = prepare(samples, method, method.needs(samples, ks), job)
        # Each k is judged on the rows of its own search, whichever others are tried.
        n_examined = [stages_for(prepared, k).search for k in ks if k < MANY]
        sample = sample_of(prepared, sample_sizes(prepared, ks, recipe) + n_examined + n_judged)
        restarts = run_restarts(prepared, ks, recipe, sample, keep_rounds=keep == "best-round")
    kept = by_size_with_ties(prepared, [best_restart(restarts[k]) for k in ks])
    shapes = [Shape.of(restart.partition) for restart in kept]
    evidence = _examine_each(prepared, sample, n_examined, kept)
    verdict = judge(evidence)
    is_automatic = view == "auto" and view_distance is None
    rungs = ladder_of_views(shapes, 0.0)
    if is_automatic:
        view_distance = view_of(verdict.best, shapes[verdict.best], rungs)
    elif view_distance is None:
        view_distance = _fixed_view(view, prepared)
    # Clusters of single rows have no radius, and can beat real groups from every distance.
    is_hidden = is_automatic and _best_shape(shapes, view_distance, 0.0) != verdict.best
    if keep == "best-round":
        rounds = [_best_round(restarts[k], view_distance, balance) for k in ks]
        runs = [run for run, _ in rounds]
        shapes = [shape for _, shape in rounds]
        partitions = measure(prepared.dataset, prepared.frame, runs)
        kept = list(map(Restart, runs, partitions, strict=True))
        kept = by_size_with_ties(prepared, kept)
    judged = sample.take(n_judged[-1])
    scores = _score_table(prepared, kept, judged)
    scores.insert(0, "view_field", [float(s.view_field(view_distance, balance)) for s in shapes])

    best = best_place(scores, criterion)
    if (ks[0] == 1 and not verdict.has_structure) or (is_hidden and criterion == "view_field"):
        best = verdict.best

    results = {}
    for k, restart in zip(ks, kept, strict=True):
        own = replace(method, n_clusters=k, random_state=prepared.seed, checkpoint=None)
        if k == ks[best]:
            warn_of_empty_clusters(restart)
            results[k] = labelled(own, prepared, solution_of(prepared, restart, restarts[k]))
        else:
            fitted = attributes_of(prepared, restart, restarts[k])
            results[k] = Result.unlabelled(own, prepared, fitted)
    if balance or keep == "best-round":
        rungs = ladder_of_views(shapes, balance)
    ladder = [(ks[winner], *span) for winner, *span in rungs]
    choice = Choice(
        best_k=ks[best],
        results=results,
        scores=scores,
        views=pd.DataFrame(ladder, columns=["k", "view_from", "view_to"]),
        view_distance=float(view_distance),
        cloud_ratio=evidence[best].contrast,
        has_structure=verdict.has_structure,
        settings=settings,
        certainty=certainty(evidence[best]),
        other_ks=[ks[place] for place in verdict.worth_a_look if place != best][:3],
        stray_clusters=evidence[best].strays,
    )
    return replace(choice, notes=explain(choice, evidence))


def _examine_each(
    prepared: Prepared, sample: Sample, sizes: list[int], kept: list[Restart]
) -> list[Evidence]:
    take = lru_cache(1)(sample.take)
    steps = grid_steps(prepared.pilot)
    partitions = [restart.partition for restart in kept]
    few = [examine(take(n), each, steps) for n, each in zip(sizes, partitions, strict=False)]
    return few + [examine_patch(prepared, each, steps) for each in partitions[len(few) :]]


def _best_shape(shapes: list[Shape], view: float, balance: float) -> int:
    return first_least([-float(shape.view_field(view, balance)) for shape in shapes])


def _fixed_view(view: Any, prepared: Prepared) -> float:
    ranges = prepared.summary.high - prepared.summary.low
    extent = prepared.samples.extent
    if extent is not None and "pca" not in prepared.preprocessing.steps:
        ranges = np.ptp(prepared.preprocessing.apply(np.outer([0.0, 1.0], extent)), axis=0)
    return view * min(ranges[ranges > 0], default=0.0)


def _best_round(restarts: list[Restart], view: float, balance: float) -> tuple[Run, Shape]:
    """Return the round of highest G, as if its run had stopped at that round's centres."""
    rounds = [(run, i, round_) for run, *_ in restarts for i, round_ in enumerate(run.rounds)]
    shapes = [Shape.of(round_) for *_, round_ in rounds]
    best = _best_shape(shapes, view, balance)
    run, n_iter, round_ = rounds[best]
    converged = run.converged and n_iter + 1 == run.n_iter
    return replace(run, centers=round_.centers, n_iter=n_iter, converged=converged), shapes[best]


def _silhouettes(judged: Block, partitions: list[Partition], frame: ReferenceFrame) -> list[float]:
    few = [partition for partition in partitions if len(partition.centers) < MANY]
    many = [rough_silhouette(judged, each, frame) for each in partitions[len(few) :]]
    if not few:
        return many
    labellings = np.array([judged.nearest(partition.centers, frame) for partition in few])
    weights = judged.full_weights()
    rows = stand_ins(judged, few[-1].means)[0].rows
    data = Labelled(rows.astype(np.float64), weights, labellings, frame.metric)
    around = neighbourhood(data, 0, len(weights))
    return [*mean_silhouettes(data, around, single_weights(weights)), *many]


def _score_table(prepared: Prepared, kept: list[Restart], judged: Block) -> pd.DataFrame:
    partitions = [restart.partition for restart in kept]
    metric = prepared.frame.metric
    columns = {
        "inertia": [metric.objective(partition.inertia) for partition in partitions],
        "calinski_harabasz": [calinski_harabasz(partition) for partition in partitions],
        "davies_bouldin": [davies_bouldin(partition) for partition in partitions],
        "silhouette": _silhouettes(judged, partitions, prepared.frame),
    }
    return pd.DataFrame(columns, pd.Index([len(p.centers) for p in partitions], name="k"))

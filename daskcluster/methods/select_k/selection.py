"""Choose the number of clusters."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import islice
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
from daskcluster.engine.progress import shown_in_notebooks
from daskcluster.engine.scheduler import idle_threads_helping
from daskcluster.errors import (
    MOST_KS,
    MOST_RESTARTS,
    InputError,
    check_amount,
    check_choice,
    check_count,
)
from daskcluster.io.options import listed
from daskcluster.io.paths import AnyPath
from daskcluster.io.readers import open_samples
from daskcluster.io.samples import Samples
from daskcluster.methods.kmeans import INITS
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
from daskcluster.methods.mixture.method import GaussianMixtureMethod
from daskcluster.methods.select_k import CRITERIA, KEEPS, METHODS, MIXTURE_CRITERIA
from daskcluster.methods.select_k.choice import Choice, best_place
from daskcluster.methods.select_k.explaining import certainty, explain
from daskcluster.methods.select_k.mixtures import choose_mixture
from daskcluster.methods.select_k.patches import examine_patch, rough_silhouette
from daskcluster.methods.select_k.stand_ins import stand_ins
from daskcluster.methods.select_k.structure import Evidence, examine, judge, single_weights
from daskcluster.methods.select_k.valleys import grid_steps
from daskcluster.methods.select_k.view_field import Shape, ladder_of_views, view_of
from daskcluster.metrics.criteria import calinski_harabasz, davies_bouldin

_JUDGED_ROWS = 2048  # for the silhouette
_OF_KMEANS_ALONE = "auto", None, 0.0, "converged", "euclidean", None, "auto"  # their defaults


@shown_in_notebooks
def select_k(
    X: Any,
    k: Iterable[int] = range(2, 21),
    *,
    method: str = "kmeans",
    covariance_type: str = "full",
    criterion: str | None = None,
    view: float | str = "auto",
    view_distance: float | None = None,
    balance: float = 0.0,
    keep: str = "converged",
    metric: str = "euclidean",
    p: float | None = None,
    init: str = "auto",
    n_init: int = 3,
    max_iter: int = 300,
    tol: float = 1e-4,
    nan: str = "raise",
    standardize: bool | None = None,
    pca: float | None = None,
    sample_weight: Any = None,
    random_state: Any = None,
    checkpoint: AnyPath | None = None,
    **reading: Any,
) -> Choice:
    """Fit a model for each k, sharing every pass over the data, and choose among them.

    Parameters
    ----------
    X : anything that `open_samples` takes, with its options as further keywords
    k : the numbers of clusters to try. Include 1 to let data without structure choose it.
    method : "kmeans" or "mixture"
        A mixture takes `covariance_type`, and none of the options from `view` to `init`.
    criterion : "view_field", "calinski_harabasz", "davies_bouldin", "silhouette" or "inertia"
        For mixtures, "bic" or "aic". The first is the default. Ties go to the smaller k.
    view : "auto" or float
        Sets T, the distance beyond which clusters count as fully apart. "auto" looks from
        where the finest partition into real groups wins. A number is the paper's K:
        T is K times the smallest range of any feature that varies.
    view_distance : float
        T itself, instead of `view`.
    balance : float
        Subtract this times the standard deviation of the clusters' radii from G.
    keep : "converged" or "best-round"
        For each k keep the restart of least inertia, or the round of any restart with the
        highest G. The latter needs every round on all rows, so "auto" starts as "k-means++".
    checkpoint : path, URL or None
        As for `KMeans`. A sweep over other values of k reuses the ones that are done.

    The other parameters are those of `KMeans`.
    """
    ks = _check_settings(k, view, view_distance, balance, keep, init)
    check_choice("method", method, METHODS)
    criteria = CRITERIA if method == "kmeans" else MIXTURE_CRITERIA
    criterion = next(iter(criteria)) if criterion is None else criterion
    check_choice("criterion", criterion, criteria)
    shared: dict[str, Any] = {"n_init": n_init, "max_iter": max_iter, "tol": tol, "nan": nan}
    shared |= {"standardize": standardize, "pca": pca, "random_state": random_state}
    shared |= {"checkpoint": checkpoint}
    if method == "mixture":
        if (view, view_distance, balance, keep, metric, p, init) != _OF_KMEANS_ALONE:
            raise InputError(
                "view, view_distance, balance, keep, metric, p and init are for k-means. With "
                'method="mixture", leave them out.'
            )
        mixture = GaussianMixtureMethod(ks[-1], covariance_type=covariance_type, **shared)
        samples = open_samples(X, **{"weights": sample_weight} | reading)
        return choose_mixture(mixture.bare(), samples, ks, criterion)
    if covariance_type != "full":
        raise InputError('covariance_type is for method="mixture". Pass that, or leave it out.')
    init = "k-means++" if keep == "best-round" and init == "auto" else init
    kmeans = KMeansMethod(ks[-1], metric=metric, p=p, init=init, **shared)
    samples = open_samples(X, **{"weights": sample_weight} | reading)
    settings = {"criterion": criterion, "view": view, "balance": balance, "keep": keep}
    return _choose(kmeans.bare(), samples, ks, view_distance, settings)


@idle_threads_helping()
def _choose(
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
        if k == ks[best]:
            warn_of_empty_clusters(restart)
        own = replace(method, n_clusters=k, random_state=prepared.seed, checkpoint=None)
        results[k] = (
            labelled(own, prepared, solution_of(prepared, restart, restarts[k]))
            if k == ks[best]
            else Result.unlabelled(own, prepared, attributes_of(prepared, restart, restarts[k]))
        )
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


def _check_settings(
    k: Any, view: Any, view_distance: Any, balance: float, keep: str, init: Any
) -> list[int]:
    """Return the distinct values of k in rising order."""
    ks = list(islice(k, MOST_KS + 1)) if isinstance(k, Iterable) and not isinstance(k, str) else []
    if not ks:
        raise InputError(f"k is {k!r}; give the numbers of clusters to try, like range(2, 21).")
    if len(ks) > MOST_KS:
        raise InputError(f"k has over {MOST_KS:,} values. Try fewer, as in range(10, 5000, 50).")
    for value in ks:
        check_count("A value of k", value)
    check_choice("keep", keep, KEEPS)
    check_amount("balance", balance)
    if not (isinstance(init, str) and init in INITS):
        raise InputError(
            f"Choose init from {listed(INITS)}. Starting centres suit only one k: use KMeans."
        )
    if view != "auto":
        check_amount('view, unless "auto",', view)
    if view_distance is not None:
        check_amount("view_distance", view_distance)
        if view != "auto":
            raise InputError("view and view_distance both set how coarsely to look; give one.")
    return sorted({int(value) for value in ks})


def _fixed_view(view: Any, prepared: Prepared) -> float:
    ranges = prepared.summary.high - prepared.summary.low
    if (
        extent := prepared.samples.extent
    ) is not None and "pca" not in prepared.preprocessing.steps:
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
